//! An SM's memory port: the load-store unit, shared memory's banks and L1.
//!
//! L1 serves a load at once only if it knows when every sector arrives. Anything else is a
//! [`Request`], which L2 serves in order with the other SMs' requests. A store or an atomic drops
//! its line from L1, or marks it as in flight, so a later load from this SM also goes to L2 and sees
//! the write.

use std::ops::Range;

use warpwright_chip::Chip;
use warpwright_hdl::sim::NEVER;
use warpwright_isa::address_space::CONTEXT_SHIFT;
use warpwright_isa::op::AccessKind;
use warpwright_isa::{LANES, MAX_LOCAL_BYTES};
use warpwright_lanes::{Access, Layout, SharedLoad};

use crate::bus::Bus;
use crate::cache::{Cache, Line};
use crate::coalesce::{
    bank_passes, coalesce, coalesce_global, count_updates, distinct_addresses, fewest_passes,
    interleave, l1_bank_passes, lines_of,
};
use crate::{EventQueue, L1Counts, L1Events, L2, LINE_BYTES, SECTOR_BYTES, Sectors, Traffic};

/// Where local memory lies, as far as the caches know: above every allocation.
const LOCAL_BASE: u64 = 1 << 60;

/// Four texture units take a warp in eight cycles, of which its first line accounts for one.
const TEXTURE_PASSES: u64 = 7;

/// The base address of a warp slot's local memory. `warp` is counted across its instance.
pub fn local_base(context: usize, warp: usize) -> u64 {
    LOCAL_BASE
        + ((context as u64) << CONTEXT_SHIFT)
        + (warp * LANES) as u64 * u64::from(MAX_LOCAL_BYTES)
}

/// What L2 must do for one instruction. A fence has no lines.
pub struct Request {
    kind: AccessKind,
    fills_l1: bool,
    is_fence: bool,
    /// The cycle in which the request leaves the SM.
    leaves: u64,
    lines: Range<usize>,
}

impl Request {
    pub fn is_fence(&self) -> bool {
        self.is_fence
    }
}

pub enum Route {
    /// The result can be used in this cycle.
    Done(u64),
    ToL2(Request),
}

pub struct MemoryPort {
    l1: Cache,
    l1_latency: u64,
    tags_per_cycle: u64,
    /// Look-ups that have been made beyond a whole number of cycles.
    tag_slots_owed: u64,
    keeps_written_lines: bool,
    /// The sectors of its line that a miss fetches besides its own.
    always_fetched: u8,
    from_l2: Option<Bus>,
    shared_latency: u64,
    /// How much longer a texture fetch takes than a load.
    texture_delay: u64,
    l2_latency: u64,
    /// The first cycle that no queued instruction takes.
    free_at: u64,
    /// When each of the last instructions leaves the queue, in a ring. There is room for one from every
    /// warp, so polling warps cannot lock out a warp that the arbiter ranks lower.
    queue: Vec<u64>,
    oldest: usize,
    /// Sectors for which L2's response has not arrived.
    outstanding: u32,
    most_outstanding: u32,
    /// The sector count of each response whose arrival cycle is known.
    responses: EventQueue<u32>,
    last_write_done: u64,
    /// The lines of this window's requests, each with the cycle of L2's response once that is known.
    /// A line already in flight has no sectors.
    lines: Vec<(Sectors, u64)>,
    scratch: Vec<Sectors>,
    /// By warp slot of the SM.
    pub by_warp: Vec<L1Counts>,
    /// What L1 has done and a policy has yet to be told, if any policy asks.
    pub events: Option<L1Events>,
}

/// The warp that makes an access.
#[derive(Clone, Copy)]
pub struct Requester {
    /// The warp's slot in its SM.
    pub slot: usize,
    /// See [`local_base`].
    pub local_base: u64,
}

