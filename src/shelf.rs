//! Where a workload's files are: on disk, or built into the program.

use std::fs::File;
use std::io::{self, Cursor, Read, Seek};
use std::path::Path;

/// Each file's path in the repository, with its bytes.
pub type BuiltIn = &'static [(&'static str, &'static [u8])];

macro_rules! built_in {
    ($folder:literal: $($name:literal),*) => {
        &[$(($name, include_bytes!(concat!(env!("CARGO_MANIFEST_DIR"), "/", $folder, "/", $name)))),*]
    };
}
pub(crate) use built_in;

#[derive(Clone, Copy)]
pub enum Shelf {
    Disk,
    /// Only a file's name counts here, and not its folder.
    BuiltIn(BuiltIn),
}

pub trait Contents: Read + Seek {}

impl<T: Read + Seek> Contents for T {}

impl Shelf {
    pub fn open(self, path: &Path) -> io::Result<Box<dyn Contents>> {
        let Self::BuiltIn(files) = self else { return Ok(Box::new(File::open(path)?)) };
        let file = files.iter().find(|(name, _)| Path::new(name).file_name() == path.file_name());
        Ok(Box::new(Cursor::new(file.ok_or(io::ErrorKind::NotFound)?.1)))
    }
}
