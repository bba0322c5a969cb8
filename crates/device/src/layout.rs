//! The hardware of a device, which its chip file and its division into MIG instances decide.

use warpwright_chip::{Chip, hardware, properties};
use warpwright_hdl::Design;
use warpwright_io::InputError;
use warpwright_rtl::Config;
use warpwright_rtl::chip::{ChipPorts, partitioned};

pub struct Layout<'a> {
    pub chip: &'a Chip,
    /// The undivided chip's hardware.
    pub config: Config,
    /// The part of the chip that each instance sees. An undivided chip is its only instance.
    pub instances: Vec<&'a Chip>,
}

impl Layout<'_> {
    pub fn build(&self) -> Result<(Design, ChipPorts), InputError> {
        let configs = self.instances.iter().map(|chip| hardware::for_instance(self.config, chip));
        let chip = partitioned::Chip(configs.collect());
        let (design, ports) = Design::build("chip", chip).map_err(hardware::unbuildable)?;
        properties::require_units(self.chip, &design)?;
        Ok((properties::bind(self.chip, design, properties::Assumptions::Checked)?, ports))
    }
}