impl MemoryPort {
    pub fn new(chip: &Chip) -> Self {
        // Twice this SM's share of what must be in flight to keep DRAM or L2 busy.
        let dram = 1000 * u64::from(chip.dram_gb_per_s) * u64::from(chip.dram_latency)
            / u64::from(chip.clock_mhz);
        let l2 = u64::from(chip.l2_bytes_per_cycle) * u64::from(chip.l2_latency);
        let share = 2 * dram.max(l2) / SECTOR_BYTES / u64::from(chip.sms);
        Self {
            l1: Cache::new(0),
            l1_latency: chip.l1_latency.into(),
            tags_per_cycle: chip.l1_tags_per_cycle.into(),
            tag_slots_owed: 0,
            keeps_written_lines: chip.l1_keeps_written_lines,
            always_fetched: if chip.l1_fetches_whole_lines { 0b1111 } else { 0 },
            from_l2: (chip.l1_fill_bytes_per_cycle > 0)
                .then(|| Bus::new(chip.l1_fill_bytes_per_cycle.into(), 1)),
            shared_latency: chip.shared_latency.into(),
            texture_delay: u64::from(chip.texture_latency.saturating_sub(chip.l1_latency))
                .saturating_sub(TEXTURE_PASSES),
            l2_latency: chip.l2_latency.into(),
            free_at: 0,
            queue: vec![0; chip.warps_per_sm as usize],
            oldest: 0,
            outstanding: 0,
            most_outstanding: match chip.l1_miss_sectors {
                0 => share.clamp(LANES as u64, 1 << 16) as u32,
                stated => stated,
            },
            responses: EventQueue::default(),
            last_write_done: 0,
            lines: Vec::new(),
            scratch: Vec::new(),
            by_warp: vec![L1Counts::default(); chip.warps_per_sm as usize],
            events: None,
        }
    }

    /// Empties L1 for a kernel whose blocks may take `shared` bytes of this SM in all.
    pub fn start_kernel(&mut self, chip: &Chip, shared: u32) {
        let bytes = chip.l1_bytes.saturating_sub(if chip.l1_holds_shared { shared } else { 0 });
        self.l1 = Cache::new((u64::from(bytes) / LINE_BYTES) as usize);
    }

    /// `None` if the port takes instructions in cycle `now`. Otherwise when to check again.
    #[inline]
    pub fn busy_until(&mut self, now: u64) -> Option<u64> {
        while let Some(sectors) = self.responses.pop(now) {
            self.outstanding -= sectors;
        }
        if self.outstanding >= self.most_outstanding {
            return Some(self.responses.next());
        }
        Some(self.queue[self.oldest]).filter(|&leaves| leaves > now)
    }

    /// How full the miss queue is, in percent, as [`Self::busy_until`] last found. The second value is
    /// when that changes, unless an access comes first.
    pub fn miss_queue(&self) -> (u64, u64) {
        let percent = 100 * u64::from(self.outstanding) / u64::from(self.most_outstanding);
        (percent.min(100), self.responses.next())
    }

    /// `None` if all the port's work is done by cycle `now`, as [`Self::busy_until`] last found.
    /// Otherwise when to check again.
    pub fn idle_at(&self, now: u64) -> Option<u64> {
        (self.outstanding > 0)
            .then(|| self.responses.next())
            .or((self.free_at > now).then_some(self.free_at))
    }

    /// The most bytes in one burst of a context save or restore, if such a burst fits now. Two fill
    /// the miss queue, so that memory serves one while the other's response is on its way.
    pub fn room_for_burst(&self) -> Option<u64> {
        let sectors = self.most_outstanding.div_ceil(2);
        (self.outstanding <= self.most_outstanding - sectors)
            .then_some(u64::from(sectors) * SECTOR_BYTES)
    }

    /// Accepts `bytes` of a context save or restore, which stay outstanding until the cycle that
    /// [`Self::serve_stream`] returns.
    pub fn stream(&mut self, bytes: u64) {
        self.outstanding += bytes.div_ceil(SECTOR_BYTES) as u32;
    }

    /// Has L2 move what [`Self::stream`] took in cycle `now`, and returns when that is done.
    pub fn serve_stream(&mut self, bytes: u64, now: u64, l2: &mut L2) -> u64 {
        let sectors = bytes.div_ceil(SECTOR_BYTES) as u32;
        let done = l2.stream(sectors, now);
        self.responses.push(done, sectors);
        done
    }

    /// Queues `passes` cycles of work, and returns the last of those cycles.
    #[inline]
    fn occupy(&mut self, now: u64, passes: u64) -> u64 {
        self.free_at = self.free_at.max(now) + passes.max(1);
        self.queue[self.oldest] = self.free_at;
        self.oldest = if self.oldest + 1 == self.queue.len() { 0 } else { self.oldest + 1 };
        self.free_at - 1
    }

    /// Accepts a fence that issued in cycle `now`. It completes after this SM's earlier writes.
    pub fn fence(&mut self, now: u64) -> Route {
        let leaves = self.occupy(now, 1);
        Route::ToL2(Request {
            kind: AccessKind::Load,
            fills_l1: false,
            is_fence: true,
            leaves,
            lines: 0..0,
        })
    }

