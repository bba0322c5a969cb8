//! What a stream or a graph's node can be given to do.

use std::sync::Arc;
use std::time::Duration;

use super::{Arg, End, Launch, Transfer, Workload};
use crate::source::{InputError, Place};
use crate::time::Time;

/// A [`Launch`], a [`Transfer`] or a [`Job`].
#[derive(Clone, Debug)]
pub struct Work(pub(super) Task);

#[derive(Clone, Debug)]
pub enum Task {
    Launch(Launch),
    Transfer(Transfer),
    Job(Job),
}

/// What each kind of work has.
#[derive(Clone, Debug)]
pub struct Label {
    /// What reports call it.
    pub name: Arc<str>,
    /// Counted from each submission.
    pub deadline: Option<Time>,
    /// Where it was written.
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
    /// It keeps one engine of this kind, from the chip's `engines`, for `duration`.
    #[track_caller]
    pub fn new(engine: &str, duration: Duration) -> Self {
        Self { label: Label::new(engine), engine: engine.into(), duration: duration.into() }
    }
}

macro_rules! kinds_of_work {
    ($($kind:ident),+) => {
        $(
            impl $kind {
                /// What reports call it.
                pub fn named(mut self, name: &str) -> Self {
                    self.label.name = name.into();
                    self
                }

                /// The report says if it ends later than this after its submission.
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
    /// How long it is told to take: a kernel, for each block.
    pub fn duration(&self) -> Option<Time> {
        match self {
            Self::Launch(launch) => launch.duration,
            Self::Transfer(transfer) => transfer.duration,
            Self::Job(job) => Some(job.duration),
        }
    }

    /// The buffers that it names.
    pub fn buffers(&self) -> Vec<usize> {
        match self {
            Self::Launch(launch) => launch.args.iter().flat_map(Arg::buffers).collect(),
            Self::Transfer(it) => [it.from, it.to].into_iter().flatten().map(End::index).collect(),
            Self::Job(_) => Vec::new(),
        }
    }

    /// How many ops it is submitted as.
    pub fn slices(&self) -> u32 {
        if let Self::Launch(launch) = self { launch.slices } else { 1 }
    }

    /// What can be checked without a chip.
    pub(super) fn check(&self, workload: &Workload) -> Result<(), InputError> {
        let Label { deadline, place, .. } = self.label();
        [*deadline, self.duration()]
            .into_iter()
            .flatten()
            .try_for_each(|time| time.checked(place).map(drop))?;
        match self {
            Self::Launch(launch) => launch.check(workload),
            Self::Transfer(transfer) => transfer.check(workload),
            Self::Job(_) => Ok(()),
        }
    }
}
