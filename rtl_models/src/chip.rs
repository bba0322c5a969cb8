//! The chip: a front end and its SMs.
//!
//! Each SM is behind a link of [`Config::link_latency`] cycles each way, and SMs have no link to
//! each other. So they can be simulated apart for that long.

use warpwright_hdl::*;

use crate::Config;
use crate::front_end::{FrontEnd, HostPorts};
use crate::sm::{Sm, SmPorts};
use crate::spec::nth;

/// The whole chip.
#[derive(PartialEq)]
pub struct Chip(pub Config);

ports! {
    /// What models drive and read in a [`Chip`].
    pub struct ChipPorts {
        /// The host's side.
        pub host: HostPorts,
        /// Each SM's side.
        pub sms: Vec<SmPorts>,
    }
}

impl Module for Chip {
    type Ports = ChipPorts;

    fn build(&self, m: &Scope) -> ChipPorts {
        let config = &self.0;
        let front_end = m.instance("front_end", FrontEnd(*config));
        let sm = |i| m.remote_instance(format!("sm{i}"), Sm(*config), config.link_latency);
        let sms: Vec<_> = (0..config.sms).map(sm).collect();

        when(front_end.block.valid, || {
            for (i, sm) in sms.iter().enumerate() {
                when(front_end.sm.eq(i), || sm.block.send(front_end.block));
            }
        });
        front_end.ended.iter().zip(&sms).for_each(|(input, sm)| input.drive(sm.ended));

        let watched = m.any_index("watched", config.sms);
        let sent = front_end
            .block
            .map(|_, field| mux(front_end.block.valid & front_end.sm.eq(watched), field, 0));
        let due = (0..config.link_latency).fold(concat(sent.leaves()), |sent, _| past(sent));
        let arriving = |sm: &SmPorts| concat(sm.block.leaves().iter().map(|field| field.peek()));
        m.assert("a_block_reaches_its_sm_and_no_other")
            .only_in_proofs()
            .holds(nth(watched, sms.iter().map(arriving)).eq(due));
        m.assert("each_end_reaches_the_front_end").holds(all(front_end
            .ended
            .iter()
            .zip(&sms)
            .map(|(heard, sm)| heard.eq(sm.ended))));
        m.cover("a_block_ends", any(sms.iter().map(|sm| sm.ended.any())));

        ChipPorts { host: front_end.host, sms }
    }
}
