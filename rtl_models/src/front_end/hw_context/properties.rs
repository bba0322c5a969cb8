//! What a context's units do together.

use warpwright_hdl::*;

use super::{HostPorts, HwContextPorts};
use crate::Config;
use crate::common::spec::{earlier, equals, same};
use crate::front_end::hw_context::block_dispatcher::BlockDispatcherPorts;
use crate::front_end::hw_context::child_scheduler::ChildSchedulerPorts;
use crate::front_end::hw_context::cluster_placer::ClusterPlacerPorts;
use crate::front_end::hw_context::events::EventsPorts;
use crate::front_end::hw_context::grid_scheduler::GridSchedulerPorts;
use crate::front_end::hw_context::hw_queue::HwQueuePorts;
use crate::front_end::hw_context::queue_arbiter::QueueArbiterPorts;
use crate::front_end::hw_context::stream_map::StreamMapPorts;
use crate::isa::NO_JOIN;
use crate::messages::{BLOCK, COUNT, Command, Kernel, Kind, PRIORITY, StreamEvent, TIE_BITS};
use crate::replacement::Replaceable;

pub(super) struct Units<'a> {
    pub map: &'a StreamMapPorts,
    pub queues: &'a HwQueuePorts,
    pub events: &'a EventsPorts,
    pub arbiter: &'a QueueArbiterPorts,
    pub grids: &'a GridSchedulerPorts,
    pub dispatcher: &'a BlockDispatcherPorts,
    pub placer: Option<&'a ClusterPlacerPorts>,
    pub children: Option<&'a ChildSchedulerPorts>,
    /// The context's blocks that have not ended.
    pub blocks: Bits,
}

/// A bounded check from the ports is too short for two kernels to overlap, or for one to end and
/// free its stream. So these assertions show that commands and ends pass unchanged between the
/// units, whose own proofs cover the rest.
fn connections(
    m: &Scope,
    ports: &HwContextPorts,
    &Units { map, queues, events, arbiter, grids, dispatcher, placer, children, blocks }: &Units,
) {
    let (host, selected) = (&ports.host, queues.selected);
    let heads = queues.heads.iter().zip(&events.heads).zip(&arbiter.heads);
    let is_the_hosts = grids.priority.eq((selected.priority >> TIE_BITS).resize(PRIORITY))
        & same(grids.kernel, queues.selected_kernel)
        & equals(*grids.admit.stream, selected.stream)
        & grids.admit.valid.eq(queues.pop & selected.kind.eq(Kind::Kernel));
    let is_a_childs_or_the_hosts = |children: &ChildSchedulerPorts| {
        let is_the_childs = grids.priority.eq(children.admit_priority)
            & same(grids.kernel, children.admit_kernel)
            & same(grids.admit, children.admit);
        let is_parent = grids.admit.valid & !children.admit.valid & grids.kernel.is_parent;
        mux(children.admit.valid, is_the_childs, is_the_hosts)
            & children.parent.valid.eq(is_parent)
            & children.parent.stream.eq(selected.stream)
            & children.parent_tag.eq(queues.selected_kernel.tag)
    };
    m.assert("a_command_stays_whole").holds(
        same(queues.command, host.command)
            & same(queues.kernel, host.kernel)
            & all(heads.map(|((head, &needs), &route)| {
                same(head.dependencies(), needs) & same(head.route(), route)
            }))
            & children.map_or(is_the_hosts, is_a_childs_or_the_hosts)
            & events.blocks.eq(queues.selected_kernel.blocks)
            & same(dispatcher.kernel, grids.start_kernel)
            & same(dispatcher.start, grids.start)
            & host.taken.valid.implies(host.taken.queue.eq(past(queues.push_queue))),
    );
    let marker =
        StreamEvent { valid: queues.pop & selected.kind.eq(Kind::Marker), stream: selected.stream };
    let through = |children: &ChildSchedulerPorts| {
        same(children.ended, grids.finished)
            & same(events.finished[1], children.kernel_finished)
            & same(events.finished[3], children.parent_finished)
    };
    let directly = || same(events.finished[1], grids.finished);
    m.assert("an_end_reaches_whoever_waits_for_it").holds(
        all(dispatcher
            .ended
            .iter()
            .zip(&ports.ended)
            .map(|(received, &source)| received.eq(source)))
            & same(grids.done, dispatcher.done)
            & same(events.finished[0], marker)
            & children.map_or_else(directly, through)
            & same(events.finished[2], ports.job_finished)
            & ports.activity.block_ended.eq(past(dispatcher.done.valid)),
    );
    let full_pools =
        ports.full_pools | mux(ports.job.valid, Bits::ones(ports.full_pools.width()), 0);
    let narrows = |placer: &ClusterPlacerPorts| {
        let needs_empty_sms = m.flag("needs_empty_sms", false);
        let keeps_blocks = ports.activity.has_blocks & !(dispatcher.done.valid & blocks.eq(1));
        let must_wait = needs_empty_sms & !dispatcher.block.valid & keeps_blocks;
        when(dispatcher.block.valid, || needs_empty_sms.next(false));
        when(grids.start.valid, || {
            needs_empty_sms.next(grids.start_kernel.cooperative & grids.start_kernel.cluster.any())
        });
        placer.allowed.eq(mux(must_wait, 0, grids.allowed))
            & placer.has_room.eq(dispatcher.has_room)
            & placer.start.eq(grids.start.valid)
            & placer.size.eq(grids.start_kernel.cluster)
            & placer.is_paired.eq(grids.start_kernel.is_paired)
            & placer.placed.eq(dispatcher.block.valid)
            & placer.sm.eq(dispatcher.sm)
            & dispatcher.allowed.eq(placer.eligible)
            & grids.cluster_in_progress.eq(placer.cluster_in_progress)
    };
    let is_hosts_turn = queues.pop & selected.kind.eq(Kind::Kernel);
    let child_room = children.map(|it| it.room.eq(grids.room & !is_hosts_turn & !ports.is_dead));
    m.assert("each_scheduler_knows_what_it_may_do").holds(
        arbiter.full_pools.eq(full_pools)
            & arbiter.deps_met.eq(mux(ports.is_dead, 0, queues.occupied & events.deps_met))
            & map.full.eq(queues.full | host.closed_queues)
            & map.occupied.eq(queues.occupied | queues.full | host.closed_queues)
            & all(child_room)
            & grids.stalled.eq(dispatcher.stalled)
            & placer
                .map_or(dispatcher.allowed.eq(grids.allowed) & !grids.cluster_in_progress, narrows)
            & dispatcher.may_begin.eq(ports.may_begin)
            & dispatcher.may_continue.eq(ports.may_continue | grids.cluster_in_progress)
            & ports.activity.is_placing.eq(past(dispatcher.is_placing)),
    );
}

