//! Contexts that share the SMs: priorities, slices, the watchdog, faults, MPS and masks.

use std::collections::BTreeSet;

use serde_json::Value;

use crate::schedule::{Schedule, tenths};
use crate::{Finished, Folder, number, repository};

const TWO: &str = "contexts = { p = {}, q = {} }";
const FREE: &str = "--set switch_overhead=0us --set time_slice=1ms";

fn late_ms(report: &Schedule) -> Vec<f64> {
    let late =
        |op: &Value| tenths(&(number(&op["start_us"]) - number(&op["submit_us"])).into(), 1e3);
    report.all("frame").map(late).collect()
}

fn missed(report: &Schedule) -> usize {
    report.ops().iter().filter(|op| op["missed_deadline"] == true).count()
}

fn statuses(report: &Value) -> String {
    let show =
        |it: &Value| format!("{} {}", it["name"].as_str().unwrap(), it["status"].as_str().unwrap());
    report["contexts"].as_array().unwrap().iter().map(show).collect::<Vec<_>>().join(", ")
}

#[test]
fn frames_start_late_by_the_formula_unless_compute_can_be_preempted() {
    let report = Schedule::of_example("sharing/frame_jitter", "");
    assert_eq!(late_ms(&report), [[0.0, 2.0, 4.0, 6.0, 1.0, 3.0, 5.0]; 2].concat());
    let frames = &report.list("deadlines")[0];
    assert_eq!([&frames["count"], &frames["missed"]], [14, 2]);
    assert_eq!(
        ["least_response_us", "mean_response_us", "most_response_us", "jitter_us"]
            .map(|key| tenths(&frames[key], 1e3)),
        [11.0, 14.0, 17.0, 6.0]
    );
    assert_eq!(
        late_ms(&Schedule::of_example("sharing/frame_jitter", "--set preemption=instruction")),
        [0.0; 14]
    );
}

#[test]
fn a_long_kernel_ruins_frames_until_preemption_reserved_sms_or_slices_mend_them() {
    let runs = [
        ("ruined", ""),
        ("ruined", "--set preemption=instruction"),
        ("reserved", ""),
        ("sliced", ""),
    ];
    let reports = runs
        .map(|(name, options)| Schedule::of_example(&format!("sharing/frames_{name}"), options));
    assert_eq!(reports.each_ref().map(missed), [7, 0, 0, 0]);
    let latest = reports.each_ref().map(|report| late_ms(report).into_iter().fold(0.0, f64::max));
    assert!(
        latest[0] > 35.0
            && latest[1] <= 0.1
            && latest[2] == 0.0
            && (2.0..=4.1).contains(&latest[3]),
        "{latest:?}"
    );
}

#[test]
fn the_longest_slice_is_the_formulas_with_the_lock_counted() {
    let example =
        std::fs::read_to_string(repository("examples/sharing/longest_slice.toml")).unwrap();
    let misses = |slice: &str, lock: &str| {
        let text = example.replace("4.29ms", slice).replace("\"500us\"", lock);
        missed(&Schedule(Folder::with_workload(&text).report("")))
    };
    assert_eq!([misses("4.29ms", "'500us'"), misses("4.31ms", "'500us'")], [0, 1]);
    assert_eq!([misses("3.79ms", "'1ms'"), misses("3.81ms", "'1ms'")], [0, 1]);
}

#[test]
fn slices_run_each_block_once_with_its_own_index() {
    let body = "mov.u32 %r1, %ctaid.x;\nmov.u32 %r2, %nctaid.x;\nmul.wide.u32 %a1, %r1, 4;\nadd.u64 %a1, %a1, %out;\natom.global.add.u32 %r3, [%a1], %r2;";
    let folder = Folder::with_kernel("grid = 7, block = 1, slices = 3", body);
    assert_eq!(folder.out("")[..8], [7, 7, 7, 7, 7, 7, 7, 0]);
    let report = Schedule(folder.report("--blocks"));
    let blocks: Vec<_> =
        report.ops().iter().map(|op| op["spans"].as_array().unwrap().len()).collect();
    assert_eq!(blocks, [2, 2, 3]);
}

#[test]
fn a_sliced_launch_has_one_deadline() {
    let launch =
        "{ launch = 'k', grid = 8, block = 256, duration = '10us', slices = 4, deadline = '25us' }";
    let report = Schedule::of("", launch, "");
    let deadline = &report.list("deadlines")[0];
    assert_eq!([&deadline["count"], &deadline["missed"]], [1, 1]);
    assert_eq!((tenths(&deadline["least_response_us"], 10.0), missed(&report)), (4.0, 1));
}

