//! `warpwright fuzz`

use std::process::ExitCode;

use crate::source::InputError;

#[derive(clap::Args)]
pub struct Fuzz {}

impl Fuzz {
    pub fn run(&self) -> Result<ExitCode, InputError> {
        Err(InputError::new("`fuzz` is not built yet"))
    }
}
