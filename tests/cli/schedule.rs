//! Reading from a report when things ran.

use serde_json::Value;

use crate::{Folder, number, repository};

pub struct Schedule(pub Value);

impl Schedule {
    /// A run of `examples/NAME.toml`, which must finish.
    #[track_caller]
    pub fn of_example(name: &str, options: &str) -> Self {
        let file = repository(&format!("examples/{name}.toml"));
        let options = format!("--json {options}");
        Self::finished(Folder::new().run_file(file.to_str().unwrap(), &options).json())
    }

    /// Likewise, but checked, of `commands` after `tables`. The chip is `tiny`, there are streams `a` to `c`,
    /// and `TINY` stands for one small block.
    #[track_caller]
    pub fn of(tables: &str, commands: &str, options: &str) -> Self {
        Self::finished(Self::folder(tables, commands).report(options))
    }

    pub fn folder(tables: &str, commands: &str) -> Folder {
        let streams = "streams.a = {}\nstreams.b = {}\nstreams.c = {}";
        let text = format!("chip = 'tiny'\ncommands = [{commands}]\n{streams}\n{tables}");
        Folder::with_workload(&text.replace("TINY", "grid = 1, block = 32"))
    }

    #[track_caller]
    fn finished(report: Value) -> Self {
        assert_eq!(report["status"], "finished", "{}", report["diagnosis"]);
        Self(report)
    }

    pub fn ops(&self) -> &[Value] {
        self.0["ops"].as_array().unwrap()
    }

    pub fn all(&self, name: &str) -> impl Iterator<Item = &Value> {
        self.ops().iter().filter(move |op| op["name"] == name)
    }

    #[track_caller]
    pub fn op(&self, name: &str) -> &Value {
        self.all(name).next().unwrap()
    }

    /// The whole run, to a tenth of a millisecond.
    pub fn ms(&self) -> f64 {
        tenths(&self.0["time_us"], 1e3)
    }

    /// When each kernel, copy and job ran, in units of `unit_us`.
    pub fn times(&self, unit_us: f64) -> String {
        let is_work = |op: &&Value| ["kernel", "copy", "engine"].iter().any(|it| op["kind"] == *it);
        let show = |op: &Value| {
            let [start, end] = ["start_us", "end_us"].map(|key| tenths(&op[key], unit_us));
            format!("{} {start}-{end}", op["name"].as_str().unwrap())
        };
        self.ops().iter().filter(is_work).map(show).collect::<Vec<_>>().join(", ")
    }

    /// The microseconds to each event from the one before it.
    pub fn elapsed<const N: usize>(&self) -> [f64; N] {
        let events = &self.0["events"].as_array().unwrap()[1..];
        events.iter().map(|it| number(&it["elapsed_us"])).collect::<Vec<_>>().try_into().unwrap()
    }

    /// Each switch, with when it was asked for and done in units of `unit_us`.
    pub fn switches(&self, unit_us: f64) -> String {
        let show = |it: &Value| {
            let [from, to, cause] = ["from", "to", "cause"].map(|key| it[key].as_str().unwrap());
            let [request, done] = ["request_us", "done_us"].map(|key| tenths(&it[key], unit_us));
            format!("{from}>{to} {cause} {request}-{done}")
        };
        self.list("switches").iter().map(show).collect::<Vec<_>>().join(", ")
    }

    pub fn list(&self, key: &str) -> &[Value] {
        self.0[key].as_array().unwrap()
    }

    /// The longest wait before the first op of this name.
    #[track_caller]
    pub fn waited_for(&self, name: &str) -> String {
        let waits = self.op(name)["waited_for"].as_array().unwrap().iter();
        let longest = waits.max_by(|a, b| number(&a["time_us"]).total_cmp(&number(&b["time_us"])));
        let words = longest.into_iter().flat_map(|wait| [&wait["reason"], &wait["on"]]);
        words.filter_map(Value::as_str).collect::<Vec<_>>().join(" ")
    }

    /// The SM of each block of the first kernel of this name.
    pub fn sms(&self, name: &str) -> Vec<u64> {
        let spans = self.op(name)["spans"].as_array().unwrap();
        spans.iter().map(|span| span["sm"].as_u64().unwrap()).collect()
    }
}

pub fn tenths(time_us: &Value, unit_us: f64) -> f64 {
    (number(time_us) / unit_us * 10.0).round() / 10.0
}
