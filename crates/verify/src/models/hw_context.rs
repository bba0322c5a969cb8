//! A context: the models of its units, joined.

use warpwright_hdl::Bundle;
use warpwright_rtl::Config;
use warpwright_rtl::front_end::hw_context::{HostPorts, HwContext, HwContextPorts, Job, Queued};
use warpwright_rtl::front_end::runlist::Activity;
use warpwright_rtl::messages::{Kind, TIE_BITS};

use super::block_dispatcher::{Dispatcher, Permissions, Sms, any_permissions};
use super::child_scheduler::Children;
use super::cluster_barrier;
use super::events::Progress;
use super::grid_scheduler::{Events, Grids};
use super::hw_queue::{Command, Queues, any_command};
use super::queue_arbiter::QueueArbitration;
use super::resources::{Kernel, any_kernel};
use super::stream_map::{Map, stream_event};
use crate::case::Choices;
use crate::rig::Rig;
use crate::unit::{Model, Varies};

pub struct Schedulers {
    config: Config,
    map: Map,
    queues: Queues,
    progress: Progress,
    arbitration: QueueArbitration,
    grids: Grids,
    children: Children,
    pub dispatcher: Dispatcher,
    cluster_barrier: cluster_barrier::Fuzzed,
    /// By stream: the commands that have been taken.
    pushed: Vec<usize>,
    taken: Option<usize>,
    dispatched: Option<usize>,
    pub job: Option<Job<usize>>,
    pub activity: Activity<bool>,
    /// Kernels that have been dispatched and have not finished.
    kernels: usize,
    /// Blocks on the SMs.
    blocks: usize,
}

/// What the rest of the front end does in one cycle.
pub struct Environment<'a> {
    pub may_submit: bool,
    pub job_taken: bool,
    pub full_pools: usize,
    pub job_finished: Option<usize>,
    /// From the runlist: `[may_begin, may_continue]`.
    pub permissions: [bool; 2],
    pub is_dead: bool,
    pub ended: &'a [(usize, usize)],
}

impl Schedulers {
    /// A random command. It waits only for commands taken before it, as the driver's commands do.
    fn any_submission(&mut self, choices: &mut Choices) -> (Command, Kernel) {
        let (mut command, mut kernel) =
            (any_command(&self.config, choices), any_kernel(&self.config, choices));
        command.count = self.pushed[command.after].saturating_sub(choices.amount(0, 4));
        command.count *= usize::from(choices.happens("an event"));
        kernel.blocks = kernel.blocks.min(3 * self.config.sms);
        if self.config.has_child_scheduler && choices.happens("a parent") {
            (kernel.is_parent, kernel.tag) = (1, self.children.new_tag());
        }
        if choices.happens("a cluster") {
            let largest = self.config.groups_of_sms().map(|it| it.len()).max().unwrap_or(0);
            kernel.cluster = choices.amount(0, largest.min(self.config.cluster_blocks));
            kernel.is_paired = (kernel.cluster.is_multiple_of(2) && choices.one_in(2)).into();
            (kernel.blocks, kernel.excluded_sms) =
                (kernel.blocks.next_multiple_of(kernel.cluster.max(1)), 0);
            if kernel.cooperative == 1 && kernel.cluster > 0 {
                kernel.blocks = kernel.cluster;
            }
        }
        (command, kernel)
    }

    fn pop(&mut self, full_pools: usize) -> Option<(Command, Kernel)> {
        let heads = self.queues.lists.iter().map(|list| list.front().map(|it| it.0));
        let deps_met = heads.map(|head| head.filter(|it| self.progress.has(it.dependencies())));
        let deps_met: Vec<_> = deps_met.map(|head| head.map(Command::route)).collect();
        let queue = self.arbitration.take(&deps_met, self.grids.has_room(), full_pools)?;
        self.queues.lists[queue].pop_front()
    }

    pub fn new(config: Config) -> Self {
        Self {
            config,
            map: Map::default(),
            queues: Queues::new(config),
            progress: Progress::new(config),
            arbitration: QueueArbitration::default(),
            grids: Grids::new(config),
            children: Children::new(config),
            dispatcher: Dispatcher::new(config),
            cluster_barrier: Model::new(config),
            pushed: vec![0; config.streams],
            taken: None,
            dispatched: None,
            job: None,
            activity: Activity::default(),
            kernels: 0,
            blocks: 0,
        }
    }

