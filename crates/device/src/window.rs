//! One window of cycles: the front ends and each SM on their own, and then L2 for all of them.
//!
//! A window is as long as a link's latency, so nothing within one crosses a link. Between windows,
//! links deliver and L2 serves the SMs' requests, in (cycle, SM) order.

use warpwright_hdl::sim::NEVER;

use crate::sm::Sm;
use crate::{Device, Event, Observation, Runtime, Transfer};

/// L2's order hops between SMs, so the host is asked for a request this far ahead of its turn.
const PREFETCHED_REQUESTS: usize = 8;

/// Why no window begins.
pub enum Idle {
    /// Nothing will ever happen again.
    ForEver,
    UntilTheLimit,
}

/// The kinds of request that an SM queues during a window.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Queue {
    Access,
    Burst,
    RemoteRequest,
}

impl Device {
    /// The next cycle in which anything happens, given that the host next acts in cycle `host`.
    pub fn next_event(&self, host: u64) -> u64 {
        let domains = &self.simulator.domains()[1..];
        let events = self.sms.iter().zip(domains).map(|(sm, domain)| sm.next_event(domain));
        events.fold(self.next_front_end_event(host), u64::min)
    }

    /// Begins the next window in which anything happens, given that the host next acts in cycle
    /// `host`. The window ends by cycle `limit`.
    pub fn begin_window(&mut self, host: u64, limit: u64) -> Result<(), Idle> {
        let length = self.simulator.lookahead();
        match self.next_event(host) {
            NEVER => Err(Idle::ForEver),
            next if next >= limit => Err(Idle::UntilTheLimit),
            next => {
                // Windows lie on a fixed grid, so what an SM sees does not depend on when others
                // are busy.
                self.window_start = next - next % length;
                self.now = (self.window_start + length).min(limit);
                Ok(())
            }
        }
    }

    /// Lets time pass on a device in which nothing will happen again.
    pub fn idle_until(&mut self, cycle: u64) {
        self.now = cycle;
    }

    /// Runs the SMs through the window, once the front ends have been through it.
    pub fn end_window(&mut self, runtime: &mut dyn Runtime) {
        let (start, end, length) = (self.window_start, self.now, self.simulator.lookahead());
        for (instance, l2) in self.l2s.iter_mut().enumerate() {
            l2.share_dram(self.engines.dram_bytes(instance, length), &(start..start + length));
        }
        let sms = self.sms.iter_mut().zip(&mut self.simulator.domains_mut()[1..]);
        let mut awake: Vec<_> = sms.filter(|(sm, domain)| sm.next_event(domain) < end).collect();
        for (sm, _) in &mut awake {
            sm.complete_stores(end, &mut self.memory);
        }
        let (env, memory) = (&self.env, &self.memory);
        let steps: u64 = awake.iter().map(|(sm, _)| sm.steps).sum();
        let threads = (steps / self.steps_per_thread) as usize;
        self.workers
            .for_each(&mut awake, threads, |(sm, domain)| sm.run_until(env, domain, end, memory));
        self.active.clear();
        self.active.extend(awake.iter().map(|(sm, _)| sm.index));
        self.simulator.exchange();
        self.serve_l2(runtime);
        let faults = self.active.iter().filter_map(|&sm| self.sms[sm].fault.take());
        self.events.extend(faults.map(Event::Fault));
        if let Some(history) = &mut self.history {
            let issued = self.active.iter().map(|&sm| self.sms[sm].newly_issued()).sum();
            history.ipc.add(end - 1, issued);
        }
        self.collect_warp_changes();
        for index in 0..self.active.len() {
            self.collect(self.active[index]);
        }
    }

    fn serve_l2(&mut self, runtime: &mut dyn Runtime) {
        let (mut order, mut remote_requests, mut printed) = (Vec::new(), Vec::new(), Vec::new());
        for &sm in &self.active {
            let Sm { for_l2, dma, async_ops, stray_loads, instance, .. } = &mut self.sms[sm];
            for op in async_ops.signalled.drain(..) {
                let front_end = &mut self.front_ends[*instance];
                front_end.contexts[front_end.runlist.current].signals.add_block(op);
                self.networks_due = self.networks_due.min(self.now);
            }
            self.events
                .extend(stray_loads.drain(..).map(Observation::StrayLoad).map(Event::Observed));
            order.extend(
                for_l2
                    .requests
                    .iter()
                    .enumerate()
                    .map(|(index, it)| (it.cycle, sm, Queue::Access, index)),
            );
            order.extend(
                dma.bursts
                    .iter()
                    .enumerate()
                    .map(|(index, it)| (it.cycle, sm, Queue::Burst, index)),
            );
            for request in async_ops.remote_requests.drain(..) {
                order.push((request.cycle, sm, Queue::RemoteRequest, remote_requests.len()));
                remote_requests.push(request);
            }
            printed.append(&mut async_ops.printed);
            async_ops.printed_bytes = 0;
        }
        printed.sort_by_key(|it| it.0);
        self.events.extend(
            printed
                .into_iter()
                .map(|(_, context, text)| Event::Observed(Observation::Printed { context, text })),
        );
        order.sort_unstable();
        self.written_lines.clear();
        if self.is_plain {
            self.written_lines.insert_all();
        }
        for (place, &(_, sm, queue, index)) in order.iter().enumerate() {
            if let Some(&(_, sm, Queue::Access, index)) = order.get(place + PREFETCHED_REQUESTS) {
                self.sms[sm].for_l2.prefetch(index);
            }
            let l2 = &mut self.l2s[self.sms[sm].instance];
            match queue {
                Queue::Access => {
                    let is_monitored = self.history.is_some() || self.traced.is_some();
                    self.sms[sm].serve_next(
                        l2,
                        &mut self.memory,
                        &mut self.written_lines,
                        is_monitored,
                    )
                }
                Queue::Burst => {
                    let sm = &mut self.sms[sm];
                    sm.serve_burst(index, l2);
                    let (burst, instance) = (&sm.dma.bursts[index], sm.instance);
                    let (tsg, bytes) = self.front_ends[instance].runlist.count_burst(burst);
                    if let Some(traced) = &mut self.traced {
                        traced.transfers.push(Transfer {
                            cycle: burst.cycle,
                            instance,
                            tsg,
                            is_restored: burst.is_restored,
                            bytes,
                        });
                    }
                }
                Queue::RemoteRequest => self.serve_remote(sm, &remote_requests[index], runtime),
            }
        }
        for &sm in &self.active {
            self.sms[sm].dma.bursts.clear();
        }
    }

    /// Reports the spans and performance counters of an SM, if a block has left it.
    pub(crate) fn collect(&mut self, sm: usize) {
        let sm = &mut self.sms[sm];
        if sm.ended.is_empty() {
            return;
        }
        for span in sm.ended.drain(..) {
            self.blocks_ended += u64::from(span.is_last);
            self.last_span_end = self.last_span_end.max(span.end);
            self.events.push(Event::Observed(Observation::Span(span)));
        }
        sm.flush_stores(&mut self.memory);
        sm.take_counters(|op, counters| {
            self.events
                .push(Event::Observed(Observation::Counters { op, counters: counters.into() }))
        });
    }
}
