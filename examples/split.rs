//! Splits a batch between the host and the GPU, and sweeps for the best share.
//!
//! An item takes the host 20 µs. It takes the GPU 4 µs to copy in and out and 1 µs to compute, and
//! the host is free meanwhile, so both end together when the GPU has four fifths.
//!
//! `cargo run --example split`

use std::time::Duration;

use warpwright::{Direction, Error, Launch, Stream, Transfer, Workload};

const ITEMS: u32 = 1000;
/// Two microseconds on a V100's link.
const ITEM_BYTES: u64 = 24_000;

fn time_with(on_gpu: u32) -> Result<Duration, Error> {
    let mut gpu = Workload::new();
    gpu.set_chip("v100");
    let mut host = gpu.thread(0);
    if on_gpu > 0 {
        let copy = |way| Transfer::without_data(way).bytes(u64::from(on_gpu) * ITEM_BYTES);
        let kernel = Launch::new("items", 80, 1024).timed(Duration::from_micros(1) * on_gpu);
        host.copy(Stream::DEFAULT, copy(Direction::HostToDevice))?;
        host.launch(Stream::DEFAULT, kernel)?;
        host.copy(Stream::DEFAULT, copy(Direction::DeviceToHost))?;
    }
    host.work(Duration::from_micros(20) * (ITEMS - on_gpu))?;
    host.synchronize()?;
    Ok(gpu.run()?.time())
}

/// The time with each tenth of the items on the GPU, and that share in percent.
fn sweep() -> Result<Vec<(Duration, u32)>, Error> {
    (0..=100).step_by(10).map(|share| Ok((time_with(ITEMS * share / 100)?, share))).collect()
}

fn main() -> Result<(), Error> {
    let times = sweep()?;
    println!("on the GPU       time");
    for entry @ (time, share) in &times {
        let mark = if Some(entry) == times.iter().min() { "  best" } else { "" };
        println!("{share:9}% {time:10.3?}{mark}");
    }
    Ok(())
}

#[test]
fn the_best_split_has_both_end_together() {
    let (time, share) = sweep().unwrap().into_iter().min().unwrap();
    assert_eq!((time.as_micros() / 100, share), (40, 80));
}