#[test]
fn equals_take_turns_by_weight_and_switching_is_not_charged_to_them() {
    let commands = "{ launch = 'P', context = 'p', TINY, duration = '3.5ms' }, { launch = 'Q', context = 'q', TINY, duration = '1.5ms' }";
    let switches = |contexts, options| {
        Schedule::of(contexts, commands, &format!("{FREE} {options}")).switches(1e3)
    };
    assert_eq!(
        switches(TWO, ""),
        "p>q time_slice 1-1, q>p time_slice 2-2, p>q time_slice 3-3, q>p no_work 3.5-3.5"
    );
    assert_eq!(
        switches(TWO, "--set switch_overhead=500us"),
        "p>q time_slice 1-1.5, q>p time_slice 2.5-3, p>q time_slice 4-4.5, q>p no_work 5-5.5"
    );
    assert_eq!(
        switches("contexts = { p = { weight = 3 }, q = {} }", ""),
        "p>q time_slice 3-3, q>p time_slice 4-4, p>q no_work 4.5-4.5"
    );
}

#[test]
fn an_interrupted_context_keeps_the_rest_of_its_slice() {
    let commands = "{ launch = 'P', context = 'p', TINY, duration = '1.5ms' }, { launch = 'Q', context = 'q', TINY, duration = '0.5ms' },
        { launch = 'U', context = 'u', at = '0.4ms', TINY, duration = '2ms' }";
    let report =
        Schedule::of("contexts = { p = {}, q = {}, u = { priority = -3 } }", commands, FREE);
    assert_eq!(
        report.switches(1e3),
        "p>u priority 0.4-0.4, u>p no_work 2.4-2.4, p>q time_slice 3-3, q>p no_work 3.5-3.5"
    );
    assert_eq!(report.waited_for("Q"), "context");
}

#[test]
fn a_context_copies_while_another_has_the_sms() {
    let commands = "{ launch = 'P', context = 'p', TINY, duration = '2ms' }, { copy = 'h2d', context = 'q', at = '0.1ms', duration = '1ms' }";
    let report = Schedule::of(TWO, commands, "");
    assert_eq!(
        (report.times(1e3), report.switches(1e3)),
        ("P 0-2, h2d 0.1-1.1".into(), String::new())
    );
}

#[test]
fn the_watchdog_resets_only_work_that_cannot_yield() {
    let run = |options: &str| {
        let file = repository("examples/sharing/watchdog.toml");
        Folder::new().run_file(file.to_str().unwrap(), &format!("--json --check {options}"))
    };
    let (finished, report) = (run(""), Schedule(run("").json()));
    assert_eq!((finished.code, statuses(&report.0)), (1, "main fault, desktop finished".into()));
    assert!(
        finished.stderr.contains("`runaway` neither ended nor yielded within 2s"),
        "{}",
        finished.stderr
    );
    assert!(report.switches(1e6).ends_with("main>desktop reset 0.5-2"));
    assert_eq!(
        ["block", "instruction"].map(|it| run(&format!("--set preemption={it}")).code),
        [1, 0]
    );
    assert_eq!(run("--set watchdog=false").code, 0);

    // Its blocks are short, so it could be stopped between them.
    let folder = Schedule::folder("", "{ launch = 'k', grid = 20, block = 256, duration = '1s' }");
    let status = |granularity| {
        folder.report(&format!("--set watchdog=true --set preemption={granularity}"))["status"]
            .clone()
    };
    assert_eq!(["kernel", "block"].map(status), ["fault", "finished"]);
}

/// Context `p` runs `body` with its own buffer `out`, or with `q`'s, while `q` steps that twice.
fn beside_a_neighbour(contexts: &str, buffer: &str, body: &str, options: &str) -> Finished {
    let folder = Folder::with_kernel("", body);
    let ptx = repository("examples/streams/kernels.ptx");
    let step = "{ launch = 'step', context = 'q', grid = 4, block = 256, args = ['theirs']";
    let text = format!(
        "chip = 'tiny'\nptx = ['k.ptx', {ptx:?}]\n{contexts}\n\
         buffers = {{ out = {{ type = 'u32', len = 1024 }}, theirs = {{ type = 'u32', len = 1024 }} }}\n\
         commands = [{step} }}, {{ launch = 'k', context = 'p', grid = 3, block = 64, args = ['{buffer}'] }},\n\
         {{ sync = 'device', context = 'p' }}, {step}, at = '40us' }}]"
    );
    std::fs::write(folder.path("w.toml"), text).unwrap();
    folder.run(&format!("--json --check {options}"))
}