    /// Accepts an access that issued in cycle `now`. An access without lanes is a shuffle.
    #[inline(always)]
    pub fn access(
        &mut self,
        access: &Access,
        warp: Requester,
        now: u64,
        traffic: &mut Traffic,
    ) -> Route {
        let mut passes = 0;
        if access.layout == Layout::OneRow {
            passes = 1;
        } else if access.shared != 0 {
            let offsets = access.addresses.map(|it| it as u32);
            passes = bank_passes(&offsets, access.shared, access.bytes, access.serialises_lanes());
            count_conflicts(passes, access.shared, access.bytes, traffic);
        }
        if access.constant != 0 {
            passes += distinct_addresses(&access.addresses, access.constant);
        }
        if !access.texels.is_empty() {
            passes += TEXTURE_PASSES;
        } else if access.global | access.local == 0 || access.remote != 0 {
            return Route::Done(self.occupy(now, passes) + self.shared_latency);
        }
        self.through_l1(access, warp, now, passes, traffic)
    }

    /// As [`Self::access`], for the `lanes` of a plain load from shared memory. Returns when its result
    /// can be used.
    #[inline(always)]
    pub fn load_shared(
        &mut self,
        load: &SharedLoad,
        lanes: u32,
        now: u64,
        traffic: &mut Traffic,
    ) -> u64 {
        let passes = bank_passes(&load.offsets, u32::MAX, load.bytes, false);
        count_conflicts(passes, lanes, load.bytes, traffic);
        self.occupy(now, passes) + self.shared_latency
    }

    /// The passes of an access to so many `lines`: the tags and the banks work side by side.
    #[inline(always)]
    fn l1_passes(&mut self, access: &Access, lines: u64) -> u64 {
        let is_plain = access.local == 0 && access.texels.is_empty();
        let for_banks = match access.layout {
            _ if self.tags_per_cycle == 1 || !is_plain => return lines,
            Layout::Dense => fewest_passes(u32::MAX, access.bytes),
            _ if lines == 1 && access.bytes <= 4 => 1,
            _ => l1_bank_passes(&access.addresses, access.global, access.bytes),
        };
        // Up to two lines take a cycle. Of more, all but the first are looked up at the full rate.
        let rate = self.tags_per_cycle;
        let for_tags = if lines > 2 { lines - 1 + rate } else { 0 };
        let slots = for_tags.max(for_banks * rate) + self.tag_slots_owed;
        self.tag_slots_owed = slots % rate;
        slots / rate
    }

    #[inline(always)]
    fn through_l1(
        &mut self,
        access: &Access,
        warp: Requester,
        now: u64,
        passes: u64,
        traffic: &mut Traffic,
    ) -> Route {
        let mut touched = std::mem::take(&mut self.scratch);
        touched.clear();
        if access.layout == Layout::Dense {
            let first = access.addresses[0];
            touched.extend(lines_of(first..first + LANES as u64 * u64::from(access.bytes)));
        } else {
            coalesce_global(access, &mut touched);
        }
        coalesce(access.texels.iter().copied(), &mut touched);
        let global_lines = touched.len();
        if access.local != 0 {
            coalesce(
                interleave(warp.local_base, &access.addresses, access.local, access.bytes),
                &mut touched,
            );
        }
        if access.kind == AccessKind::Atomic {
            count_updates(&access.addresses, access.updating_lanes(), &mut touched);
        }
        let passes = passes + self.l1_passes(access, touched.len() as u64);
        let leaves = self.occupy(now, passes)
            + if access.texels.is_empty() { 0 } else { self.texture_delay };

        let (first, mut ready) = (self.lines.len(), leaves + self.l1_latency);
        let is_load = access.kind == AccessKind::Load;
        let fills_l1 = is_load && !access.bypass_l1;
        let (mut hits, mut misses) = (0, 0);
        for (index, &sectors) in touched.iter().enumerate() {
            if fills_l1 {
                let (line, evicted) =
                    use_line(&mut self.l1, sectors, (warp.slot, &mut self.by_warp), traffic);
                if let Some((events, evicted)) = self.events.as_mut().zip(evicted) {
                    events.miss(warp.slot, sectors.line, evicted);
                }
                let missing = sectors.mask & !line.present;
                misses += u64::from(missing.count_ones());
                hits += u64::from((sectors.mask & line.present).count_ones());
                let missing =
                    if missing == 0 { 0 } else { missing | self.always_fetched & !line.present };
                if missing != 0 || line.ready == NEVER {
                    (line.present, line.ready) = (line.present | missing, NEVER);
                    self.lines.push((Sectors { mask: missing, ..sectors }, 0));
                } else {
                    ready = ready.max(line.ready);
                }
            } else if index >= global_lines {
                // Local memory is a warp's own, so its stores stay in L1.
                use_line(&mut self.l1, sectors, (warp.slot, &mut self.by_warp), traffic)
                    .0
                    .present |= sectors.mask;
            } else {
                if let Some(line) = self.l1.find(sectors.line).filter(|_| !is_load) {
                    match access.kind == AccessKind::Store && self.keeps_written_lines {
                        true => line.ready = NEVER,
                        false => line.present = 0,
                    }
                }
                self.lines.push((sectors, 0));
            }
        }
        self.scratch = touched;
        if let Some(events) = self.events.as_mut().filter(|_| hits > 0 && misses == 0) {
            events.hits.push(warp.slot);
        }
        self.by_warp[warp.slot] += L1Counts { hits, misses, evictions: 0 };
        (traffic.l1_hits, traffic.l1_misses) = (traffic.l1_hits + hits, traffic.l1_misses + misses);
        if self.lines.len() == first {
            return Route::Done(ready);
        }
        self.outstanding += self.lines[first..].iter().map(|it| it.0.slots()).sum::<u32>();
        // Sectors that hit in L1 but are still in flight may arrive later than those from L2.
        let leaves = leaves.max(ready.saturating_sub(self.l2_latency));
        Route::ToL2(Request {
            kind: access.kind,
            fills_l1,
            is_fence: false,
            leaves,
            lines: first..self.lines.len(),
        })
    }

