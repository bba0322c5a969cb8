//! How several programs share a GPU: the value of `--share`.

use std::str::FromStr;

use warpwright_driver::Process;
use warpwright_io::InputError;

/// A list has one item for each program, or one for all.
#[derive(Clone)]
pub enum Share {
    Slices,
    /// Each client's percentage of the SMs.
    Mps(Vec<u32>),
    Mig(Vec<String>),
}

impl FromStr for Share {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let refusal =
            || "expected `slices`, `mps`, `mps=PERCENT,...` or `mig=PROFILE,...`".to_owned();
        match text.split_once('=') {
            None if text == "slices" => Ok(Self::Slices),
            None if text == "mps" => Ok(Self::Mps(vec![100])),
            Some(("mps", list)) => list
                .split(',')
                .map(|it| it.trim().parse().map_err(|_| refusal()))
                .collect::<Result<_, _>>()
                .map(Self::Mps),
            Some(("mig", list)) => {
                Ok(Self::Mig(list.split(',').map(|it| it.trim().into()).collect()))
            }
            _ => Err(refusal()),
        }
    }
}

impl Share {
    /// Gives program number `index` of `count` its share.
    pub fn apply(
        &self,
        process: Process,
        index: usize,
        count: usize,
    ) -> Result<Process, InputError> {
        let place = |items: usize| match items {
            1 => Ok(0),
            _ if items == count => Ok(index),
            _ => Err(InputError::new(format!(
                "--share has {items} values, and there are {count} programs"
            ))
            .help("give one for each, or one for all")),
        };
        Ok(match self {
            Self::Slices => process,
            Self::Mps(percentages) => process.mps(percentages[place(percentages.len())?]),
            Self::Mig(profiles) => process.mig(&profiles[place(profiles.len())?]),
        })
    }
}
