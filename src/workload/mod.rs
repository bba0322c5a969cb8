//! A workload file: a chip, PTX, buffers, and the launches that the host submits.

mod arg;
mod buffer;
mod commands;
mod element;
mod launch;
mod npy;
#[cfg(test)]
mod tests;

use std::path::{Path, PathBuf};

pub use arg::ParameterKind;
pub use buffer::{Buffer, Mismatch};
pub use commands::Submission;
pub use launch::Launch;

use crate::chip::Setting;
use crate::source::{InputError, Place, Source};
use crate::toml_item::{Item, Keys};

const MAX_PTX_FILES: usize = 64;

const KEYS: Keys = Keys {
    kind: "workload key",
    valid: &["chip", "set", "ptx", "buffers", "commands"],
    not_modelled: &[("streams", "streams"), ("contexts", "contexts")],
};

#[derive(Debug)]
pub struct Workload {
    /// What the file's paths are relative to, `chip` among them.
    pub folder: PathBuf,
    pub chip: Option<(String, Place)>,
    pub set: Vec<Setting>,
    pub ptx: Vec<Source>,
    /// In file order.
    pub buffers: Vec<Buffer>,
    /// Each launch as written, once however often it repeats.
    pub launches: Vec<Launch>,
    /// What the host submits, in order, with every `repeat` expanded. Never empty.
    pub submissions: Vec<Submission>,
}

impl Workload {
    pub fn read(path: &Path) -> Result<Self, InputError> {
        Self::parse(&Source::read(path)?, Source::read)
    }

    /// As [`Self::read`], where `open` supplies each PTX file.
    pub fn parse(
        source: &Source,
        open: impl Fn(&Path) -> Result<Source, InputError>,
    ) -> Result<Self, InputError> {
        let root = Item::parse(source)?;
        let table = root.table()?;
        KEYS.check(table.items)?;
        let folder = source.path().parent().unwrap_or(Path::new(""));
        let entries = |key| table.optional(key, |item| Ok(item.table()?.items));

        let chip = table.optional("chip", |item| Ok((item.text()?.into(), item.place.clone())))?;
        let set = entries("set")?.unwrap_or_default().iter().cloned().map(Setting::from).collect();
        let ptx = table
            .optional("ptx", |item| read_ptx(item, |name| open(&folder.join(name))))?
            .unwrap_or_default();
        let buffers = entries("buffers")?.unwrap_or_default();
        let names = buffers.iter().enumerate().map(|(index, item)| (&*item.key, index)).collect();
        let (launches, submissions) = commands::read(table.required("commands")?, &names)?;
        if ptx.is_empty()
            && let Some(launch) = launches.iter().find(|launch| launch.duration.is_none())
        {
            let error = launch.place.error(format!("there is no PTX for `{}`", launch.kernel));
            return Err(error.help("list its file in `ptx`, or give the launch a `duration`"));
        }
        // Last, so that no mistake elsewhere waits for gigabytes to be read.
        let buffers = buffer::read_all(buffers, folder)?;
        Ok(Self { folder: folder.into(), chip, set, ptx, buffers, launches, submissions })
    }
}

fn read_ptx(
    item: &Item,
    open: impl Fn(&str) -> Result<Source, InputError>,
) -> Result<Vec<Source>, InputError> {
    let files = item.list()?;
    if files.len() > MAX_PTX_FILES {
        return Err(item.must_be(format!("a list of at most {MAX_PTX_FILES} files")));
    }
    let read = |file: &Item| open(file.text()?).map_err(|error| error.at(&file.place));
    files.iter().map(read).collect()
}
