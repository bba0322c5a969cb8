//! The chip file alone sizes the hardware, and the driver multiplexes what does not fit.

use serde_json::Value;

use crate::schedule::Schedule;
use crate::{Folder, number};

/// `count` copies of `text`, with `#` standing for each one's number.
fn repeated(count: usize, text: &str) -> String {
    (0..count).map(|it| text.replace('#', &it.to_string())).collect()
}

fn waited_for(op: &Value, reason: &str) -> bool {
    op["waited_for"].as_array().unwrap().iter().any(|wait| wait["reason"] == reason)
}

/// The most ops that run at one time.
fn most_at_once<'a>(ops: impl Iterator<Item = &'a Value>) -> usize {
    let times: Vec<_> = ops.map(|op| number(&op["start_us"])..number(&op["end_us"])).collect();
    times.iter().map(|own| times.iter().filter(|it| it.contains(&own.start)).count()).max().unwrap()
}

#[test]
fn every_workload_runs_on_the_netlist_that_is_exported() {
    let kernel = "launch = 'k', TINY, duration = '10ns'";
    let crowded =
        repeated(6, "contexts.c# = { mps = 50 }\ncontexts.d# = {}\nstreams.s# = { sms = [1] }\n");
    let commands = repeated(
        6,
        "{ KERNEL, context = 'c#' }, { KERNEL, context = 'd#' }, { KERNEL, stream = 's#' },",
    );
    let folders = [
        Schedule::folder("", &format!("{{ {kernel} }}")),
        Schedule::folder(&crowded, &commands.replace("KERNEL", kernel)),
        Folder::with_kernel("grid = 2, cluster = 2, block = 32", "membar.gl;"),
    ];
    let export = Folder::new();
    assert_eq!(export.command("export chip -o chip.v --chip tiny --set migrate=true").code, 0);
    let exported = std::fs::read_to_string(export.path("chip.v")).unwrap();
    let hardware =
        &exported[exported.find("\nmodule ").unwrap()..exported.rfind("endmodule").unwrap()];
    for folder in folders {
        let options = "--set migrate=true --set launch_overhead=0us --set switch_overhead=10ns";
        let run = folder.command(&format!("export chip -o run.v --testbench w.toml {options}"));
        assert_eq!(run.code, 0, "{}", run.stderr);
        assert!(std::fs::read_to_string(folder.path("run.v")).unwrap().contains(hardware));
    }
}

#[test]
fn streams_take_turns_in_the_stream_slots() {
    let streams = repeated(12, "streams.s# = {}\n");
    // Each stream's kernel follows one event, and precedes its own copy.
    let commands = "{ launch = 'first', TINY, duration = '20us', stream = 'a' }, { record = 'go', stream = 'a' },".to_owned()
        + &repeated(12, "{ wait = 'go', stream = 's#' }, { launch = 'k', TINY, duration = '50us', stream = 's#' }, \
            { copy = 'h2d', bytes = 64, stream = 's#' },");
    for (slots, at_once) in [(3, 3), (32, 12)] {
        let options = format!(
            "--set streams={slots} --set concurrent_kernels=16 --set queues=16 --set blocks_per_sm=8"
        );
        let schedule = Schedule::of(&streams, &commands, &options);
        assert_eq!(most_at_once(schedule.all("k")), at_once);
        for (kernel, copy) in schedule.all("k").zip(schedule.all("h2d")) {
            assert!(number(&kernel["start_us"]) >= number(&schedule.op("first")["end_us"]));
            assert!(number(&copy["start_us"]) >= number(&kernel["end_us"]));
        }
    }
}

#[test]
fn a_kernel_that_finds_no_stream_slot_says_so() {
    let commands = "{ launch = 'k', TINY, duration = '5us', stream = 'a' }, \
        { launch = 'k', TINY, duration = '5us', stream = 'b' }, \
        { launch = 'last', TINY, duration = '5us', stream = 'c' }";
    for slots in [2, 3] {
        let schedule = Schedule::of("", commands, &format!("--set streams={slots} --set queues=3"));
        assert_eq!(waited_for(schedule.op("last"), "full_queue"), slots == 2);
    }
}

