//! The workloads that `compare` has built in.

use std::path::Path;

use crate::source::{InputError, Source};
use crate::workload::Workload;

macro_rules! suite {
    ($($name:literal: $ptx:literal),* $(,)?) => {
        &[$(($name, include_str!(concat!("../../examples/suite/", $name, ".toml")), include_str!(concat!("../../", $ptx)))),*]
    };
}

/// Each with its workload file, and its one PTX file.
const SUITE: &[(&str, &str, &str)] = suite![
    "vecadd": "examples/vecadd/vecadd.ptx",
    "matmul": "examples/matmul/matmul.ptx",
    "reduce": "examples/reduce_tree/reduce_tree.ptx",
    "collatz": "benches/workloads/collatz256k/collatz256k.ptx",
    "rows": "examples/suite/rows.ptx",
];

pub fn names() -> impl Iterator<Item = &'static str> {
    SUITE.iter().map(|(name, ..)| *name)
}

/// `None` if the suite has no such workload.
pub fn read(name: &str) -> Option<Result<Workload, InputError>> {
    let (_, toml, ptx) = SUITE.iter().find(|it| it.0 == name)?;
    let source = Source::new(format!("built-in/{name}.toml"), toml);
    Some(Workload::parse(&source, |path: &Path| Ok(Source::new(path, ptx))))
}
