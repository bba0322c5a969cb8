//! The child scheduler's contract, for one grid and for one stream slot.

use warpwright_hdl::*;

use super::{ChildScheduler, ChildSchedulerPorts, GridEvent, RuntimePorts, Slots, Step};
use crate::common::spec::{earlier, equals, exact_sum, same};
use crate::messages::{KERNEL_TAG, StreamEvent};

/// The launch that the unit is counting or linking.
pub(super) struct Launch {
    pub child: Reg,
    pub is_tail: Reg,
    pub has_predecessor: Reg,
    pub predecessor: Reg,
}

pub(super) fn state(
    m: &Scope,
    params: &ChildScheduler,
    ports: &ChildSchedulerPorts,
    slots: &Slots,
    launch: &Launch,
) {
    let RuntimePorts { step, address, ready, completed, admitted, .. } = ports.runtime;
    m.only_when(step.ne(Step::Idle), address);
    for GridEvent { valid, grid } in [ready, completed] {
        m.only_when(valid, grid);
    }
    for StreamEvent { valid, stream } in
        [admitted, ports.admit, ports.kernel_finished, ports.parent_finished]
    {
        m.only_when(valid, stream);
    }
    m.only_when(ports.admit.valid, ports.admit_priority);
    m.only_when(ports.admit.valid, ports.admit_kernel);
    let grid = m.any_index("grid", 1 << KERNEL_TAG.width());
    rules_for_parents(m, params, ports, slots);
    steps(m, ports, launch);
    watch_a_slot(m, params, ports, slots);
    watch_a_grid(m, ports, launch, grid);
}

fn names(event: GridEvent, grid: Bits) -> Bit {
    event.valid & event.grid.eq(grid)
}

/// How the models' grids belong to the host's streams. The descriptors of all grids but `watched`
/// are taken to be right, as that one's is proved to be.
fn rules_for_parents(
    m: &Scope,
    params: &ChildScheduler,
    ports: &ChildSchedulerPorts,
    slots: &Slots,
) {
    let RuntimePorts { request, step, descriptor, has_head, .. } = ports.runtime;
    let (live, finished) = (m.reg("live_parents", params.streams), ports.parent_finished);
    when(finished.valid, || live.set_bit(finished.stream, false));
    let waiting = live.latest() & !slots.tracked.slice(0, params.streams);
    when(ports.parent.valid, || live.set_bit(ports.parent.stream, true));
    m.model_require("only_a_parents_family_launches")
        .given(request.valid | has_head)
        .holds(live.any());
    let is_a_childs = past(request.valid | slots.have_ended.slice(0, params.streams).none());
    let is_last = (step.eq(Step::End) | step.eq(Step::ChildEnd)) & descriptor.waits.eq(1);
    m.model_require("a_descriptor_says_who_launched_its_grid").holds(
        step.eq(Step::End).implies(descriptor.is_child.eq(is_a_childs))
            & (is_last & !descriptor.is_child).implies(waiting.bit_at(descriptor.stream)),
    );
}

/// What each step does, whichever grid it is for.
fn steps(m: &Scope, ports: &ChildSchedulerPorts, launch: &Launch) {
    let RuntimePorts { request, step, address, descriptor, updated, ready, completed, .. } =
        ports.runtime;
    let was = |wanted: Step| past(step.eq(wanted));
    let (asked, read) = (earlier(request), earlier(descriptor));
    m.model_require("a_request_waits_for_the_last").given(request.valid).holds(step.eq(Step::Idle));
    m.assert("takes_a_request_at_once").holds(
        step.le(Step::ChildEnd)
            & step.eq(Step::Count).eq(asked.valid & !asked.is_end)
            & (asked.valid & asked.is_end).implies(step.eq(Step::End))
            & step.eq(Step::End).implies(was(Step::Idle))
            & asked.valid.implies(
                address.eq(asked.grid)
                    & launch.child.eq(asked.child)
                    & launch.is_tail.eq(asked.is_tail)
                    & launch.has_predecessor.eq(asked.has_predecessor)
                    & launch.predecessor.eq(asked.predecessor),
            ),
    );

    // A new child is ready, or some descriptor says when it will be.
    let (child, follows) = (past(*launch.child), past(*launch.has_predecessor));
    let is_linked = updated.has_successor & updated.successor.eq(child);
    let is_counted = mux(
        follows,
        !ready.valid & address.eq(past(*launch.predecessor)) & launch.child.eq(child),
        mux(
            past(*launch.is_tail),
            !ready.valid & updated.first_tail.eq(child),
            names(ready, child),
        ),
    );
    m.assert("no_launch_is_lost").holds(
        was(Step::Count).implies(is_counted)
            & step.eq(Step::Link).eq(was(Step::Count) & follows)
            & was(Step::Link).implies(is_linked & !ready.valid),
    );

    let was_end = was(Step::End) | was(Step::ChildEnd);
    m.assert("only_an_end_completes_a_grid")
        .holds(completed.valid.implies(was_end) & was(Step::Idle).implies(!ready.valid));
    let finished = ports.parent_finished;
    m.assert("a_complete_grid_tells_its_parent_or_its_stream").holds(
        step.eq(Step::ChildEnd).eq(completed.valid & read.is_child)
            & finished.valid.eq(completed.valid & !read.is_child)
            & completed.valid.implies(
                completed.grid.eq(past(address))
                    & mux(read.is_child, address.eq(read.parent), finished.stream.eq(read.stream)),
            ),
    );
}

