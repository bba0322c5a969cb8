//! Graphs.

use crate::number;
use crate::schedule::Schedule;

const DIAMOND: &str = "nodes = [
    {launch = 'join', TINY, duration = '10us', after = ['left', 'right']},
    {launch = 'left', TINY, duration = '10us', after = ['fork']},
    {engine = 'decoder', name = 'right', duration = '20us', after = ['fork']},
    {copy = 'h2d', name = 'fork', duration = '10us'},
]";

#[test]
fn a_graph_follows_its_edges_and_is_one_piece_of_work_in_its_stream() {
    let commands =
        "{launch = 'before', stream = 'a', TINY, duration = '10us'}, {graph = 'g', stream = 'a'},
        {launch = 'after', stream = 'a', TINY, duration = '10us'}";
    for queues in [1, 8] {
        let options = format!("--set queues={queues}");
        let schedule = Schedule::of(&format!("[graphs.g]\n{DIAMOND}"), commands, &options);
        assert_eq!(
            schedule.times(10.0),
            "before 0-1, join 4-5, left 2-3, right 2-4, fork 1-2, after 5-6"
        );
        assert_eq!([&schedule.op("g")["kind"], &schedule.op("join")["graph"]], ["graph", "g"]);
    }
}

#[test]
fn launches_of_one_graph_never_overlap() {
    let commands = "{graph = 'g', stream = 'a'}, {graph = 'g', stream = 'b'}";
    let schedule = Schedule::of(&format!("[graphs.g]\n{DIAMOND}"), commands, "--set queues=8");
    assert!(schedule.times(10.0).ends_with("join 7-8, left 5-6, right 5-7, fork 4-5"));
}

#[test]
fn variation_follows_its_seed_and_stays_in_its_range() {
    let lengths = |seed: u32| {
        let tables = format!("[graphs.g]\nvariation = 0.2\nseed = {seed}\n{DIAMOND}");
        let schedule = Schedule::of(&tables, "{repeat = 30, commands = [{graph = 'g'}]}", "");
        let length = |op: &serde_json::Value| number(&op["end_us"]) - number(&op["start_us"]);
        schedule.all("right").map(length).collect::<Vec<_>>()
    };
    let drawn = lengths(1);
    assert!(drawn == lengths(1) && drawn != lengths(2));
    assert!(drawn.iter().all(|us| (16.0..=24.0).contains(us)), "{drawn:?}");
    assert!(drawn.iter().any(|&us| us < 18.0) && drawn.iter().any(|&us| us > 22.0), "{drawn:?}");
}