#[test]
fn touching_anothers_buffer_is_a_fault_that_spares_all_but_fellow_mps_clients() {
    let store = "st.global.u32 [%out], %t;";
    assert_eq!(beside_a_neighbour(TWO, "out", store, "").code, 0);
    let run = beside_a_neighbour(TWO, "theirs", store, "");
    assert_eq!((run.code, statuses(&run.json())), (1, "p fault, q finished".into()));
    assert!(
        run.stderr.contains("is in `theirs`, which belongs to another context"),
        "{}",
        run.stderr
    );
    let run = beside_a_neighbour(
        "contexts = { p = { mps = 50 }, q = { mps = 50 } }",
        "theirs",
        store,
        "",
    );
    assert_eq!(statuses(&run.json()), "p fault, q fault");
    assert!(run.stderr.contains("takes down the MPS clients `p+q`"), "{}", run.stderr);
}

#[test]
fn a_stack_overflow_or_a_trap_in_any_cycle_resets_only_its_context() {
    let split = "and.b32 %r1, %t, 1;\nsetp.eq.u32 %p1, %r1, 0;\n@%p1 bra EVEN;\nadd.u32 %t, %t, 1;\nbra MEET;\nEVEN:\nmul.lo.u32 %t, %t, 3;\nMEET:\nst.global.u32 [%out], %t;";
    let late_fault = "ld.global.u32 %r1, [%out];\nbar.sync 0;\nld.global.u32 %r2, [%out+8192];\nst.global.u32 [%out], %r2;";
    for period in [3, 7, 19, 1000] {
        for (body, options) in [(split, "--set stack_depth=1"), (late_fault, "")] {
            let run = beside_a_neighbour(
                TWO,
                "out",
                body,
                &format!("{options} --preempt-every {period}"),
            );
            assert_eq!(statuses(&run.json()), "p fault, q finished", "{period}: {}", run.stderr);
        }
    }
}

#[test]
fn a_context_that_spins_for_ever_is_diagnosed_or_reset_and_the_other_goes_on_if_it_can() {
    let spin =
        "SPIN:\nld.volatile.global.u32 %r1, [%out];\nsetp.eq.u32 %p1, %r1, 0;\n@%p1 bra SPIN;";
    let outcome =
        |contexts, options| statuses(&beside_a_neighbour(contexts, "out", spin, options).json());
    assert_eq!(outcome(TWO, ""), "p deadlock, q finished");
    assert_eq!(outcome(TWO, "--set preemption=kernel"), "p deadlock, q deadlock");
    assert_eq!(
        outcome("contexts = { p = { priority = -1 }, q = {} }", "--preempt-every 500"),
        "p deadlock, q deadlock"
    );
    assert_eq!(outcome(TWO, "--set preemption=block --set watchdog=2s"), "p fault, q finished");
}

#[test]
fn each_context_has_its_own_copy_of_a_modules_variables() {
    let folder = Folder::with_workload(
        "chip = 'tiny'\nptx = ['k.ptx']\ncontexts.p = {}\nbuffers = { first = { type = 'u32', len = 1 }, out = { type = 'u32', len = 1 } }\n\
         commands = [{ launch = 'k', grid = 1, block = 1, args = ['first'] },\n\
         { launch = 'k', context = 'p', at = '5us', grid = 1, block = 1, args = ['out'] }]",
    );
    let ptx = ".version 8.0\n.target sm_80\n.address_size 64\n.global .u32 count = 4;\n.entry k(.param .u64 out) {\n\
               .reg .b32 %r; .reg .b64 %a;\natom.global.add.u32 %r, [count], 1;\nld.param.u64 %a, [out];\nst.global.u32 [%a], %r;\nret;\n}\n";
    std::fs::write(folder.path("k.ptx"), ptx).unwrap();
    assert_eq!(folder.out(""), [4]);
}

#[test]
fn mps_clients_run_together_under_their_caps() {
    let commands = "{ launch = 'P', context = 'p', grid = 12, block = 256, duration = '1ms' }, { launch = 'Q', context = 'q', at = '0.5ms', grid = 6, block = 256, duration = '1ms' }";
    let run = |contexts: &str| Schedule::of(contexts, commands, "--set sms=8 --blocks");
    let capped = run("contexts = { p = { mps = 30 }, q = { mps = 75 } }");
    assert_eq!(
        (capped.times(1e3), capped.switches(1e3)),
        ("P 0-6, Q 0.5-1.5".into(), String::new())
    );
    let sms = |name| BTreeSet::from_iter(capped.sms(name));
    assert_eq!([sms("P"), sms("Q")], [(0..2).collect(), (2..8).collect()]);
    // A cap is no reservation: without one, a client waits behind the other's kernel.
    assert_eq!(
        run("contexts = { p = { mps = 100 }, q = { mps = 75 } }").times(1e3),
        "P 0-2, Q 1-3"
    );
}

