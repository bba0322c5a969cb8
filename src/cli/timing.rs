//! The options that leave launches untimed.

use crate::run::Selection;

#[derive(clap::Args)]
pub struct TimingArgs {
    /// Compute the results, and time no launch
    #[arg(long, conflicts_with = "timed")]
    functional: bool,
    /// Time only these launches, counted from 1; the others run functionally
    #[arg(long, value_name = "FIRST..LAST|NAME")]
    timed: Vec<Selection>,
}

impl TimingArgs {
    /// The launches to time, if not all.
    pub fn selections(&self) -> Option<Vec<Selection>> {
        (self.functional || !self.timed.is_empty()).then(|| self.timed.clone())
    }
}
