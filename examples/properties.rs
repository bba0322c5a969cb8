//! Two `quickcheck` properties: one over workloads, and one over a unit's stimulus.
//!
//! `cargo run --example properties` tries both.

use quickcheck::QuickCheck;
use warpwright::testing::{Failure, RandomWorkload, Stimulus, TestChip};

fn a_stream_keeps_its_order(workload: RandomWorkload) -> Result<(), Failure> {
    TestChip::new(["--chip", "tiny", "--set", "kernel_passing=true"])?.check(&workload, |results| {
        let report = results.report();
        let ops = report["ops"].as_array().unwrap();
        let kernels: Vec<_> = ops.iter().filter(|op| op["kind"] == "kernel").collect();
        kernels.iter().enumerate().all(|(place, op)| {
            let mut earlier = kernels[..place].iter().filter(|it| it["stream"] == op["stream"]);
            earlier.all(|it| it["end_us"].as_f64() <= op["start_us"].as_f64())
        })
    })
}

fn only_a_requester_is_granted(stimulus: Stimulus) -> Result<(), Failure> {
    TestChip::new(["--arbiter", "lrr"])?.check_unit("arbiter", &stimulus, |trace| {
        let (requests, grants) = (trace.signal("request"), trace.signal("grant"));
        requests.iter().zip(grants).all(|(request, grant)| grant & !request == 0)
    })
}

fn main() {
    QuickCheck::new().tests(20).quickcheck(a_stream_keeps_its_order as fn(_) -> _);
    QuickCheck::new().quickcheck(only_a_requester_is_granted as fn(_) -> _);
    println!("both properties hold");
}
