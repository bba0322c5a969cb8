//! The reset of the whole GPU, with which a driver recovers hardware contexts from failed processes.

use warpwright_hdl::sim::NEVER;

use crate::Device;
use crate::sm::Images;

impl Device {
    /// Whether no engine has a job.
    pub fn engines_are_idle(&self) -> bool {
        self.engines.next_event() == NEVER
    }

    /// Resets the netlist between two windows, and drops every command and warp. Memory, code and
    /// L2 are kept. The driver must then bind its hardware contexts again.
    pub fn reset(&mut self) {
        let now = self.now;
        self.stop_sms_and_front_ends(now);
        let is_pinned: Vec<_> =
            self.front_ends.iter().map(|it| it.is_pinned(&self.simulator.domains()[0])).collect();
        self.simulator.reset(now);
        self.env.grids.clear();
        (self.env.images, self.networks_due) = (Images::default(), NEVER);
        for sm in &mut self.sms {
            sm.reset(&self.env, &self.instances[sm.instance], now);
        }
        for (instance, is_pinned) in is_pinned.into_iter().enumerate() {
            self.front_ends[instance].reset(&self.env, &mut self.simulator);
            if is_pinned {
                self.pin_blocks(instance);
            }
        }
    }
}