#[test]
fn a_graph_with_more_branches_than_stream_slots_runs_each_node_once() {
    let nodes = repeated(100, "{ launch = 'k', name = 'n#', TINY, duration = '1us' },");
    let schedule = Schedule::of(
        &format!("graphs.wide = {{ nodes = [{nodes}] }}"),
        "{ graph = 'wide' }, { graph = 'wide' }",
        "--set streams=2",
    );
    assert_eq!(
        schedule
            .ops()
            .iter()
            .filter(|op| op["kind"] == "kernel" && op["status"] == "finished")
            .count(),
        200
    );
}

#[test]
fn processes_take_turns_in_the_hardware_contexts() {
    let contexts = repeated(5, "contexts.c# = {}\ncontexts.g# = { graphics = true }\n")
        + "contexts.urgent = { priority = -1 }";
    // An event and its wait may find their process in different hardware contexts.
    let each = "{ launch = 'k', TINY, duration = '30us', context = 'c#' }, { record = 'e#', context = 'c#' }, \
        { wait = 'e#', context = 'c#', at = '2ms' }, { launch = 'later', TINY, duration = '5us', context = 'c#' }, \
        { launch = 'draw', TINY, duration = '30us', context = 'g#' },";
    let commands = repeated(5, each)
        + "{ launch = 'urgent', TINY, duration = '5us', context = 'urgent', at = '10us' }";
    for contexts_on_chip in [2, 3, 5] {
        let options = format!(
            "--set contexts={contexts_on_chip} --set switch_overhead=1us --set time_slice=10us"
        );
        let schedule = Schedule::of(&contexts, &commands, &options);
        assert!(schedule.ops().iter().all(|op| op["status"] == "finished"));
        assert!(waited_for(schedule.all("k").last().unwrap(), "context"));
        // The urgent process gets the first hardware context that falls idle.
        let before =
            |op: &&Value| number(&op["start_us"]) < number(&schedule.op("urgent")["start_us"]);
        assert!(schedule.all("k").filter(before).count() < contexts_on_chip);
    }
}

#[test]
fn a_reset_of_the_gpu_recovers_the_contexts_of_failed_processes() {
    let body = "setp.ne.u64 %p0, %out, 0; @%p0 bra good; FAIL good: st.global.u32 [%out], 7;";
    for (failure, status) in [("again: bra again;", "deadlock"), ("trap;", "fault")] {
        let folder = Folder::with_kernel("grid = 1, block = 32", &body.replace("FAIL", failure));
        let commands = repeated(
            5,
            "{ launch = 'k', args = [0], grid = 1, block = 32, context = 'c#' },",
        ) + "{ launch = 'k', args = ['out'], grid = 1, block = 32, context = 'good', at = '1us' }";
        let workload = format!(
            "chip = 'tiny'\nptx = ['k.ptx']\ncommands = [{commands}]\n{}contexts.good = {{}}\n\
            buffers.out = {{ type = 'u32', len = 1 }}",
            repeated(5, "contexts.c# = {}\n")
        );
        std::fs::write(folder.path("w.toml"), workload).unwrap();
        let options = "--set contexts=2 --set time_slice=20us";
        let report = folder.report(options);
        assert_eq!(report["status"], status);
        assert_eq!(report["ops"][5]["status"], "finished");
        let diagnosis = report["diagnosis"].as_str().unwrap();
        assert_eq!(diagnosis.matches("the driver reset the GPU").count(), 2, "{diagnosis}");
        assert_eq!(folder.run(&format!("{options} --json --save saved")).json(), report);
        assert!(std::fs::read(folder.path("saved/out.npy")).unwrap().ends_with(&[7, 0, 0, 0]));
    }
}