fn is_kernel(config: &Config, kernel: Kernel) -> Bit {
    let size = kernel.cluster.resize(kernel.blocks.shape());
    let divides = |by: usize| size.eq(by) & (kernel.blocks / by * by).eq(kernel.blocks);
    let is_whole_clusters = any((1..=config.cluster_blocks).map(divides));
    kernel.blocks.any()
        & kernel.threads.any()
        & kernel.entry.ne(NO_JOIN)
        & kernel.threads.le(config.threads)
        & kernel.shared.le(config.shared)
        & (!kernel.excluded_sms).any()
        & (kernel.cluster.none() | is_whole_clusters)
        & !(kernel.is_paired & kernel.cluster.bit(0))
        & kernel.cooperative.implies(kernel.blocks.le(config.sms * config.blocks))
        & kernel.is_parent.implies(config.has_child_scheduler)
}

pub(super) fn state(m: &Scope, config: &Config, ports: &HwContextPorts, units: &Units) {
    connections(m, ports, units);
    if let Some(children) = units.children {
        m.model_require("a_child_makes_sense")
            .given(children.admit.valid)
            .holds(is_kernel(config, children.admit_kernel));
    }
    let HwContextPorts { host, block, sm, ended, job, job_finished, .. } = ports;
    let &HostPorts { command, kernel, .. } = host;
    m.only_when(block.valid, *sm);
    m.model_require("a_command_makes_sense").given(host.valid).holds(
        command.kind.le(Kind::Job)
            & command.stream.le(config.streams - 1)
            & command.after.le(config.streams - 1)
            & command.pool.le(config.pools() - 1)
            & command.kind.eq(Kind::Kernel).implies(is_kernel(config, kernel.bits())),
    );
    m.assert("a_closed_queue_takes_no_command")
        .given(host.taken.valid)
        .holds(!past(host.closed_queues).bit_at(host.taken.queue));
    let (taken, last_stream) = (m.mem("taken_so_far", config.streams, COUNT), past(command.stream));
    when(host.taken.valid, || taken.write(last_stream, taken.read(last_stream) + 1));
    m.model_require("a_command_waits_only_for_earlier_ones")
        .given(host.valid)
        .holds(command.count.le(taken.latest(command.after)));
    m.model_require("a_streams_count_does_not_wrap")
        .given(host.valid)
        .holds((!taken.latest(command.stream)).any());
    let working = m.mem("working", config.streams, 1);
    when(job_finished.valid, || working.write(job_finished.stream, false));
    when(job.fire(), || working.write(job.data.stream, true));
    m.require("only_a_taken_job_finishes")
        .given(job_finished.valid)
        .holds(working.read(job_finished.stream));

    let out = m.mem("out", config.sms, config.blocks);
    let running = |index| out.read(index);
    m.require("only_running_blocks_end")
        .holds(all(ended.iter().enumerate().map(|(index, ended)| ended.within(running(index)))));
    for (index, &ended) in ended.iter().enumerate() {
        when(ended.any(), || out.write(index, running(index) & !ended));
    }
    when(block.valid, || out.write(*sm, out.latest(*sm).with_bit(block.slot, true)));
    m.assert("a_block_goes_to_a_free_slot")
        .given(block.valid)
        .holds((!out.read(*sm)).bit_at(block.slot));

    if let Some(placer) = units.placer {
        m.assert("a_cluster_that_has_begun_does_not_stall")
            .given(config.has_built_in(&[Replaceable::BlockDispatcher]))
            .given(placer.cluster_in_progress)
            .holds_next(!host.stalled & ports.activity.is_placing);
    }

    let is_idle = all((0..config.sms).map(|index| running(index).none()));
    let &HwContextPorts { activity, may_begin, may_continue, is_dead, .. } = ports;
    m.assert("places_a_block_only_when_the_runlist_allows").given(block.valid).holds(
        activity.is_placing
            & (past(may_begin)
                | block.index.any() & (past(may_continue) | past(activity.is_placing))),
    );
    m.assert("tells_the_runlist_of_its_blocks").holds(
        (!is_idle).implies(activity.has_blocks)
            & (activity.has_blocks | block.valid | host.head.valid).implies(activity.has_work)
            & activity.kernel_ended.eq(past(host.kernel_finished.valid))
            & activity.block_ended.implies(past(activity.has_blocks)),
    );
    m.assert("a_dead_context_starts_nothing").given(is_dead).holds_next(!host.dispatched.valid);
    watch_a_stream(m, config, ports, units);
    watch_a_lone_command(m, config, ports, is_idle);
}

