//! A digest of everything that a verdict depends on.

use std::fmt::{self, Write};
use std::hash::{DefaultHasher, Hasher};

use warpwright_hdl::Design;
use warpwright_hdl::system::System;

struct Digest(DefaultHasher);

impl Write for Digest {
    fn write_str(&mut self, text: &str) -> fmt::Result {
        self.0.write(text.as_bytes());
        Ok(())
    }
}

/// A number that changes with the design's logic, names and properties, with `options`, and with the
/// prover itself. Under an unchanged one, a verdict may be used again.
pub fn fingerprint(design: &Design, options: &impl fmt::Debug) -> u64 {
    let (mut digest, prover) = (Digest(DefaultHasher::new()), env!("PROVER_DIGEST"));
    write!(digest, "{prover} {options:?} {} {:?}", design.name(), System::of(design))
        .expect("a digest has room");
    digest.0.finish()
}
