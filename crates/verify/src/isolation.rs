//! The proof that nothing crosses between MIG instances.

use warpwright_formal::first_crossing;
use warpwright_hdl::Design;
use warpwright_rtl::Config;
use warpwright_rtl::chip::partitioned::Chip;

pub const NAME: &str = "nothing_crosses_between_mig_instances";
pub const SOURCE: &str = concat!(file!(), ":", line!());
/// With three, one instance has a neighbour on each side.
pub const INSTANCES: usize = 3;

/// The MIG instance that the signal at `path` is in, if each instance has this many `sms`.
fn instance_of(path: &str, sms: usize) -> Option<usize> {
    let (top, _) = path.split_once('.')?;
    let number = |unit: &str| top.strip_prefix(unit)?.parse::<usize>().ok();
    number("front_end").or(number("sm").map(|sm| sm / sms))
}

/// A signal of one instance that another depends on, in a chip whose instances each have `config`.
pub fn crossing(config: Config) -> Option<String> {
    let built = Design::build("chip", Chip(vec![config; INSTANCES]));
    first_crossing(&built.expect("one such instance has been built").0, |it| {
        instance_of(it, config.sms)
    })
}

#[cfg(test)]
mod tests {
    use warpwright_chip::hardware;

    use super::*;
    use crate::proof_size::Size;

    #[test]
    fn instances_are_apart_and_an_sm_is_not_apart_from_its_own_front_end() {
        let chip = warpwright_chip::Chip::load("h100", "".as_ref(), []).unwrap();
        let config = Size::for_proof("chip", hardware::config(&chip).unwrap()).config;
        assert_eq!(crossing(config), None);
        let (design, _) = Design::build("chip", Chip(vec![config; INSTANCES])).unwrap();
        assert!(first_crossing(&design, |it| instance_of(it, config.sms + 1)).is_some());
    }
}
