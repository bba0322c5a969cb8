//! Finds whether a process's threads have all stopped, from what Linux shows in `/proc`.
//!
//! Simulated time may pass only when no thread can still make a call in the present cycle.

use std::fs;
use std::os::unix::fs::MetadataExt;

/// A thread, by its id, with the number of times that it has left a processor. `None` if the thread
/// is running, or will wake of its own accord.
pub type Snapshot = Vec<(i32, Option<u64>)>;

pub fn count(pid: i32) -> u64 {
    fs::metadata(format!("/proc/{pid}/task")).map_or(0, |it| it.nlink().saturating_sub(2))
}

/// The threads of a process, but for those that are `excused`. A thread can wake one that has been
/// looked at already, so only two equal snapshots in a row show that all have stopped.
pub fn snapshot(pid: i32, excused: impl Fn(i32) -> bool) -> Snapshot {
    let entries = fs::read_dir(format!("/proc/{pid}/task")).into_iter().flatten().flatten();
    let tids = entries.filter_map(|entry| entry.file_name().to_str()?.parse().ok());
    tids.filter(|&tid| !excused(tid)).map(|tid| (tid, switches_if_blocked(pid, tid))).collect()
}

fn switches_if_blocked(pid: i32, tid: i32) -> Option<u64> {
    let read = |file| fs::read_to_string(format!("/proc/{pid}/task/{tid}/{file}"));
    let status = read("status").ok()?;
    let field = |name| status.lines().find_map(|line| line.strip_prefix(name)).map(str::trim);
    let in_call = read("syscall").ok().and_then(|text| text.split(' ').next()?.parse().ok());
    let is_timed_sleep = matches!(in_call, Some(libc::SYS_nanosleep | libc::SYS_clock_nanosleep));
    let is_blocked = field("State:")?.starts_with(['S', 'Z']) && !is_timed_sleep;
    is_blocked
        .then(|| field("voluntary_ctxt_switches:").and_then(|it| it.parse().ok()).unwrap_or(0))
}
