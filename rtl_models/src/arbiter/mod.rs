//! The warp arbiter: which ready warp issues.
//!
//! - It grants exactly one requester whenever there is one, in the same cycle. So switching warps
//!   costs no cycle.
//! - In a partition it is clocked only in cycles with a request or a launch.
//! - It has no state to save. A save resets it, and a restore launches the warps again, oldest first.
//!
//! A [`Policy`] makes the choice. This module gives every policy the same ports and contract.

mod gto;
mod lrr;

pub use gto::Gto;
pub use lrr::Lrr;
use warpwright_hdl::*;

use crate::Config;

/// Bits for each warp in [`Warps::block_slot`].
pub const BLOCK_SLOT_BITS: usize = 5;

/// A way of choosing among warps.
pub trait Policy: Send + Sync {
    /// Its name in reports. Policies with equal names are taken to be the same hardware.
    fn name(&self) -> &str;

    /// Builds the policy, and returns its one-hot grant.
    fn build(&self, m: &Scope, warps: &Warps) -> Bits;
}

impl PartialEq for dyn Policy {
    fn eq(&self, other: &Self) -> bool {
        self.name() == other.name()
    }
}

/// The policies that come with Warpwright.
pub const BUILT_IN: &[&dyn Policy] = &[&Gto, &Lrr];

/// A partition's arbiter, with the policy in [`Config::arbiter`].
#[derive(PartialEq)]
pub struct Arbiter(pub Config);

ports! {
    /// What a policy sees. Vectors have a bit for each warp slot.
    pub struct Warps {
        /// Warps that can issue now.
        pub request: In,
        /// One-hot or zero: this slot gets a new warp, which requests from the next cycle on.
        pub launch: In,
        /// Slots that hold a warp.
        pub resident: In,
        /// Warps that wait on global memory.
        pub long_stall: In,
        /// Warps that wait at a barrier.
        pub at_barrier: In,
        /// Each warp's block slot, [`BLOCK_SLOT_BITS`] a warp.
        pub block_slot: In,
        /// The grant is taken this cycle.
        pub accept: In,
    }
}

ports! {
    /// The ports of [`Arbiter`].
    pub struct ArbiterPorts {
        /// The inputs.
        pub warps: Warps,
        /// One requester if there is any, else zero.
        pub grant: Bits,
    }
}

impl Module for Arbiter {
    type Ports = ArbiterPorts;

    fn build(&self, m: &Scope) -> ArbiterPorts {
        let n = self.0.warps;
        let warps = Warps {
            request: m.input("request", n),
            launch: m.input("launch", n),
            resident: m.input("resident", n),
            long_stall: m.input("long_stall", n),
            at_barrier: m.input("at_barrier", n),
            block_slot: m.input("block_slot", BLOCK_SLOT_BITS * n),
            accept: m.input("accept", 1),
        };
        let grant = m.output("grant", self.0.arbiter.build(m, &warps));

        let Warps { request, launch, .. } = warps;
        m.require("one_launch_at_a_time").holds(launch.is_onehot0());
        m.require("a_new_warp_does_not_ask_yet").holds((launch & request).none());
        m.assert("grant_was_requested").holds(grant.within(request));
        m.assert("one_grant_if_any_request").given(request.any()).holds(grant.is_onehot());

        ArbiterPorts { warps, grant }
    }
}

/// An arbiter as a partition has it.
pub(crate) mod restartable {
    use warpwright_hdl::*;

    /// [`super::Arbiter`] with a second reset.
    #[derive(PartialEq)]
    pub struct Arbiter(pub crate::Config);

    ports! {
        pub struct Ports {
            pub plain: super::ArbiterPorts,
            pub restart: In,
        }
    }

    impl Module for Arbiter {
        type Ports = Ports;

        fn build(&self, m: &Scope) -> Ports {
            let (plain, restart) = (super::Arbiter(self.0).build(m), m.input("restart", 1));
            m.restart_when(restart);
            Ports { plain, restart }
        }
    }
}
