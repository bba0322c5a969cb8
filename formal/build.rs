//! Gives the prover a digest of its own sources, so that a stored verdict never outlives it.

use std::hash::{DefaultHasher, Hash, Hasher};
use std::path::Path;

fn add(path: &Path, hasher: &mut DefaultHasher) {
    let Ok(entries) = path.read_dir() else {
        return std::fs::read(path).expect("a source can be read").hash(hasher);
    };
    let mut paths: Vec<_> = entries.map(|it| it.expect("a folder can be listed").path()).collect();
    paths.sort();
    paths.iter().for_each(|it| add(it, hasher));
}

fn main() {
    let mut hasher = DefaultHasher::new();
    add(Path::new("src"), &mut hasher);
    println!("cargo::rerun-if-changed=src");
    println!("cargo::rustc-env=PROVER_DIGEST={:x}", hasher.finish());
}
