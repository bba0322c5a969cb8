//! How a chip file spells each type of value.

use warpwright_rtl::Placement;

use super::{PLACEMENTS, Reconvergence};
use crate::time::Time;

pub trait Spelling {
    fn spelling(self) -> String;
}

impl Spelling for u32 {
    fn spelling(self) -> String {
        self.to_string()
    }
}

impl Spelling for bool {
    fn spelling(self) -> String {
        self.to_string()
    }
}

impl Spelling for Time {
    fn spelling(self) -> String {
        format!("\"{}ns\"", self.cycles(1000))
    }
}

impl Spelling for Placement {
    fn spelling(self) -> String {
        let (name, _) = PLACEMENTS.iter().find(|known| known.1 == self).expect("it has a name");
        format!("\"{name}\"")
    }
}

impl Spelling for Reconvergence {
    fn spelling(self) -> String {
        let Self::Stack = self;
        "\"stack\"".into()
    }
}