    pub fn cycle(
        &mut self,
        host: &HostPorts,
        environment: Environment,
        choices: &mut Choices,
        rig: &mut Rig,
    ) {
        let (&Dispatcher { stalled, done, .. }, finished) = (&self.dispatcher, self.grids.finished);
        let placed = self.dispatcher.placed.is_some();
        rig.expect_message(host.taken, self.taken.map(|queue| Queued { valid: 1, queue }));
        rig.expect_message(host.dispatched, stream_event(self.dispatched));
        rig.expect_message(host.head, stream_event(self.grids.head_stream()));
        rig.expect(host.placed, &placed);
        rig.expect(host.stalled, &stalled);
        let plain = finished.filter(|&slot| !self.children.holds(slot));
        rig.expect_message(host.kernel_finished, stream_event(finished));
        if let Some(ports) = &host.cluster_barrier {
            self.cluster_barrier.cycle(ports, choices, rig);
        }

        let submission = (environment.may_submit && choices.happens("offer"))
            .then(|| self.any_submission(choices));
        rig.drive(host.valid, &submission.is_some());
        self.taken = submission.and_then(|(command, kernel)| {
            rig.drive_record(host.command, command);
            rig.drive_record(host.kernel, kernel);
            self.map.submit(command.stream, &self.queues)
        });
        let full_pools = if self.job.is_some() { usize::MAX } else { environment.full_pools };
        self.progress.any_flush(host.flushing, choices, rig);
        let popped = if environment.is_dead { None } else { self.pop(full_pools) };
        if let Some((submission, queue)) = submission.zip(self.taken) {
            self.pushed[submission.0.stream] += 1;
            self.queues.lists[queue].push_back(submission);
        }

        self.dispatched = popped.map(|(command, _)| command.stream);
        let [marker, kernel, job] = [Kind::Marker, Kind::Kernel, Kind::Job]
            .map(|kind| popped.filter(|(command, _)| command.kind == kind as usize));
        self.progress.any_signal(host.signal, choices, rig);
        if let Some(stream) = self.dispatched {
            self.progress.begin(stream, kernel.map(|it| it.1.blocks));
        }
        let complete = self.children.parent_finished;
        let ends = [marker.and(self.dispatched), plain, environment.job_finished, complete];
        for stream in ends.into_iter().flatten() {
            self.progress.end(stream);
        }
        let room = self.grids.has_room() && kernel.is_none() && !environment.is_dead;
        let parent = kernel.filter(|it| it.1.is_parent == 1).map(|it| [it.0.stream, it.1.tag]);
        let child = (host.runtime.as_ref())
            .and_then(|ports| self.children.cycle(ports, (room, parent, finished), choices, rig));
        let kernel = kernel.or(child.map(|([stream, priority], kernel)| {
            (Command { stream, priority: priority << TIE_BITS, ..Command::default() }, kernel)
        }));
        let job = job.map(|(Command { stream, pool, .. }, _)| Job { stream, pool });
        self.job = job.or(self.job.filter(|_| !environment.job_taken));

        let cluster_in_progress = self.dispatcher.placer.cluster_in_progress();
        let start = self.grids.cycle(Events { placed, stalled, cluster_in_progress, done }, kernel);
        let ([may_begin, may_continue], mut allowed) =
            (environment.permissions, self.grids.allowed.clone());
        if self.dispatcher.needs_empty_sms() && self.blocks > done.iter().len() {
            allowed.clear();
        }
        self.dispatcher.cycle(
            start,
            &Permissions { allowed, may_begin, may_continue },
            environment.ended,
            rig,
        );
        self.kernels += kernel.iter().len();
        self.blocks = self.blocks + usize::from(placed) - done.iter().len();
        let goes_on = marker.is_some()
            || self.progress.flushing.is_some()
            || self.children.is_busy
            || complete.is_some();
        self.activity = Activity {
            has_work: self.kernels > 0 || self.activity.has_work && goes_on,
            is_placing: self.dispatcher.is_placing,
            has_blocks: self.blocks > 0,
            block_ended: done.is_some(),
            kernel_ended: finished.is_some(),
        };
        self.kernels -= finished.iter().len();
    }
}

pub struct Fuzzed {
    context: Schedulers,
    sms: Sms,
    /// The streams whose job has been taken.
    jobs: Vec<usize>,
}

impl Model for Fuzzed {
    type Unit = HwContext;
    const VARIES: Varies = Varies::PlacementAndPassing;

    fn unit(config: Config) -> HwContext {
        HwContext(config)
    }

    fn new(config: Config) -> Self {
        Self { context: Schedulers::new(config), sms: Sms::new(config), jobs: Vec::new() }
    }

    fn cycle(&mut self, ports: &HwContextPorts, choices: &mut Choices, rig: &mut Rig) {
        let Self { context, sms, jobs } = self;
        rig.expect(ports.job.valid, &context.job.is_some());
        if let Some(job) = context.job {
            rig.expect_record(ports.job.data, job);
        }
        rig.expect_record(ports.activity, context.activity.map(|_, it| usize::from(it)));
        let ended =
            sms.cycle(&context.dispatcher, (ports.block, ports.sm, &ports.ended), choices, rig);
        let job_finished = choices.maybe("a job finishes", 0..jobs.len()).map(|it| jobs.remove(it));
        let taken = context.job.filter(|_| !choices.one_in(4));
        jobs.extend(taken.map(|job| job.stream));
        let environment = Environment {
            may_submit: true,
            job_taken: taken.is_some(),
            full_pools: choices.subset((1 << ports.full_pools.width()) - 1),
            job_finished,
            permissions: any_permissions(choices),
            is_dead: choices.one_in(32),
            ended: &ended,
        };
        rig.drive(ports.job.ready, &environment.job_taken);
        rig.drive(ports.full_pools, &environment.full_pools);
        rig.drive_message(ports.job_finished, stream_event(job_finished));
        rig.drive(ports.may_begin, &environment.permissions[0]);
        rig.drive(ports.may_continue, &environment.permissions[1]);
        rig.drive(ports.is_dead, &environment.is_dead);
        context.cycle(&ports.host, environment, choices, rig);
    }
}
