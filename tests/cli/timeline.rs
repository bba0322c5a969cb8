//! The timeline, in text and for Perfetto.

use std::collections::BTreeMap;

use serde_json::Value;

use crate::schedule::Schedule;
use crate::{Folder, number, repository};

#[test]
fn the_summary_draws_streams_and_engines_and_says_what_each_op_waited_for() {
    let file = repository("examples/streams/tx2_head_of_queue.toml");
    insta::assert_snapshot!(Folder::new().run_file(file.to_str().unwrap(), "").stdout);
}

#[test]
fn the_trace_has_a_named_row_for_every_slice_and_none_overlap() {
    let commands = r#"{copy = 'h2d', stream = 'a', bytes = 8000}, {host = '2us'},
        {launch = "k \"1\"\n", stream = 'a', grid = 5, block = 128, duration = '3us'},
        {launch = 'k2', stream = 'b', grid = 3, block = 64, duration = '1us'}, {sync = 'device'}"#;
    let folder = Schedule::folder("", commands);
    assert_eq!(folder.run("--timeline t.json").code, 0);
    let trace: Value =
        serde_json::from_slice(&std::fs::read(folder.path("t.json")).unwrap()).unwrap();
    let events = trace["traceEvents"].as_array().unwrap();
    let name = |what: &str, slice: &Value| {
        let found = events.iter().find(|it| it["name"] == what && it["tid"] == slice["tid"]);
        found.unwrap()["args"]["name"].as_str().unwrap()
    };
    let mut rows = BTreeMap::<_, Vec<_>>::new();
    for slice in events.iter().filter(|event| event["ph"] == "X") {
        rows.entry([name("process_name", slice), name("thread_name", slice)])
            .or_default()
            .push(slice);
    }
    for slices in rows.values_mut() {
        slices.sort_by(|a, b| number(&a["ts"]).total_cmp(&number(&b["ts"])));
        let end = |slice: &Value| number(&slice["ts"]) + number(&slice["dur"]);
        assert!(slices.windows(2).all(|pair| end(pair[0]) <= number(&pair[1]["ts"]) + 1e-9));
    }
    let names = |row| rows[&row].iter().map(|slice| slice["name"].clone()).collect::<Vec<_>>();
    assert_eq!(names(["Streams", "stream a"]), ["h2d", "k \"1\"\n"]);
    assert_eq!(names(["Engines", "copy_in"]), ["h2d"]);
    assert_eq!(names(["Host", "thread 0"]).len(), 5);
    let on_sms = rows.iter().filter(|(row, _)| row[0].starts_with("SM "));
    assert_eq!(on_sms.map(|(_, blocks)| blocks.len()).sum::<usize>(), 5 + 3);
}

#[test]
fn a_trace_that_cannot_be_written_is_refused() {
    let run = Schedule::folder("", "{host = '1us'}").run("--timeline w.toml/t.json");
    assert!(run.code == 2 && run.stderr.contains("the folder w.toml"), "{}", run.stderr);
}