#[test]
fn a_masked_kernel_keeps_to_its_sms_and_holds_up_only_those() {
    let streams = "streams.low = { sms = '0,2-3' }\nstreams.rest = { sms = [1] }";
    let commands = "{ launch = 'A', stream = 'low', grid = 6, block = 256, duration = '1ms' },
        { launch = 'B', stream = 'rest', grid = 1, block = 256, duration = '0.5ms' },
        { launch = 'C', stream = 'a', grid = 1, block = 256, duration = '1ms' }";
    let report = Schedule::of(streams, commands, "--set sms=4 --blocks");
    assert_eq!(report.times(1e3), "A 0-2, B 0-0.5, C 0.5-1.5");
    assert_eq!(
        [report.sms("A"), report.sms("B"), report.sms("C")],
        [vec![0, 2, 3, 0, 2, 3], vec![1], vec![1]]
    );
    let both = commands.replace(
        "grid = 1, block = 256, duration = '0.5ms'",
        "grid = 3, block = 256, duration = '1ms'",
    );
    let report = Schedule::of(streams, &both, "--set sms=4");
    let waits = ["A", "B"].map(|it| report.op(it)["blocks_waited_for"].to_string());
    assert!(!waits[0].contains("\"B\"") && !waits[1].contains("\"A\""), "{waits:?}");
}

#[test]
fn time_slices_mps_and_mig_trade_response_against_throughput() {
    let reports = ["time_slices", "mps", "mig"]
        .map(|how| Schedule::of_example(&format!("sharing/tenants_{how}"), ""));
    let worst =
        reports.each_ref().map(|it| tenths(&it.list("deadlines")[0]["most_response_us"], 1e3));
    assert!(worst[0] > 2.0 && worst[1..] == [0.5, 0.5], "{worst:?}");
    assert!(reports.each_ref().map(Schedule::ms).is_sorted());
}

#[test]
fn mistakes_in_sharing_are_refused_with_their_place_and_cause() {
    let kernel = "launch = 'k', TINY, duration = '1us'";
    let cases = [
        ("streams.m = { sms = '1-2' }".into(), format!("{{ stream = 'm', {kernel} }}")),
        ("streams.m = { sms = '3-1' }".into(), format!("{{ {kernel} }}")),
        ("streams.m = { sms = [] }".into(), format!("{{ {kernel} }}")),
        ("streams.m = { sms = [0] }".into(), "{ stream = 'm', launch = 'k', grid = 9, block = 256, duration = '1us', cooperative = true }".into()),
        (String::new(), format!("{{ slices = 2, {kernel} }}")),
        ("contexts.p = { mps = 0 }".into(), format!("{{ {kernel} }}")),
        ("contexts.p = { mps = 9, graphics = true }".into(), format!("{{ {kernel} }}")),
        ("set.mps_clients = 0\ncontexts.main = { mps = 9 }".into(), format!("{{ {kernel} }}")),
        (TWO.into(), "{ record = 'E', context = 'p' }, { wait = 'E', context = 'q' }".into()),
        (format!("{TWO}\nbuffers.x = {{ type = 'u8', len = 4, context = 'p' }}"), "{ copy = 'd2h', buffer = 'x' }".into()),
        (format!("{TWO}\ngraphs.g.nodes = [{{ {kernel} }}]"), "{ graph = 'g' }, { graph = 'g', context = 'p' }".into()),
    ];
    let errors = cases.map(|(tables, commands): (String, String)| {
        Schedule::folder(&tables, &commands).refusal("")
    });
    insta::assert_snapshot!(errors.join("\n"), @r#"
    w.toml:6:21 error: there is no SM 2: context `main` has SMs 0 to 1 of tiny
    w.toml:6:21 error: `sms` must be SMs up to 1023, as in [0, 1] or "0-7,16"
    w.toml:6:21 error: an SM mask needs at least one SM
    w.toml:2:38 error: `k` is cooperative and has 9 blocks, but tiny holds 1 at once: 1 on each of 1 SMs
    w.toml:2:36 error: `slices` must be from 1 to the grid's size, 1
    w.toml:6:22 error: `mps` must be an integer from 1 to 100
    w.toml:6:10 error: a graphics context cannot be an MPS client
    w.toml:7:10 error: tiny takes at most 0 MPS clients
    w.toml:2:55 error: this event belongs to context `p`
    w.toml:2:22 error: buffer `x` belongs to context `p`
    w.toml:7:30 error: this graph belongs to context `main`
    "#);
}