/// Counts of a stream's accepted, dispatched and finished commands, each a cycle late.
struct Counts {
    stream: Bits,
    taken: Reg,
    dispatched: Reg,
    finished: Reg,
    is_taken: Bit,
    is_dispatched: Bit,
}

impl Counts {
    fn new(m: &Scope, name: &str, config: &Config, ports: &HwContextPorts, units: &Units) -> Self {
        let (host, job_finished) = (&ports.host, ports.job_finished.map(|_, it| *it));
        // Enough for every command that the stream can have in its queue, and a power of two.
        let places = (config.queue_depth + 2).next_power_of_two();
        let stream = m.any_index(name, config.streams);
        let [taken, dispatched, finished] =
            ["taken", "dispatched", "finished"].map(|what| m.reg(format!("{name}_{what}"), COUNT));
        let is_marker = m.reg(format!("{name}_markers"), places);
        let place = |count: Reg| count.resize(Shape::below(places));
        let is_its = |event: StreamEvent| event.valid & event.stream.eq(stream);
        let is_taken = host.taken.valid & past(host.command.stream).eq(stream);
        let is_dispatched = is_its(host.dispatched);
        when(is_taken, || {
            taken.next(taken + 1);
            is_marker.set_bit(place(taken), past(host.command.kind).eq(Kind::Marker));
        });
        when(is_dispatched, || dispatched.next(dispatched + 1));
        let passes = is_dispatched & is_marker.bit_at(place(dispatched));
        let kernel_ends = match units.children {
            Some(children) => is_its(children.kernel_finished) | is_its(children.parent_finished),
            None => is_its(host.kernel_finished),
        };
        when(passes | kernel_ends | is_its(job_finished), || {
            finished.next(finished + 1);
        });
        Self { stream, taken, dispatched, finished, is_taken, is_dispatched }
    }
}