/// Follows one stream slot from a kernel's admission until the unit has taken its end.
fn watch_a_slot(m: &Scope, params: &ChildScheduler, ports: &ChildSchedulerPorts, slots: &Slots) {
    let &ChildSchedulerPorts { parent, admit, ended, room, kernel_finished, .. } = ports;
    let RuntimePorts { request, step, address, has_head, priority, kernel, admitted, .. } =
        ports.runtime;
    let all_slots = params.streams + params.child_slots;
    m.require("one_kernel_is_admitted_at_a_time").given(parent.valid).holds(
        !room
            & parent.stream.le(params.streams - 1)
            & !slots.tracked.bit_at(parent.stream.resize(ended.stream.shape())),
    );
    let is_running = (slots.tracked & !slots.have_ended).bit_at(ended.stream);
    let is_plain = ended.stream.le(params.streams - 1)
        & !slots.tracked.bit_at(ended.stream)
        & !(parent.valid & equals(*parent.stream, *ended.stream));
    m.require("only_a_running_kernel_ends").given(ended.valid).holds(is_running | is_plain);

    let slot = m.any_index("slot", all_slots);
    let [is_held, has_ended] = ["is_held", "has_ended"].map(|name| m.flag(name, false));
    let tag = m.reg("slots_tag", KERNEL_TAG);
    let (gets_a_child, ends) =
        (admit.valid & admit.stream.eq(slot), ended.valid & ended.stream.eq(slot));
    let is_free_to_take = step.eq(Step::Idle) & !request.valid;
    let is_taken = is_free_to_take & has_ended & slots.have_ended.lowest_index().eq(slot);
    when(gets_a_child | parent.valid & equals(*parent.stream, slot), || {
        is_held.next(true);
        tag.next(mux(gets_a_child, kernel.tag, ports.parent_tag));
    });
    when(ends & is_held, || has_ended.next(true));
    when(is_taken, || {
        is_held.next(false);
        has_ended.next(false);
    });
    m.lemma("knows_each_slots_grid").holds(
        slots.tracked.bit_at(slot).eq(is_held)
            & slots.have_ended.bit_at(slot).eq(has_ended)
            & has_ended.implies(is_held)
            & slots.tags.read(slot).eq(tag),
    );

    m.assert("no_launch_is_lost_when_the_queue_is_full").holds(
        admit.valid.implies(has_head & room & admit.stream.ge(params.streams))
            & admit.valid.implies(admit.stream.le(all_slots - 1))
            & gets_a_child.implies(!is_held)
            & admit
                .valid
                .implies(same(ports.admit_kernel, kernel) & ports.admit_priority.eq(priority))
            & same(admitted, earlier(admit)),
    );
    m.assert("a_ready_child_takes_the_lowest_free_slot_at_once")
        .given(has_head & room & !is_held & slot.ge(params.streams))
        .holds(admit.valid & admit.stream.le(slot));
    m.assert("only_a_plain_kernel_finishes_with_its_blocks").holds(
        kernel_finished.valid.implies(ended.valid & equals(kernel_finished.stream, *ended.stream))
            & ends.implies(kernel_finished.valid.ne(is_held)),
    );
    m.assert("an_end_is_taken_once").holds(
        past(is_taken).implies(step.eq(Step::End) & address.eq(past(*tag)))
            & past(is_free_to_take).implies(step.eq(Step::End).eq(past(slots.have_ended.any()))),
    );
    m.assert("says_when_it_is_busy")
        .holds(ports.is_busy.eq(has_head | step.ne(Step::Idle) | slots.have_ended.any()));
    m.cover("a_ready_child_waits_for_a_slot", has_head & room & !admit.valid);
}