#[test]
fn a_hang_for_lack_of_a_stream_slot_says_so() {
    let folder = Folder::with_kernel("grid = 1, block = 32", "again: bra again;");
    let commands =
        repeated(3, "{ launch = 'k', args = [0], grid = 1, block = 32, stream = 's#' },");
    let streams = repeated(3, "streams.s# = {}\n");
    let workload = format!("chip = 'tiny'\nptx = ['k.ptx']\ncommands = [{commands}]\n{streams}");
    std::fs::write(folder.path("w.toml"), workload).unwrap();
    for slots in [2, 3] {
        let report = folder.report(&format!("--set streams={slots}"));
        assert_eq!(report["diagnosis"].as_str().unwrap().ends_with("`streams`"), slots == 2);
    }
}

#[test]
fn the_idle_context_on_the_sms_changes_hands_for_the_price_of_a_switch() {
    let commands = "{ launch = 'k', TINY, duration = '1us', context = 'c0' }, \
        { copy = 'h2d', duration = '10ms', context = 'c1' }, \
        { launch = 'urgent', TINY, duration = '1us', context = 'urgent', at = '100us' }";
    let contexts = repeated(2, "contexts.c# = {}\n") + "contexts.urgent = { priority = -1 }";
    let schedule = Schedule::of(&contexts, commands, "--set contexts=2 --set switch_overhead=5us");
    assert!((105.0..106.0).contains(&number(&schedule.op("urgent")["start_us"])));
}

#[test]
fn busy_processes_drain_for_one_that_waits() {
    let busy =
        "{ repeat = 200, context = 'c#', commands = [{ launch = 'k', TINY, duration = '10us' }] },";
    let commands = repeated(2, busy)
        + "{ launch = 'late', TINY, duration = '1us', context = 'late', at = '20us' }";
    for (priority, starts) in [(-1, 20.0..150.0), (0, 30.0..200.0), (1, 2000.0..5000.0)] {
        let contexts = repeated(2, "contexts.c# = {}\n")
            + &format!("contexts.late = {{ priority = {priority} }}");
        let schedule = Schedule::of(&contexts, &commands, "--set contexts=2");
        let start = number(&schedule.op("late")["start_us"]);
        assert!(starts.contains(&start), "priority {priority}: {start}");
    }
}

#[test]
fn a_graphics_process_runs_after_the_only_graphics_context_has_died() {
    let contexts =
        repeated(2, "contexts.g# = { graphics = true }\n") + &repeated(6, "contexts.c# = {}\n");
    let commands = repeated(6, "{ launch = 'k', TINY, duration = '1us', context = 'c#' },")
        + "{ launch = 'long', TINY, duration = '1ms', context = 'g0' }, \
        { launch = 'draw', TINY, duration = '1us', context = 'g1', at = '500us' }";
    let report = Schedule::folder(&contexts, &commands).report("--set watchdog=50us");
    let ops = report["ops"].as_array().unwrap();
    let failed: Vec<_> = ops.iter().filter(|op| op["status"] != "finished").collect();
    assert!(matches!(failed[..], [op] if op["name"] == "long"), "{failed:?}");
}

#[test]
fn values_past_the_scoreboards_width_share_its_entries() {
    let loads = repeated(150, "ld.global.u32 %r#, [%out]; st.global.u32 [%out], #;\n");
    let sum = repeated(150, "add.u32 %r199, %r199, %r#;\n");
    let body = format!("mov.u32 %r199, 0;\n{loads}{sum}st.global.u32 [%out+4], %r199;");
    let folder = Folder::with_kernel("grid = 1, block = 1, registers = 32", &body);
    for registers in [64, 255] {
        assert_eq!(
            folder.out(&format!("--set registers_per_thread={registers}"))[1],
            (0..149).sum::<u32>()
        );
    }
}
