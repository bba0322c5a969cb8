//! The work that a stream or a graph node can run.

use std::sync::Arc;
use std::time::Duration;

use warpwright_io::time::Time;
use warpwright_io::{InputError, Place};

use super::{Arg, End, Launch, Transfer, Workload};

/// A [`Launch`], a [`Transfer`] or a [`Job`].
#[derive(Clone, Debug)]
pub struct Work(pub(crate) Task);

#[derive(Clone, Debug)]
pub enum Task {
    Launch(Launch),
    Transfer(Transfer),
    Job(Job),
}

/// The fields that launches, copies and engine jobs have in common.
#[derive(Clone, Debug)]
pub struct Label {
    /// The name in reports.
    pub name: Arc<str>,
    /// The deadline, relative to each submission.
    pub deadline: Option<Time>,
    /// The source location, for errors.
    pub place: Place,
}

impl Label {
    #[track_caller]
    pub fn new(name: &str) -> Self {
        Self { name: name.into(), deadline: None, place: Place::caller() }
    }
}

/// Work for one of the chip's fixed-function engines, such as its video decoder.
#[derive(Clone, Debug)]
pub struct Job {
    pub(crate) label: Label,
    pub(crate) engine: String,
    pub(crate) duration: Time,
}

impl Job {
    /// A job that occupies one engine for `duration`. `engine` is a kind in the chip's `engines`.
    #[track_caller]
    pub fn new(engine: &str, duration: Duration) -> Self {
        Self { label: Label::new(engine), engine: engine.into(), duration: duration.into() }
    }
}

macro_rules! kinds_of_work {
    ($($kind:ident),+) => {
        $(
            impl $kind {
                /// Sets the name that reports use.
                pub fn named(mut self, name: &str) -> Self {
                    self.label.name = name.into();
                    self
                }

                /// Sets a deadline, relative to submission. The report says whether the work ended
                /// later.
                pub fn deadline(mut self, deadline: Duration) -> Self {
                    self.label.deadline = Some(deadline.into());
                    self
                }
            }

            impl From<$kind> for Work {
                fn from(work: $kind) -> Self {
                    Self(Task::$kind(work))
                }
            }
        )+

        impl Task {
            pub fn label(&self) -> &Label {
                match self {
                    $(Self::$kind(work) => &work.label,)+
                }
            }
        }
    };
}

kinds_of_work!(Launch, Transfer, Job);

impl Task {
    /// The duration that the workload specifies, if any. For a kernel it is per block.
    pub fn duration(&self) -> Option<Time> {
        match self {
            Self::Launch(launch) => launch.spec.duration,
            Self::Transfer(transfer) => transfer.duration,
            Self::Job(job) => Some(job.duration),
        }
    }

    /// The indices of the buffers that the task refers to.
    pub fn buffers(&self) -> Vec<usize> {
        match self {
            Self::Launch(launch) => launch.args.iter().flat_map(Arg::buffers).collect(),
            Self::Transfer(it) => [it.from, it.to].into_iter().flatten().map(End::index).collect(),
            Self::Job(_) => Vec::new(),
        }
    }

    /// The number of ops that the task is submitted as.
    pub fn slices(&self) -> u32 {
        if let Self::Launch(launch) = self { launch.spec.slices } else { 1 }
    }

    /// Makes the checks that need no chip.
    pub fn check(&self, workload: &Workload) -> Result<(), InputError> {
        let Label { deadline, place, .. } = self.label();
        [*deadline, self.duration()]
            .into_iter()
            .flatten()
            .try_for_each(|time| time.checked(place).map(drop))?;
        match self {
            Self::Launch(launch) => launch.check(workload),
            Self::Transfer(transfer) => transfer.check(workload, true),
            Self::Job(_) => Ok(()),
        }
    }
}
