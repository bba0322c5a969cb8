//! What the front end's units do together, seen from its ports alone.

use warpwright_hdl::*;

use super::{FrontEndPorts, HostPorts};
use crate::Config;
use crate::isa::NO_JOIN;
use crate::messages::{BLOCK, COUNT, Command, Kernel, Kind, Notice};
use crate::spec::{earlier, nth, number, same};

pub(super) fn state(m: &Scope, config: &Config, ports: &FrontEndPorts) {
    let FrontEndPorts { host, block, sm, ended } = ports;
    let &HostPorts { command, kernel, assigned, .. } = host;
    m.only_when(block.valid, *sm);
    let is_kernel = kernel.blocks.any()
        & kernel.threads.any()
        & kernel.entry.ne(NO_JOIN)
        & kernel.threads.le(config.threads)
        & kernel.shared.le(config.shared)
        & kernel.cooperative.implies(kernel.blocks.le(config.sms * config.blocks));
    m.model_require("a_command_makes_sense").given(host.valid).holds(
        command.kind.le(Kind::Job)
            & command.stream.le(config.streams - 1)
            & command.after.le(config.streams - 1)
            & command.pool.le(config.pools() - 1)
            & command.kind.eq(Kind::Kernel).implies(is_kernel),
    );
    let (taken, last_stream) = (m.mem("taken_so_far", config.streams, COUNT), past(command.stream));
    when(host.taken.valid, || taken.write(last_stream, taken.read(last_stream) + 1));
    m.model_require("a_command_waits_only_for_earlier_ones")
        .given(host.valid)
        .holds(command.count.le(taken.latest(command.after)));
    let working = m.reg("working", host.engines_done.width());
    working.clear(host.engines_done);
    when(assigned.valid, || working.set_bit(assigned.engine, true));
    m.model_require("an_engine_is_done_once_for_each_job").holds(host.engines_done.within(working));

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

    let is_idle = all((0..config.sms).map(|index| running(index).none()));
    follow_a_stream(m, config, host);
    follow_a_lone_command(m, config, ports, is_idle, working.none());
}

/// A stream's commands that have been taken, dispatched and finished, counted a cycle late.
struct Counts {
    stream: Bits,
    taken: Reg,
    dispatched: Reg,
    finished: Reg,
    is_taken: Bit,
    is_dispatched: Bit,
}

impl Counts {
    fn new(m: &Scope, name: &str, config: &Config, host: &HostPorts) -> Self {
        // Enough for every command that the stream can have in its queue, and a power of two.
        let places = (config.queue_depth + 2).next_power_of_two();
        let stream = m.any_index(name, config.streams);
        let [taken, dispatched, finished] =
            ["taken", "dispatched", "finished"].map(|what| m.reg(format!("{name}_{what}"), COUNT));
        let is_marker = m.reg(format!("{name}_markers"), places);
        let place = |count: Reg| count.resize(Shape::below(places));
        let is_its = |notice: Notice| notice.valid & notice.stream.eq(stream);
        let is_taken = host.taken.valid & past(host.command.stream).eq(stream);
        let is_dispatched = is_its(host.dispatched);
        when(is_taken, || {
            taken.next(taken + 1);
            is_marker.set_bit(place(taken), past(host.command.kind).eq(Kind::Marker));
        });
        when(is_dispatched, || dispatched.next(dispatched + 1));
        let passes = is_dispatched & is_marker.bit_at(place(dispatched));
        when(passes | is_its(host.kernel_finished) | is_its(host.job_finished), || {
            finished.next(finished + 1);
        });
        Self { stream, taken, dispatched, finished, is_taken, is_dispatched }
    }
}

