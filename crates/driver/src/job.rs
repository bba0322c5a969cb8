//! Copies and fixed-function jobs, timed for a chip.

use warpwright_chip::{Chip, Direction};
use warpwright_device::{Channel, Job, Origin, Route};
use warpwright_io::InputError;
use warpwright_io::time::Time;

pub struct CopySpec {
    pub direction: Direction,
    pub bytes: u64,
    /// What the copy moves, if it moves data.
    pub route: Option<Route>,
    /// The GPUs of the source and the destination, if they differ.
    pub peers: Option<[usize; 2]>,
    /// Overrides the time computed from the size.
    pub duration: Option<Time>,
    pub is_pinned: bool,
}

/// A copy by an engine of the instance that has this number and sees `chip`, on GPU number `gpu`.
pub fn copy(spec: CopySpec, chip: &Chip, [instance, gpu]: [usize; 2]) -> Job {
    let CopySpec { direction, bytes, route, peers, duration, is_pinned } = spec;
    let is_fill = route.as_ref().is_some_and(|it| matches!(it.from, Origin::Pattern(_)));
    let (channel, channel_gb_per_s, dram_passes) = match (direction, peers) {
        (Direction::DeviceToDevice, Some([from, to])) => {
            (Channel::Peer { from, to }, chip.peer_link_gb_per_s, 1)
        }
        (Direction::DeviceToDevice, None) => {
            (Channel::Dram { instance }, chip.dram_gb_per_s, if is_fill { 1 } else { 2 })
        }
        _ => (Channel::Host { gpu, direction }, chip.host_link_gb_per_s, 1),
    };
    let gb_per_s =
        if is_pinned { channel_gb_per_s } else { channel_gb_per_s.min(chip.pageable_gb_per_s) };
    let is_peer = matches!(channel, Channel::Peer { .. });
    let latency = if is_peer { chip.peer_latency() } else { 0 };
    let at_that_rate = latency + chip.transfer_cycles(dram_passes * bytes, gb_per_s);
    Job {
        pool: chip.copy_pool(if is_peer { Direction::DeviceToHost } else { direction }),
        cycles: duration.map_or(at_that_rate, |time| time.cycles(chip.clock_mhz)),
        is_timed: duration.is_some(),
        bytes,
        route,
        channel: Some(channel),
        dram_passes,
        gb_per_s,
        channel_gb_per_s,
        is_blocking: !is_pinned,
    }
}

/// A job that occupies one engine of the kind `engine` for `duration`.
pub fn fixed_function(engine: &str, duration: Time, chip: &Chip) -> Result<Job, InputError> {
    let names = chip.engines.iter().map(|pool| &*pool.name);
    match names.clone().position(|name| name == engine) {
        Some(kind) => Ok(Job {
            pool: chip.pools().len() - chip.engines.len() + kind,
            cycles: duration.cycles(chip.clock_mhz),
            is_timed: true,
            ..Job::default()
        }),
        None if chip.engines.is_empty() => {
            let error = InputError::new(format!("{} has no fixed-function engines", chip.name));
            Err(error.help("the key `engines` of a chip, or of its MIG profile, gives some"))
        }
        None => Err(InputError::unknown("engine", engine, names)),
    }
}