/// Counts one grid's children from the ports, and plays memory for its descriptor.
fn watch_a_grid(m: &Scope, ports: &ChildSchedulerPorts, launch: &Launch, grid: Bits) {
    let RuntimePorts { request, step, address, descriptor, updated, ready, completed, .. } =
        ports.runtime;
    let most = (1 << KERNEL_TAG.width()) - 2;
    let [is_running, has_successor] = ["is_running", "has_successor"].map(|it| m.flag(it, false));
    let [children, tails, first_tail, successor] =
        ["children", "tails", "first_tail", "successor"].map(|name| m.reg(name, KERNEL_TAG));
    let is_live = is_running | children.any() | tails.any();
    let tails_may_run = !is_running & children.none();
    let is_read = step.ne(Step::Idle) & address.eq(grid);
    let [counts, links, ends, child_ends] =
        [Step::Count, Step::Link, Step::End, Step::ChildEnd].map(|it| is_read & step.eq(it));
    let is_new_child = request.valid & !request.is_end & request.child.eq(grid);
    let is_born = is_new_child | ports.parent.valid & ports.parent_tag.eq(grid);

    let stored = m.reg("stored", descriptor.map(|_, it| it.shape()));
    let in_memory = updated.zip(stored).map(|_, (new, old)| mux(past(is_read), new, old));
    stored.next(in_memory);
    when(is_born, || {
        is_running.next(true);
        has_successor.next(false);
        stored.waits.next(1);
        stored.tails.next(0);
        stored.has_successor.next(false);
        stored.is_child.next(is_new_child);
        stored.parent.next(request.grid);
        stored.stream.next(ports.parent.stream);
    });
    when(counts & !launch.is_tail, || children.next(children + 1));
    when(counts & launch.is_tail, || {
        tails.next(tails + 1);
        when(tails.none(), || first_tail.next(launch.child));
    });
    when(links, || {
        has_successor.next(true);
        successor.next(launch.child);
    });
    when(ends, || is_running.next(false));
    when(child_ends & children.any(), || children.next(children - 1))
        .else_when(child_ends, || tails.next(tails - 1));

    m.model_require("memory_keeps_a_descriptor").given(is_read).holds(same(descriptor, in_memory));
    m.model_require("a_tag_names_one_grid").given(is_born).holds(!is_live);
    m.model_require("only_a_running_grid_launches_or_ends").given(counts | ends).holds(is_running);
    m.model_require("a_launch_follows_the_last_in_its_stream").holds(
        links.implies(is_live & !has_successor)
            & (counts & launch.is_tail).implies(launch.has_predecessor.eq(tails.any()))
            & counts.implies(exact_sum([*children, *tails]).lt(most)),
    );
    m.model_require("only_a_child_that_may_run_completes")
        .given(child_ends)
        .holds(children.any() | tails.any() & tails_may_run);

    m.lemma("counts_each_grids_children").given(is_live).holds(
        in_memory.waits.eq(mux(tails_may_run, tails, children + is_running.resize(KERNEL_TAG)))
            & in_memory.tails.eq(mux(tails_may_run, 0, tails))
            & exact_sum([*children, *tails]).le(most)
            & in_memory.tails.any().implies(in_memory.first_tail.eq(first_tail))
            & in_memory.has_successor.eq(has_successor)
            & has_successor.implies(in_memory.successor.eq(successor)),
    );
    let is_completed = names(completed, grid);
    m.assert("a_parent_never_completes_before_its_children").given(is_completed).holds(!is_live);
    m.assert("a_grid_completes_with_the_last_of_its_work")
        .given(past(is_live) & !is_live)
        .holds(is_completed);
    m.assert("a_descriptor_keeps_its_origin").given(past(is_read)).holds(
        updated.is_child.eq(past(*descriptor.is_child))
            & updated.parent.eq(past(*descriptor.parent))
            & updated.stream.eq(past(*descriptor.stream)),
    );
    let tails_begin = tails.any() & tails_may_run & !past(tails_may_run);
    when(past(ends | child_ends), || {
        m.assert("a_tail_launch_waits_for_its_parent_and_the_other_children")
            .given(is_live)
            .holds(ready.valid.eq(tails_begin) & ready.valid.implies(ready.grid.eq(first_tail)));
        m.assert("a_device_stream_runs_its_grids_one_by_one")
            .given(!is_live)
            .holds(ready.valid.eq(has_successor) & ready.valid.implies(ready.grid.eq(successor)));
    });
    // These are about any grid, because a simulation seldom meets the one that is watched.
    let [any_ends, any_child_ends] = [Step::End, Step::ChildEnd].map(|it| past(step.eq(it)));
    m.cover("a_parent_outlives_its_blocks", completed.valid & any_child_ends);
    m.cover("a_tail_launch_begins", (any_ends | any_child_ends) & ready.valid & !completed.valid);
}
