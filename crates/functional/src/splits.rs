//! The paths of one warp. Lanes that diverge meet again at the branch's reconvergence point, unless
//! waiting there would keep the warp from going on.

use warpwright_isa::NO_JOIN;

/// A point at which lanes wait for the others that passed the same branch or call.
#[derive(Clone, Copy, PartialEq)]
struct Join {
    pc: u32,
    id: u64,
    /// Lanes arrive by returning, not by reaching `pc`.
    is_call: bool,
}

#[derive(Clone, Copy, Default, PartialEq)]
enum State {
    #[default]
    Ready,
    AtJoin,
    /// The lanes wait at a barrier or a warp-wide instruction for other lanes.
    Syncing,
}

#[derive(Clone, Default)]
pub struct Split {
    pub pc: u32,
    pub lanes: u32,
    state: State,
    /// The innermost is last.
    joins: Vec<Join>,
}

impl Split {
    /// The PC at which the lanes must stop for others.
    #[inline]
    pub fn stop(&self) -> u32 {
        self.joins.last().filter(|it| !it.is_call).map_or(NO_JOIN, |it| it.pc)
    }

    /// Moves `lanes` to a split of their own, at `pc`.
    pub fn split_off(&mut self, lanes: u32, pc: u32) -> Self {
        self.lanes &= !lanes;
        Self { pc, lanes, state: State::Ready, joins: self.joins.clone() }
    }

    /// Makes the lanes wait after the call that they return from.
    pub fn leave_function(&mut self) {
        while self.joins.pop_if(|it| !it.is_call).is_some() {}
        (self.pc, self.state) =
            (self.joins.last().expect("only a function returns").pc, State::AtJoin);
    }

    pub fn syncing(self) -> Self {
        Self { state: State::Syncing, ..self }
    }
}

/// The splits of a warp, but for the one that is running.
#[derive(Default)]
pub struct Splits {
    waiting: Vec<Split>,
    /// The lanes that have not exited.
    pub live: u32,
    joins_so_far: u64,
}

impl Splits {
    pub fn start(&mut self, pc: u32, lanes: u32) {
        self.waiting.clear();
        self.live = lanes;
        self.put(Split { pc, lanes, ..Split::default() });
    }

    /// Adds a split, which is the next to run if it is ready.
    pub fn put(&mut self, mut split: Split) {
        if split.state == State::Ready && split.pc == split.stop() {
            split.state = State::AtJoin;
        }
        let key = (split.pc, split.state, &split.joins);
        match self.waiting.iter_mut().find(|it| (it.pc, it.state, &it.joins) == key) {
            Some(twin) => twin.lanes |= split.lanes,
            None if split.lanes != 0 => self.waiting.push(split),
            None => {}
        }
    }

    /// As [`Self::put`], but lets every other split go first, even those that wait for this one.
    pub fn put_last(&mut self, split: Split) {
        if self.waiting.iter().all(|it| it.state != State::Ready) {
            self.open_join(|_, _| true);
        }
        self.put(split);
        self.waiting.rotate_right(1);
    }

    /// Removes the split that is to run next.
    pub fn take(&mut self) -> Option<Split> {
        loop {
            let is_complete = |arrived: &Split, all: &[Split]| {
                let join = arrived.joins.last().expect("it is at a join");
                all.iter().filter(|it| it.joins.contains(join)).count() == 1
            };
            if self.open_join(is_complete) {
                continue;
            } else if let Some(ready) = self.waiting.iter().rposition(|it| it.state == State::Ready)
            {
                return Some(self.waiting.remove(ready));
            } else if !self.open_join(|_, _| true) {
                return None;
            }
        }
    }

    /// Lets one split at a join go on, if `may_open` of it and all splits. Returns whether one did.
    fn open_join(&mut self, may_open: impl Fn(&Split, &[Split]) -> bool) -> bool {
        let all = &self.waiting;
        let Some(found) = all.iter().rposition(|it| it.state == State::AtJoin && may_open(it, all))
        else {
            return false;
        };
        let mut split = self.waiting.remove(found);
        split.joins.pop();
        self.put(Split { state: State::Ready, ..split });
        true
    }

    /// Makes all the lanes of `split` meet again at `pc`.
    pub fn join_at(&mut self, split: &mut Split, pc: u32, is_call: bool) {
        if is_call || pc != NO_JOIN && pc != split.stop() {
            self.joins_so_far += 1;
            split.joins.push(Join { pc, id: self.joins_so_far, is_call });
        }
    }

    /// Each PC at which lanes wait for other lanes, with those lanes.
    pub fn syncing(&self) -> impl Iterator<Item = (u32, u32)> {
        self.places().filter(|it| it.2).map(|(pc, lanes, _)| (pc, lanes))
    }

    /// Makes the syncing `lanes` ready, `step` instructions further on.
    pub fn wake(&mut self, lanes: u32, step: u32) {
        let is_woken = |it: &mut Split| it.state == State::Syncing && it.lanes & lanes != 0;
        for mut split in self.waiting.extract_if(.., is_woken).collect::<Vec<_>>() {
            let woken = split.split_off(split.lanes & lanes, split.pc + step);
            self.put(split);
            self.put(woken);
        }
    }

    /// Each split's PC and lanes, and whether it is syncing.
    pub fn places(&self) -> impl Iterator<Item = (u32, u32, bool)> {
        self.waiting.iter().map(|it| (it.pc, it.lanes, it.state == State::Syncing))
    }
}
