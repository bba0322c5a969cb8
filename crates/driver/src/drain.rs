//! Frees a hardware context for a waiting time-slice group (TSG) when every holder stays busy.
//!
//! The driver holds back the holders' new commands until one of them has drained. A holder's kernel
//! may spin until a later command runs, so each hold ends, and a pause of the same length follows.
//! Each hold is twice as long as the last, so that long kernels drain too.

use std::cmp::Reverse;

use crate::Driver;
use crate::binding::Context;

/// The length of the first hold, in time slices.
const FIRST_HOLD: u64 = 16;

/// The first cycle from `now` on that is in no hold. The first hold is `length` cycles from `start`.
fn end_of_hold(start: u64, length: u64, now: u64) -> u64 {
    let Some(waited) = now.checked_sub(start) else { return now };
    let hold = length.saturating_mul(1 << (waited / length / 2 + 1).ilog2());
    // The earlier holds and pauses add up to twice this hold, less twice the first.
    now.max(start.saturating_add(hold.saturating_mul(3) - 2 * length))
}

impl Driver {
    /// The first cycle from `now` on in which `context` may take a command.
    pub(crate) fn opens_at(&self, context: &Context, now: u64) -> u64 {
        let now = now.max(context.since);
        let may_be_held = self.bindings.is_multiplexed && !context.is_idle();
        let Some(holder) = context.tsg.filter(|_| may_be_held) else { return now };
        let waiters = self.submitters().filter_map(|submitter| {
            let (command, ready_at) = self.next_command(submitter)?;
            let (id, tsg) = (command.submission.tsg, &self.bindings.tsgs[command.submission.tsg]);
            let waits = self.bindings.context_of(id).is_none()
                && !tsg.is_lost
                && ready_at <= now
                && self.bindings.candidates(id).any(|it| it.id == context.id);
            waits.then(|| (Reverse(tsg.entry.priority), ready_at.max(tsg.unbound_at)))
        });
        let Some((Reverse(priority), since)) = waiters.min() else { return now };

        let (chip, own) = (self.device.chip(), self.bindings.tsgs[holder].entry.priority);
        let slice = chip.time_slice.cycles(chip.clock_mhz).clamp(1, u32::MAX.into());
        match priority.cmp(&own) {
            std::cmp::Ordering::Less => now,
            std::cmp::Ordering::Equal => {
                end_of_hold(since.max(context.since) + slice, FIRST_HOLD * slice, now)
            }
            std::cmp::Ordering::Greater => end_of_hold(since, FIRST_HOLD * slice, now),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::end_of_hold;

    #[test]
    fn holds_double_and_each_is_followed_by_a_pause_as_long() {
        let ends = [99, 100, 109, 110, 119, 120, 139, 140, 159, 160, 200];
        let expected = [99, 110, 110, 110, 119, 140, 140, 140, 159, 200, 200];
        assert_eq!(ends.map(|now| end_of_hold(100, 10, now)), expected);
    }
}
