//! What earlier commands have established, by the fingerprint of what they checked.

use std::io::Write;
use std::path::PathBuf;

use serde::Serialize;
use serde::de::DeserializeOwned;
use warpwright_io::output::Output;

fn path(fingerprint: u64) -> Option<PathBuf> {
    let given = std::env::var_os("XDG_CACHE_HOME").map(PathBuf::from).filter(|it| it.is_absolute());
    let folder = given.or_else(|| Some(std::env::home_dir()?.join(".cache")))?;
    Some(folder.join(format!("warpwright/proofs/{fingerprint:016x}.json")))
}

/// An entry that is missing or damaged is worked out again.
pub fn load<T: DeserializeOwned>(fingerprint: u64) -> Option<T> {
    serde_json::from_slice(&std::fs::read(path(fingerprint)?).ok()?).ok()
}

/// A cache that cannot be written costs only time.
pub fn store(fingerprint: u64, entry: &impl Serialize) {
    if let (Some(path), Ok(text)) = (path(fingerprint), serde_json::to_vec(entry)) {
        _ = Output::write(&path, |file| file.write_all(&text));
    }
}
