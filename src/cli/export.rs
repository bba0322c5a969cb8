//! `warpwright export`

use std::process::ExitCode;

use crate::source::InputError;

#[derive(clap::Args)]
pub struct Export {}

impl Export {
    pub fn run(&self) -> Result<ExitCode, InputError> {
        Err(InputError::new("`export` is not built yet"))
    }
}