/// Follows one of a stream's first two commands, and the stream that it may wait for.
fn follow_a_stream(m: &Scope, config: &Config, host: &HostPorts) {
    let [own, other] = ["own", "other"].map(|name| Counts::new(m, name, config, host));
    let number = m.any_index("number", 2).resize(own.taken.shape());
    let followed = m.reg("followed", Command::of(config));
    when(own.is_taken & own.taken.eq(number), || followed.next(earlier(host.command)));

    m.assert("takes_only_what_is_offered").given(host.taken.valid).holds(past(host.valid));
    m.assert("a_stream_runs_its_commands_one_by_one")
        .given(own.is_dispatched)
        .holds(own.dispatched.lt(own.taken) & own.dispatched.eq(own.finished));
    m.assert("only_what_was_dispatched_finishes").holds(own.finished.le(own.dispatched));
    m.assert("a_command_waits_for_its_event")
        .given(own.is_dispatched & own.dispatched.eq(number) & followed.after.eq(other.stream))
        .holds(other.finished.ge(followed.count));
    m.cover(
        "an_event_orders_two_streams",
        own.is_dispatched & own.dispatched.eq(number) & followed.count.any(),
    );
}

/// Follows a command that finds the front end empty, for as long as no other is taken.
fn follow_a_lone_command(
    m: &Scope,
    config: &Config,
    ports: &FrontEndPorts,
    sms_are_idle: Bit,
    engines_are_idle: Bit,
) {
    let FrontEndPorts { host, block, .. } = ports;
    let &HostPorts { taken, assigned, kernel_finished, job_finished, .. } = host;
    let (any_taken, alone) = (m.flag("any_taken", false), m.flag("alone", false));
    let command = m.reg("first", Command::of(config));
    let kernel = m.reg("first_kernel", Kernel::of(config));
    let (sent, has_engine) = (m.reg("sent", BLOCK), m.flag("has_engine", false));
    when(block.valid, || sent.next(sent + 1));
    when(assigned.valid, || has_engine.next(true));
    when(kernel_finished.valid | job_finished.valid, || alone.next(false));
    when(taken.valid, || {
        any_taken.next(true);
        alone.next(!any_taken);
        command.next(earlier(host.command));
        kernel.next(earlier(host.kernel));
    });

    let is = |kind| command.kind.eq(kind);
    let all_ended = is(Kind::Kernel) & sent.eq(kernel.blocks) & sms_are_idle;
    let job_is_done = has_engine & engines_are_idle;
    let is_small = kernel.threads.le(config.lanes)
        & kernel.registers.none()
        & kernel.shared.none()
        & (!kernel.cooperative | kernel.blocks.eq(1));
    let is_new = alone & !past(alone) & command.count.none();
    let pools = config.pool_of_each_engine().map(|pool| number(pool).resize(config.pool()));
    m.assert("an_empty_front_end_takes_a_command")
        .given(host.valid & !any_taken & !taken.valid)
        .holds_next(taken.valid & taken.queue.none());
    m.assert("runs_only_what_the_host_gave")
        .given(block.valid | assigned.valid | host.head.valid | host.stalled)
        .holds(any_taken);
    m.assert("an_idle_front_end_starts_at_once").given(is_new & !is(Kind::Marker)).holds_within(
        config.sms + 2,
        !alone | mux(is(Kind::Job), assigned.valid, block.valid | !is_small),
    );
    m.assert("reports_the_end_promptly")
        .given(alone & (all_ended | job_is_done))
        .holds_within(config.sms * config.blocks, kernel_finished.valid | job_finished.valid);
    when(alone, || {
        m.assert("blocks_are_the_kernels").given(block.valid).holds(
            is(Kind::Kernel)
                & sent.lt(kernel.blocks)
                & same(*block, block.of_kernel(kernel, *sent))
                & host.head.valid
                & host.head.stream.eq(command.stream),
        );
        m.assert("a_job_gets_an_engine_of_its_pool").given(assigned.valid).holds(
            is(Kind::Job)
                & assigned.stream.eq(command.stream)
                & nth(assigned.engine, pools).eq(command.pool),
        );
        m.assert("a_kernel_finishes_after_its_last_block")
            .given(kernel_finished.valid)
            .holds(all_ended & kernel_finished.stream.eq(command.stream));
        m.assert("a_job_finishes_when_its_engine_is_done")
            .given(job_finished.valid)
            .holds(job_is_done & job_finished.stream.eq(command.stream));
    });
    m.cover("a_kernel_finishes", kernel_finished.valid);
}
