//! Random stream programs, checked against CUDA's rules of order from their reports alone.

use std::collections::HashMap;

use fastrand::Rng;
use serde_json::Value;

use crate::{Folder, number};

const COMMANDS: usize = 300;
const GRAPH: &str = "graphs.g.nodes = [
    {launch = 'node', name = 'n0', grid = 2, block = 64, duration = '100ns'},
    {copy = 'd2h', name = 'n1', bytes = 800},
    {launch = 'node', name = 'n2', grid = 1, block = 256, duration = '100ns', after = ['n0', 'n1']},
    {engine = 'decoder', name = 'n3', duration = '200ns', after = ['n0']},
]";

/// Streams whose number is a multiple of 3 are non-blocking.
fn program(random: &mut Rng, streams: usize) -> String {
    let threads = random.u8(1..4);
    let mut command = |_| {
        let stream = match random.u8(..12) {
            0 => "default".into(),
            _ => format!("s{}", random.usize(..streams)),
        };
        let (event, time) = (random.u8(..4), format!("'{}ns'", random.u32(..600)));
        let (grid, block) = (random.u32(1..7), random.u32(1..=256));
        let on_stream = |keys: String| format!("{keys}, stream = '{stream}'");
        let keys = match random.u8(..60) {
            0 => "sync = 'device'".into(),
            1 => format!("sync = '{stream}'"),
            2 => format!("sync_event = 'E{event}'"),
            3 => format!("host = {time}"),
            4 => on_stream("graph = 'g'".into()),
            5 => on_stream(format!("copy = 'h2d', duration = {time}, pinned = false")),
            6..12 => on_stream(format!(
                "copy = '{}', bytes = {block}",
                ["h2d", "d2h", "d2d"][grid as usize % 3]
            )),
            12..15 => on_stream(format!("engine = 'decoder', duration = {time}")),
            15..23 => on_stream(format!("record = 'E{event}'")),
            23..31 => on_stream(format!("wait = 'E{event}'")),
            31..34 => on_stream(format!(
                "launch = 'k', grid = 2, block = {block}, duration = {time}, cooperative = true"
            )),
            _ => on_stream(format!(
                "launch = 'k', grid = {grid}, block = {block}, duration = {time}"
            )),
        };
        format!("{{{keys}, thread = {}}},\n", random.u8(..threads))
    };
    let commands: String = (0..COMMANDS).map(&mut command).collect();
    let stream = |it| {
        format!(
            "streams.s{it} = {{priority = -{}, non_blocking = {}}}\n",
            random.u8(..3),
            it % 3 == 0
        )
    };
    let streams: String = (0..streams).map(stream).collect();
    format!("chip = 'tiny'\n{streams}{GRAPH}\ncommands = [\n{commands}]")
}

fn is_blocking(stream: &str) -> bool {
    stream.strip_prefix('s').is_none_or(|number| number.parse::<u32>().unwrap() % 3 != 0)
}

/// Whether work in one of these streams waits for earlier work in the other.
fn are_ordered(a: &str, b: &str) -> bool {
    a == b || (a == "default" || b == "default") && is_blocking(a) && is_blocking(b)
}

fn check_order(ops: &[Value]) -> Result<(), String> {
    // By stream and by event: when all that was given to it so far has ended.
    let (mut streams, mut events) = (HashMap::<&str, f64>::new(), HashMap::<&str, f64>::new());
    let is_node = |op: &Value| op["graph"] == "g" && op["kind"] != "graph";
    for (place, op) in ops.iter().enumerate().filter(|(_, op)| !is_node(op)) {
        let [kind, name, stream] = ["kind", "name", "stream"].map(|key| op[key].as_str());
        let (start, end) = (number(&op["start_us"]), number(&op["end_us"]));
        let event = events.get(name.unwrap()).copied();
        let before =
            streams.iter().filter(|(other, _)| stream.is_none_or(|it| are_ordered(it, other)));
        let mut latest = before.map(|(_, &end)| end).fold(0.0, f64::max);
        match (kind.unwrap(), stream) {
            ("host", _) => continue,
            ("wait", _) if event.is_none() => continue,
            ("wait", _) => latest = latest.max(event.unwrap()),
            ("record", _) => _ = events.insert(name.unwrap(), end),
            ("sync", None) if name != Some("sync") => latest = event.unwrap_or(0.0),
            // Waiting for a blocking stream takes in only what that stream waited for.
            ("sync", Some(it)) if it != "default" => {
                latest = streams.get(it).copied().unwrap_or(0.0)
            }
            ("graph", _) => {
                let time = |node: usize, key| number(&ops[place + 1 + node][key]);
                let edges = [(0, 2), (1, 2), (0, 3)];
                if edges.iter().any(|&(first, then)| time(then, "start_us") < time(first, "end_us"))
                    || (0..4)
                        .any(|node| time(node, "start_us") < start || time(node, "end_us") > end)
                {
                    return Err(format!("the nodes of op {place} are out of order"));
                }
            }
            _ => {}
        }
        if (if kind == Some("sync") { end } else { start }) < latest.max(number(&op["submit_us"])) {
            return Err(format!("op {place} went before {latest}: {op}"));
        }
        if kind != Some("sync") {
            streams.insert(stream.unwrap(), end);
        }
    }
    Ok(())
}

#[test]
fn random_programs_keep_every_order_and_lose_nothing() {
    for seed in 0..32 {
        let mut random = Rng::with_seed(seed);
        let streams = [1, 2, 5, 33, 128][seed as usize % 5];
        let folder = Folder::with_workload(&program(&mut random, streams));
        let keys = [
            format!("queues={}", seed + 1),
            format!("queue_depth={}", random.choice([1, 2, 5, 64]).unwrap()),
            format!("concurrent_kernels={}", random.choice([1, 3, 16]).unwrap()),
            format!("copy_engines={}", random.u8(1..5)),
            format!("kernel_passing={}", random.bool()),
            format!("launch_overhead={}ns", random.choice([0, 30]).unwrap()),
        ];
        let report = folder.report(&format!("--blocks --set {}", keys.join(" --set ")));
        assert_eq!(report["status"], "finished", "seed {seed}: {}", report["diagnosis"]);
        let ops = report["ops"].as_array().unwrap();
        let graphs = ops.iter().filter(|op| op["kind"] == "graph").count();
        let finished = ops.iter().filter(|op| op["status"] == "finished").count();
        assert_eq!(finished, COMMANDS + 4 * graphs, "seed {seed}");
        assert_eq!(check_order(ops), Ok(()), "seed {seed}");
    }
}
