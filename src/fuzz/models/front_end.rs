//! The front end: the models of its units, joined.

use warpwright_rtl::Config;
use warpwright_rtl::front_end::{FrontEnd, FrontEndPorts, Queued};
use warpwright_rtl::messages::Kind;

use super::block_dispatcher::{Dispatcher, Links};
use super::engine_arbiter::Engines;
use super::events::Progress;
use super::grid_scheduler::{Grids, News};
use super::hw_queue::{Command, Queues, any_command};
use super::queue_arbiter::Turns;
use super::resources::{Kernel, any_kernel};
use super::stream_map::{Map, notice};
use crate::fuzz::case::Choices;
use crate::fuzz::rig::Rig;
use crate::fuzz::unit::{Model, Varies};

pub struct Fuzzed {
    config: Config,
    map: Map,
    queues: Queues,
    progress: Progress,
    turns: Turns,
    engines: Engines,
    grids: Grids,
    dispatcher: Dispatcher,
    /// By stream: the commands that have been taken.
    pushed: Vec<usize>,
    taken: Option<usize>,
    dispatched: Option<usize>,
}

impl Fuzzed {
    /// It waits only for what was taken before it, as the driver's commands do.
    fn any_offer(&self, choices: &mut Choices) -> (Command, Kernel) {
        let (mut command, mut kernel) =
            (any_command(&self.config, choices), any_kernel(&self.config, choices));
        command.count = self.pushed[command.after].saturating_sub(choices.amount(0, 4));
        command.count *= usize::from(choices.happens("an event"));
        kernel.blocks = kernel.blocks.min(3 * self.config.sms);
        (command, kernel)
    }

    fn pop(&mut self) -> Option<(Command, Kernel)> {
        let heads = self.queues.lists.iter().map(|list| list.front().map(|it| it.0));
        let met = heads.map(|head| head.filter(|it| self.progress.has(it.needs())));
        let met: Vec<_> = met.map(|head| head.map(Command::route)).collect();
        let queue = self.turns.take(&met, self.grids.has_room(), self.engines.full())?;
        self.queues.lists[queue].pop_front()
    }
}

impl Model for Fuzzed {
    type Unit = FrontEnd;
    const VARIES: Varies = Varies::Both;

    fn unit(config: Config) -> FrontEnd {
        FrontEnd(config)
    }

    fn new(config: Config) -> Self {
        Self {
            config,
            map: Map::default(),
            queues: Queues::new(config),
            progress: Progress::new(config),
            turns: Turns::default(),
            engines: Engines::new(config),
            grids: Grids::new(config),
            dispatcher: Dispatcher::new(config),
            pushed: vec![0; config.streams],
            taken: None,
            dispatched: None,
        }
    }

    fn cycle(&mut self, ports: &FrontEndPorts, choices: &mut Choices, rig: &mut Rig) {
        let (host, &Dispatcher { stalled, done, .. }) = (&ports.host, &self.dispatcher);
        let placed = self.dispatcher.placed.is_some();
        rig.expect_message(host.taken, self.taken.map(|queue| Queued { valid: 1, queue }));
        rig.expect_message(host.dispatched, notice(self.dispatched));
        rig.expect_message(host.head, notice(self.grids.head_stream()));
        rig.expect(host.placed, &placed);
        rig.expect(host.stalled, &stalled);
        rig.expect_message(host.kernel_finished, notice(self.grids.finished));
        rig.expect_message(host.assigned, self.engines.assigned);
        rig.expect_message(host.job_finished, notice(self.engines.finished));

        let offer = choices.happens("offer").then(|| self.any_offer(choices));
        rig.drive(host.valid, &offer.is_some());
        self.taken = offer.and_then(|(command, kernel)| {
            rig.drive_record(host.command, command);
            rig.drive_record(host.kernel, kernel);
            self.map.offer(command.stream, &self.queues)
        });
        let popped = self.pop();
        if let Some((offer, queue)) = offer.zip(self.taken) {
            self.pushed[offer.0.stream] += 1;
            self.queues.lists[queue].push_back(offer);
        }

        self.dispatched = popped.map(|(command, _)| command.stream);
        let [marker, kernel, job] = [Kind::Marker, Kind::Kernel, Kind::Job]
            .map(|kind| popped.filter(|(command, _)| command.kind == kind as usize));
        self.dispatched.into_iter().for_each(|stream| self.progress.begun[stream] += 1);
        let ends = [marker.and(self.dispatched), self.grids.finished, self.engines.finished];
        ends.into_iter().flatten().for_each(|stream| self.progress.ended[stream] += 1);

        let job = job.map(|(command, _)| (command.stream, command.pool));
        self.engines.cycle(job, host.engines_done, choices, rig);
        let start = self.grids.cycle(News { placed, stalled, done }, kernel);
        let links = Links { block: ports.block, sm: ports.sm, ended: &ports.ended };
        self.dispatcher.cycle(start, links, choices, rig);
    }
}
