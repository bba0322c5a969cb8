//! Host threads, events, priorities, the grid scheduler's limits and the engines.

use crate::schedule::{Schedule, tenths};
use crate::{Folder, number};

fn times(tables: &str, commands: &str, options: &str) -> String {
    Schedule::of(tables, commands, options).times(1.0)
}

#[test]
fn a_non_blocking_stream_ignores_the_default_stream() {
    let commands = "{launch = 'first', TINY, duration = '10us'},
        {launch = 'blocking', stream = 'a', TINY, duration = '10us'},
        {launch = 'free', stream = 'n', TINY, duration = '30us'},
        {launch = 'last', TINY, duration = '10us'}";
    let schedule = Schedule::of("streams.n.non_blocking = true", commands, "--set queues=4");
    assert_eq!(schedule.times(10.0), "first 0-1, blocking 1-2, free 0-3, last 2-3");
    assert_eq!(schedule.waited_for("blocking"), "default_stream first");
}

#[test]
fn a_wait_binds_to_the_latest_record_before_it_and_does_nothing_without_one() {
    let commands =
        "{wait = 'E', stream = 'c'}, {launch = 'early', stream = 'c', TINY, duration = '10us'},
        {launch = 'one', stream = 'a', TINY, duration = '20us'}, {record = 'E', stream = 'a'},
        {wait = 'E', stream = 'b'}, {launch = 'bound', stream = 'b', TINY, duration = '10us'},
        {launch = 'two', stream = 'a', TINY, duration = '50us'}, {record = 'E', stream = 'a'}";
    let schedule = Schedule::of("", commands, "--set queues=4");
    assert_eq!(schedule.times(10.0), "early 0-1, one 0-2, bound 2-3, two 2-7");
    assert_eq!(schedule.waited_for("bound"), "event E");
    assert_eq!(schedule.elapsed().map(f64::round), [50.0]);
}

#[test]
fn an_event_that_is_never_recorded_and_a_priority_out_of_range_get_warnings() {
    let schedule = Schedule::of("streams.s.priority = -9", "{wait = 'typo', stream = 's'}", "");
    let warnings = schedule.0["warnings"].to_string();
    assert!(warnings.contains("clamps to -5") && warnings.contains("`typo` is never recorded"));
}

#[test]
fn each_kind_of_sync_waits_for_what_it_names() {
    let commands =
        "{launch = 'k', stream = 'a', TINY, duration = '10us'}, {record = 'E', stream = 'a'},
        {launch = 'k', stream = 'a', TINY, duration = '10us'},
        {launch = 'k', stream = 'b', TINY, duration = '40us'},
        {sync_event = 'E', name = 'event'}, {sync = 'a', name = 'stream'}, {host = '10us'},
        {sync = 'device', name = 'all'}";
    let schedule = Schedule::of("", commands, "");
    let ends =
        ["event", "stream", "host", "all"].map(|it| tenths(&schedule.op(it)["end_us"], 10.0));
    assert_eq!(ends, [1.0, 2.0, 3.0, 4.0]);
}

#[test]
fn threads_submit_side_by_side_each_at_its_contexts_overhead() {
    let launch = |keys| format!("{{launch = 'k', TINY, duration = '1us', {keys}}}");
    let commands =
        ["stream = 'a'", "stream = 'b'", "stream = 'c', thread = 1"].map(launch).join(",");
    assert_eq!(times("", &commands, "--set launch_overhead=10us"), "k 10-11, k 10-11, k 20-21");
    let remote = "contexts.main.launch_overhead = '100us'";
    assert_eq!(times(remote, &commands, ""), "k 100-101, k 100-101, k 200-201");
}

#[test]
fn a_full_queue_holds_the_host_and_drops_nothing() {
    let commands =
        "{repeat = 20, commands = [{launch = 'k', TINY, duration = '10us'}]}, {host = '1us'}";
    let schedule = Schedule::of("", commands, "");
    assert_eq!(schedule.all("k").filter(|op| op["status"] == "finished").count(), 20);
    // The last launch fits when the sixteenth has left the queue of four.
    assert_eq!(tenths(&schedule.op("host")["start_us"], 100.0), 1.5);
    assert!(schedule.ops()[19]["waited_for"].to_string().contains("full_queue"));
}

#[test]
fn no_more_kernels_than_the_chips_limit_run_together() {
    let launch =
        |stream| format!("{{launch = '{stream}', stream = '{stream}', TINY, duration = '10us'}}");
    let commands = ["a", "b", "c"].map(launch).join(",");
    let schedule = Schedule::of("", &commands, "--set queues=3 --set concurrent_kernels=2");
    assert_eq!(schedule.times(10.0), "a 0-1, b 0-1, c 1-2");
    assert_eq!(schedule.waited_for("c"), "kernel_limit");
}

