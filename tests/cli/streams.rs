//! Each workload in `examples/streams` does what its comment says.

use crate::schedule::{Schedule, tenths};
use crate::{Folder, number, repository};

fn run(name: &str, options: &str) -> Schedule {
    Schedule::of_example(&format!("streams/{name}"), options)
}

#[test]
fn kernels_run_in_the_orders_measured_on_a_tx2() {
    let times = |name: &str| run(&format!("tx2_{name}"), "").times(1e6);
    assert_eq!(times("default_stream"), "K1 0-2, K2 2-3, K3 3-4, K4 4-5, K5 5-6, K6 6-7");
    assert_eq!(times("starvation"), "K1 0-5, K2 0.5-2.5, K3 2.5-4.5");
    assert_eq!(times("priorities"), "K1 0-2, K2 2-3, K3 0.5-1.5, K4 3-4");
    assert!(times("priority_blocks").ends_with("K7 0.6-1.6, K8 1.1-1.6, K9 1.1-2.1"));
    let head = run("tx2_head_of_queue", "");
    for kernel in ["K1 0-2", "K4 1-2", "K2 2-3", "K5 2-3", "K6 2.8-3.8"] {
        assert!(head.times(1e6).contains(kernel), "{}", head.times(1e6));
    }
    assert!([3.2, 3.3].contains(&tenths(&head.op("K3")["start_us"], 1e6)));
    assert_eq!([head.waited_for("K4"), head.waited_for("K5")], ["kernel_ahead K1", "shared"]);
}

#[test]
fn one_queue_makes_streams_wait_for_each_other() {
    let one = run("hyper_q", "--set queues=1");
    assert_eq!([run("hyper_q", "").ms(), run("hyper_q", "--set queues=3").ms()], [3.0, 3.0]);
    assert_eq!((one.ms(), &*one.waited_for("B1")), (7.0, "shared_queue A3"));
    assert_eq!(one.waited_for("A2"), "stream A1");
}

#[test]
fn blocks_land_where_gilman_et_al_measured() {
    let [pascal, turing] = ["gilman_pascal", "gilman_turing"].map(|name| run(name, "--blocks"));
    assert_eq!(["A", "B", "C"].map(|name| pascal.sms(name)), [[0, 0, 1], [0, 0, 1], [0, 0, 0]]);
    assert_eq!([turing.sms("A"), turing.sms("B")], [[67; 8], [67, 0, 2, 4, 6, 8, 10, 12]]);
}

#[test]
fn three_streams_deliver_a_batch_at_the_pace_of_the_kernel() {
    let schedule = run("triple_buffer", "");
    let ends: Vec<_> = schedule.all("out").map(|op| tenths(&op["end_us"], 1e3).round()).collect();
    assert_eq!(ends, [8.0, 13.0, 18.0, 23.0, 28.0, 33.0, 38.0, 43.0, 48.0]);
}

#[test]
fn double_buffering_overlaps_and_is_right_only_with_its_waits() {
    let schedule = run("double_buffer", "");
    let (fill, compute) = (schedule.op("b_in"), schedule.op("a"));
    assert!(number(&compute["start_us"]) < number(&fill["end_us"]));

    let examples = repository("examples/streams");
    let text = std::fs::read_to_string(examples.join("double_buffer.toml")).unwrap();
    for event in ["_free", "_full", "_done"] {
        let lines = text.lines().filter(|line| !(line.contains("wait =") && line.contains(event)));
        let folder = Folder::with_workload(&lines.collect::<Vec<_>>().join("\n"));
        for file in ["kernels.ptx", "input.npy", "output.expected.npy"] {
            std::fs::copy(examples.join(file), folder.path(file)).unwrap();
        }
        assert_eq!(folder.report("")["status"], "mismatch", "without the wait for {event}");
    }
}

#[test]
fn a_pipeline_goes_at_the_pace_of_its_slowest_stage() {
    let [one, two] = ["", "--set engines.decoder=2"].map(|options| run("pipeline", options));
    let ends: Vec<_> = one.all("filter").map(|op| tenths(&op["end_us"], 1e3)).collect();
    assert_eq!(ends, (2..14).map(|frame| f64::from(3 * frame)).collect::<Vec<_>>());
    assert_eq!(
        (&one.op("dec")["engine"], &*one.waited_for("filter")),
        (&"decoder0".into(), "event decoded")
    );
    assert_eq!(two.ms(), one.ms(), "a stream uses one engine at a time");
}

#[test]
fn pageable_memory_loses_the_overlap() {
    assert_eq!(run("pageable", "").elapsed().map(|us| (us / 1e3).round()), [16.0, 36.0]);
}

#[test]
fn tiny_kernels_lose_to_a_graph_a_persistent_kernel_and_a_fused_one() {
    let [launches, graph, persistent, fused] = run("tiny_kernels", "").elapsed();
    assert!(launches > 1.5 * graph && graph > 2.0 * persistent && persistent > 5.0 * fused);
}

#[test]
fn kernels_gain_from_running_together_only_if_they_need_different_things() {
    let [compute, memory, both, twice] = run("together", "").elapsed();
    assert!(both < 0.65 * (compute + memory), "{both} against {compute} and {memory}");
    assert!(twice > 0.85 * 2.0 * memory, "{twice} against {memory}");
}

#[test]
fn a_large_kernel_keeps_a_small_one_out_unless_it_may_pass() {
    let plain = run("large_and_small", "");
    assert_eq!(plain.times(1e3), "large 0-4, small 3-3.5");
    assert_eq!(plain.waited_for("small"), "kernel_ahead large");
    let passing = run("large_and_small", "--set kernel_passing=true");
    assert_eq!(passing.times(1e3), "large 0-4, small 0-0.5");
}

#[test]
fn the_tail_of_a_grid_leaves_sms_idle() {
    let schedule = run("tail", "--blocks");
    assert_eq!(schedule.times(1e3), "fits 0-1, has_a_tail 1-3");
    let spans = schedule.op("has_a_tail")["spans"].as_array().unwrap();
    assert_eq!(spans.iter().filter(|span| number(&span["end_us"]) > 2500.0).count(), 2);
}

#[test]
fn the_critical_path_first_shortens_a_graph() {
    let [as_written, critical] = run("critical_path", "").elapsed().map(|us| us / 2e3);
    assert!((5.7..6.3).contains(&as_written) && (4.0..4.8).contains(&critical), "{critical}");
}