/// Watches one of a stream's first two commands, and the stream that the command may wait for.
fn watch_a_stream(m: &Scope, config: &Config, ports: &HwContextPorts, units: &Units) {
    let host = &ports.host;
    let [own, other] = ["own", "other"].map(|name| Counts::new(m, name, config, ports, units));
    let number = m.any_index("number", 2).resize(own.taken.shape());
    let watched = m.reg("watched", Command::of(config));
    when(own.is_taken & own.taken.eq(number), || watched.next(earlier(host.command)));

    m.assert("takes_only_what_is_offered").given(host.taken.valid).holds(past(host.valid));
    m.assert("a_stream_runs_its_commands_one_by_one")
        .given(own.is_dispatched)
        .holds(own.dispatched.lt(own.taken) & own.dispatched.eq(own.finished));
    m.assert("only_what_was_dispatched_finishes").holds(own.finished.le(own.dispatched));
    m.assert("a_command_waits_for_its_event")
        .given(own.is_dispatched & own.dispatched.eq(number) & watched.after.eq(other.stream))
        .holds(mux(watched.is_early, other.dispatched, other.finished).ge(watched.count));
    m.cover(
        "an_event_orders_two_streams",
        own.is_dispatched & own.dispatched.eq(number) & watched.count.any(),
    );
}

/// Watches a command that finds the context empty, for as long as no other is accepted.
fn watch_a_lone_command(m: &Scope, config: &Config, ports: &HwContextPorts, sms_are_idle: Bit) {
    let HwContextPorts { host, block, job, job_finished, activity, .. } = ports;
    let &HostPorts { taken, kernel_finished, .. } = host;
    let (any_taken, alone) = (m.flag("any_taken", false), m.flag("alone", false));
    let command = m.reg("first", Command::of(config));
    let kernel = m.reg("first_kernel", Kernel::of(config));
    let sent = m.reg("sent", BLOCK);
    when(block.valid, || sent.next(sent + 1));
    when(kernel_finished.valid | job_finished.valid, || alone.next(false));
    when(taken.valid, || {
        any_taken.next(true);
        alone.next(!any_taken & !past(*host.kernel.is_parent));
        command.next(earlier(host.command));
        kernel.next(earlier(host.kernel));
    });

    let is = |kind| command.kind.eq(kind);
    let all_ended = is(Kind::Kernel) & sent.eq(kernel.blocks) & sms_are_idle;
    let is_small = kernel.threads.le(config.lanes)
        & kernel.registers.none()
        & kernel.shared.none()
        & kernel.excluded_sms.none()
        & kernel.cluster.none()
        & (!kernel.cooperative | kernel.blocks.eq(1));
    let is_new = alone & !past(alone) & command.count.none();
    let is_held_back = m.flag("is_held_back", false);
    is_held_back
        .set(!ports.may_begin | ports.is_dead | ports.full_pools.any() | host.flushing.any());
    let is_prompt = config.has_built_in(&[Replaceable::HwQueue, Replaceable::BlockDispatcher]);
    m.assert("an_empty_context_takes_a_command")
        .given(is_prompt)
        .given(host.valid & !any_taken & !taken.valid & !host.closed_queues.bit(0))
        .holds_next(taken.valid & taken.queue.none());
    m.assert("runs_only_what_the_host_gave")
        .given(block.valid | job.valid | host.head.valid | host.stalled | any(activity.leaves()))
        .holds(any_taken);
    m.assert("an_idle_context_starts_at_once")
        .given(is_prompt)
        .given(is_new & !is(Kind::Marker))
        .holds_within(
            config.sms + 2,
            !alone | is_held_back | mux(is(Kind::Job), job.valid, block.valid | !is_small),
        );
    m.assert("reports_the_end_promptly")
        .given(is_prompt)
        .given(alone & all_ended)
        .holds_within(config.sms * config.blocks, kernel_finished.valid);
    when(alone, || {
        m.assert("blocks_are_the_kernels").given(block.valid).holds(
            is(Kind::Kernel)
                & sent.lt(kernel.blocks)
                & same(*block, block.of_kernel(kernel, *sent))
                & host.head.valid
                & equals(host.head.stream, *command.stream),
        );
        m.assert("a_job_is_offered_to_its_pool").given(job.valid).holds(
            is(Kind::Job) & job.data.stream.eq(command.stream) & job.data.pool.eq(command.pool),
        );
        m.assert("blocks_keep_to_their_mask")
            .given(block.valid)
            .holds(!kernel.excluded_sms.bit_at(ports.sm));
        m.assert("a_kernel_finishes_after_its_last_block")
            .given(kernel_finished.valid)
            .holds(all_ended & equals(kernel_finished.stream, *command.stream));
    });
    m.cover("a_kernel_finishes", kernel_finished.valid);
}
