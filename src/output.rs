//! Files that commands write.

use std::fs::{self, File};
use std::io::{self, BufWriter, Write};
use std::path::{Path, PathBuf};

use crate::source::InputError;

/// A file being written. It is removed if it is dropped unfinished, as after an error.
pub struct Output {
    path: PathBuf,
    finished: bool,
}

impl Output {
    /// Creates the file, and its folder.
    pub fn create(path: &Path) -> Result<(Output, BufWriter<File>), InputError> {
        path.parent().into_iter().try_for_each(Self::create_folder)?;
        let file = File::create(path).map_err(|cause| cannot_write(path, cause))?;
        Ok((Output { path: path.into(), finished: false }, BufWriter::with_capacity(1 << 16, file)))
    }

    /// Checks before a run that the file which an `option` names can be written after it. It
    /// changes no file, and refuses a slip that names one of another kind.
    pub fn foresee(option: &str, extension: &str, path: &Path) -> Result<(), InputError> {
        if path.extension().is_none_or(|it| it != extension) && path.is_file() {
            let error = InputError::new(format!("{option} would write over {}", path.display()));
            return Err(error.help(format!("give it a name that ends in .{extension}")));
        }
        path.parent().into_iter().try_for_each(Self::create_folder)?;
        let probe = match path.symlink_metadata() {
            Err(_) => File::create_new(path).and_then(|_| fs::remove_file(path)),
            Ok(_) if path.is_file() || path.is_dir() => {
                File::options().append(true).open(path).map(drop)
            }
            // To open a pipe would wake its reader.
            Ok(_) => Ok(()),
        };
        probe.map_err(|cause| cannot_write(path, cause))
    }

    /// Writes a whole file.
    pub fn write(
        path: &Path,
        fill: impl FnOnce(&mut BufWriter<File>) -> io::Result<()>,
    ) -> Result<(), InputError> {
        let (output, mut file) = Output::create(path)?;
        output.finish(fill(&mut file).and_then(|()| file.flush()))
    }

    pub fn create_folder(path: &Path) -> Result<(), InputError> {
        let refuse =
            |cause| InputError::new(format!("cannot make the folder {}: {cause}", path.display()));
        fs::create_dir_all(path).map_err(refuse)
    }

    /// Names the file in the error of a write to it.
    pub fn check<T>(&self, written: io::Result<T>) -> Result<T, InputError> {
        written.map_err(|cause| cannot_write(&self.path, cause))
    }

    /// Keeps the file, if its last write and flush went well.
    pub fn finish<T>(mut self, flushed: io::Result<T>) -> Result<T, InputError> {
        self.finished = flushed.is_ok();
        self.check(flushed)
    }
}

impl Drop for Output {
    fn drop(&mut self) {
        // A device or a pipe is not ours to remove.
        if !self.finished && self.path.is_file() {
            _ = fs::remove_file(&self.path);
        }
    }
}

fn cannot_write(path: &Path, cause: io::Error) -> InputError {
    InputError::new(format!("cannot write {}: {cause}", path.display()))
}
