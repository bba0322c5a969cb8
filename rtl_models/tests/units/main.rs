//! Each unit driven through a short story. The story's waveform is checked as text here, and kept
//! in `waves/` for GTKWave. Every tick also checks the unit's properties.

mod dispatcher;
mod front_end;
mod manual;
mod modern;
mod partition;
mod policies;
mod preemption;
mod proofs;
mod shared_units;
mod sm;
mod tensor_allocator;

use std::path::{Path, PathBuf};

use warpwright_hdl::wave::SaveFile;
use warpwright_hdl::{Bench, Bundle, In};
use warpwright_rtl::policy::{AnyPolicy, BuiltIn, Point};
use warpwright_rtl::{Config, UNITS, arbiter};

fn config(change: impl FnOnce(&mut Config)) -> Config {
    let mut config = Config::default();
    change(&mut config);
    config
}

/// Sets every field of a record of inputs.
fn set<B: Bundle<Leaf = In, With<u64>: Bundle<Leaf = u64>>>(
    tb: &mut Bench,
    inputs: B,
    values: B::With<u64>,
) {
    for (input, value) in inputs.leaves().into_iter().zip(values.leaves()) {
        tb.set(input, value);
    }
}

fn repository(path: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("..").join(path)
}

fn reference_trace(name: &str, extension: &str) -> PathBuf {
    repository(&format!("waves/{name}.{extension}"))
}

/// Keeps this run as the unit's trace, and these `signals` as its page's timing diagram.
fn keep<'a>(tb: &Bench, signals: impl IntoIterator<Item = &'a str>) -> String {
    let (simulator, mut vcd) = (tb.simulator(), Vec::new());
    tb.write_vcd(&mut vcd).unwrap();
    let unit = simulator.name();
    let mut save = SaveFile::new(simulator, &format!("unit_{unit}.vcd"), 1000, &[]);
    save.view(0..simulator.now(), None);
    save.all_scopes(true);
    keep_files(&format!("unit_{unit}"), vcd, save.to_string().into_bytes());
    let wave = tb.wave(signals);
    let (path, page) = manual::page(unit, &wave);
    keep_file(&path, page.as_bytes());
    wave
}

fn keep_files(name: &str, vcd: Vec<u8>, save_file: Vec<u8>) {
    keep_file(&reference_trace(name, "vcd"), &vcd);
    keep_file(&reference_trace(name, "gtkw"), &save_file);
}

/// Checks that the repository has this file, or puts it there if asked to.
fn keep_file(path: &Path, bytes: &[u8]) {
    if std::env::var_os("UPDATE_DOCS").is_some() {
        std::fs::write(path, bytes).unwrap();
    }
    let is_fresh = std::fs::read(path).is_ok_and(|kept| kept == bytes);
    assert!(is_fresh, "{} is stale: run the tests with UPDATE_DOCS=1", path.display());
}

#[test]
fn every_unit_has_a_reference_trace() {
    for unit in UNITS {
        let waveform =
            wellen::simple::read(reference_trace(&format!("unit_{unit}"), "vcd")).unwrap();
        assert!(waveform.hierarchy().lookup_scope(&[unit]).is_some());
    }
}

/// A built-in policy, named as on the command line, with its first parameters in order.
fn built_in(point: Point, name: &str) -> AnyPolicy {
    let (name, values) = name.split_once(':').unwrap_or((name, ""));
    let (policy, mut values) = (BuiltIn::named(point, name).unwrap(), values.split(','));
    let given = policy.parameters.iter().map(|_| values.next()?.parse().ok());
    policy.with(&given.collect::<Vec<_>>())
}

fn policy(name: &str) -> &'static dyn arbiter::Policy {
    let AnyPolicy::Warp(policy) = built_in(Point::Warp, name) else { unreachable!() };
    policy
}
