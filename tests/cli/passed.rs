//! Remembers on this machine which units have passed a long check, so that it need not run again
//! until the unit's netlist or the prover changes. A fresh machine runs every check.

use std::fs;
use std::hash::{BuildHasher, DefaultHasher, Hash, Hasher};
use std::io::Write;
use std::path::{Path, PathBuf};

use crate::{Folder, repository};

/// Every file that a verdict depends on, other than the units' own.
const SHARED_SOURCES: [&str; 15] = [
    "Cargo.lock",
    "formal/src",
    "hdl/src",
    "crates/chip/src",
    "rtl_models/src/common",
    "rtl_models/src/config.rs",
    "rtl_models/src/isa.rs",
    "rtl_models/src/messages.rs",
    "rtl_models/src/policy",
    "crates/sva/src",
    "crates/verify/lemmas",
    "crates/verify/src/lemmas.rs",
    "crates/verify/src/proof_size.rs",
    "src/cli/prove",
    "src/cli/mutate.rs",
];

/// `path`, or the files under it, in a fixed order.
fn files(path: &Path) -> Vec<PathBuf> {
    let Ok(entries) = fs::read_dir(path) else { return vec![path.into()] };
    let mut found: Vec<_> = entries.flat_map(|entry| files(&entry.unwrap().path())).collect();
    found.sort();
    found
}

/// The export has the whole netlist, but at one size. The sources answer for the other sizes.
fn fingerprint(unit: &str) -> u64 {
    let (folder, mut hasher) = (Folder::new(), DefaultHasher::new());
    assert_eq!(folder.command(&format!("export {unit} -o unit.v")).code, 0);
    let rtl = repository("rtl_models/src");
    let is_its_own = |file: &PathBuf| {
        let module = file.strip_prefix(&rtl).unwrap().with_extension("");
        unit == "chip" || module.iter().any(|name| name == unit)
    };
    let shared = SHARED_SOURCES.iter().chain(&["tests/cli/prove.rs"]);
    let sources = shared.flat_map(|path| files(&repository(path)));
    let sources = sources.chain(files(&rtl).into_iter().filter(is_its_own));
    for file in sources.chain([folder.path("unit.v")]) {
        fs::read(file).unwrap().hash(&mut hasher);
    }
    hasher.finish()
}

/// Calls `run` with those of `units` that have changed since they last passed `check`, if any have.
pub fn for_changed_units(check: &str, units: &[&str], run: impl FnOnce(&[&str])) {
    let folder = Path::new(env!("CARGO_TARGET_TMPDIR")).join("passed");
    fs::create_dir_all(&folder).unwrap();
    let mark = |&unit| (unit, folder.join(format!("{check}-{unit}-{:x}", fingerprint(unit))));
    let (passed, changed): (Vec<_>, Vec<_>) = units.iter().map(mark).partition(|it| it.1.exists());
    let [passed, names] = [&passed, &changed].map(|it| Vec::from_iter(it.iter().map(|it| it.0)));
    if !passed.is_empty() {
        // The test harness would swallow `eprintln!`.
        let passed = passed.join(", ");
        let note = format!("{check}: unchanged since they passed here: {passed}\n");
        std::io::stderr().write_all(note.as_bytes()).unwrap();
    }
    if !names.is_empty() {
        run(&names);
    }
    for (_, mark) in changed {
        fs::write(mark, "").unwrap();
    }
}

#[test]
fn a_unit_is_checked_until_it_passes_and_not_after() {
    let check = format!("example{:x}", std::hash::RandomState::new().build_hasher().finish());
    let failed = std::panic::catch_unwind(|| for_changed_units(&check, &["events"], |_| panic!()));
    assert!(failed.is_err());
    for (units, expected) in [(&["events"][..], "events"), (&["events", "barrier"], "barrier")] {
        let mut checked = String::new();
        for_changed_units(&check, units, |units| checked = units.join(" "));
        assert_eq!(checked, expected);
    }
}