    /// Has L2 serve a request that issued in cycle `now`. Returns a cycle before which its result
    /// cannot be used.
    #[inline]
    pub fn send(&mut self, request: &Request, now: u64, l2: &mut L2, traffic: &mut Traffic) -> u64 {
        let mut earliest = request.leaves + self.l2_latency;
        for (sectors, response_at) in &mut self.lines[request.lines.clone()] {
            if sectors.mask != 0 {
                *response_at = l2.access(*sectors, request.kind, now, traffic);
                earliest = earliest.max(*response_at);
            }
        }
        earliest
    }

    /// Takes L2's response to a request that was sent, and returns when its result can be used.
    /// Requests must come in the order of their issue.
    pub fn receive(&mut self, request: &Request, now: u64) -> u64 {
        let (mut done, mut count) = (request.leaves + self.l2_latency, 0);
        for &(sectors, from_l2) in &self.lines[request.lines.clone()] {
            let mut response_at = from_l2.max(request.leaves + self.l2_latency);
            if sectors.mask != 0 {
                count += sectors.slots();
                if let Some(bus) =
                    self.from_l2.as_mut().filter(|_| request.kind != AccessKind::Store)
                {
                    let delay = bus.delay(sectors.mask.count_ones(), now);
                    response_at = response_at.max(now + delay + self.l2_latency);
                }
            }
            match self.l1.find(sectors.line) {
                Some(line) if request.fills_l1 => {
                    response_at = response_at.max(if line.ready == NEVER { 0 } else { line.ready });
                    line.ready = response_at;
                }
                Some(line) if line.ready == NEVER && request.kind == AccessKind::Store => {
                    line.ready = now
                }
                _ => {}
            }
            done = done.max(response_at);
        }
        if count != 0 {
            self.responses.push(done, count);
        }
        if request.kind != AccessKind::Load {
            self.last_write_done = self.last_write_done.max(done);
        }
        if request.is_fence { done.max(self.last_write_done) } else { done }
    }

    /// Frees the requests' lines. Call this once every response has been received.
    pub fn all_received(&mut self) {
        self.lines.clear();
    }
}

#[inline(always)]
fn count_conflicts(passes: u64, lanes: u32, bytes: u32, traffic: &mut Traffic) {
    if passes > 1 {
        traffic.bank_conflicts += passes.saturating_sub(fewest_passes(lanes, bytes));
    }
}

/// Uses a line of L1 for the warp in `slot`, and counts what that evicts. On a miss, it also
/// returns the line that made room.
#[inline(always)]
fn use_line<'a>(
    l1: &'a mut Cache,
    sectors: Sectors,
    (slot, by_warp): (usize, &mut [L1Counts]),
    traffic: &mut Traffic,
) -> (&'a mut Line, Option<Line>) {
    let (line, found) = l1.touch(sectors.line);
    if found.age.is_none() {
        let is_lost = u64::from(found.evicted.present != 0);
        by_warp[usize::from(found.evicted.owner)].evictions += is_lost;
        traffic.l1_evictions += is_lost;
        line.owner = slot as u16;
    }
    (line, found.age.is_none().then_some(found.evicted))
}