#[test]
fn a_kernel_is_told_which_resource_it_waited_for() {
    for (needs, resource) in [
        ("grid = 2, block = 256", "warps"),
        ("grid = 2, block = 32, registers = 255", "regs"),
        ("grid = 2, block = 32, shared = 5000", "shared"),
        ("grid = 8, block = 32", "blocks"),
    ] {
        let needs = needs.replace("32, registers = 255", "64, registers = 128");
        let launch =
            |it| format!("{{launch = '{it}', stream = '{it}', {needs}, duration = '9us'}}");
        assert_eq!(
            Schedule::of("", &["a", "b"].map(launch).join(","), "").waited_for("b"),
            resource
        );
    }
}

#[test]
fn a_cooperative_kernel_starts_all_at_once_or_is_refused() {
    let commands = |blocks: u32, cooperative: bool| {
        format!(
            "{{launch = 'other', stream = 'a', grid = 1, block = 256, duration = '10us'}},
            {{launch = 'all', stream = 'b', grid = {blocks}, block = 256, duration = '10us', cooperative = {cooperative}}}"
        )
    };
    assert_eq!(Schedule::of("", &commands(2, false), "").times(10.0), "other 0-1, all 0-2");
    let schedule = Schedule::of("", &commands(2, true), "");
    assert_eq!(
        (&*schedule.times(10.0), &*schedule.waited_for("all")),
        ("other 0-1, all 1-2", "room_for_all")
    );
    let refused = Schedule::folder("", &commands(3, true)).run("");
    assert!(
        refused.code == 2 && refused.stderr.contains("tiny holds 2 at once"),
        "{}",
        refused.stderr
    );
}

#[test]
fn copies_take_their_bytes_at_the_links_rate_and_overlap_only_with_two_engines() {
    let commands = "{copy = 'h2d', stream = 'a', bytes = 80_000}, {copy = 'd2h', stream = 'b', bytes = 160_000},
        {copy = 'h2d', name = 'slow', stream = 'c', bytes = 80_000, pinned = false}";
    assert_eq!(times("", commands, "--set queues=3"), "h2d 0-10, d2h 0-20, slow 10-30");
    let one = Schedule::of("", commands, "--set queues=3 --set copy_engines=1");
    assert_eq!(
        (&*one.times(1.0), &*one.waited_for("d2h")),
        ("h2d 0-10, d2h 10-30, slow 30-50", "engine h2d")
    );
    assert_eq!(times("", "{copy = 'd2d', bytes = 160_000}", ""), "d2d 0-10");
}

/// With kernels `spin`, which waits for `flag` to be set, and `set`.
fn spinning(commands: &str) -> Folder {
    let tables = "ptx = ['k.ptx']\nbuffers.flag = { type = 'u32', len = 1 }";
    let folder = Schedule::folder(tables, &commands.replace("ON_FLAG", "TINY, args = ['flag']"));
    let kernel = |name: &str, body: &str| {
        format!(
            ".entry {name}(.param .u64 flag) {{ .reg .pred %p; .reg .b32 %r; .reg .b64 %a;
            ld.param.u64 %a, [flag]; {body} ret; }}\n"
        )
    };
    let spin = kernel(
        "spin",
        "again: ld.volatile.global.u32 %r, [%a]; setp.eq.u32 %p, %r, 0; @%p bra again;",
    );
    let set = kernel("set", "mov.u32 %r, 1; st.volatile.global.u32 [%a], %r;");
    let ptx = format!(".version 8.0\n.target sm_80\n.address_size 64\n{spin}{set}");
    std::fs::write(folder.path("k.ptx"), ptx).unwrap();
    folder
}

#[test]
fn a_spinning_kernel_is_hung_only_if_nothing_can_come_to_free_it() {
    let run = |setter: &str, options| {
        let commands = format!("{{launch = 'spin', stream = 'a', ON_FLAG}}, {setter}");
        spinning(&commands).report(options)
    };
    let late = run("{launch = 'set', stream = 'b', at = '50us', ON_FLAG}", "");
    assert!(late["status"] == "finished" && number(&late["time_us"]) > 50.0);
    for (setter, options) in [
        ("{launch = 'set', stream = 'a', at = '1h', ON_FLAG}", ""),
        ("{launch = 'set', ON_FLAG}", ""),
        ("{sync = 'a'}, {launch = 'set', stream = 'b', ON_FLAG}", ""),
        ("{launch = 'set', stream = 'b', ON_FLAG}", "--set concurrent_kernels=1"),
    ] {
        assert_eq!(run(setter, options)["status"], "deadlock", "{setter}");
    }
}
