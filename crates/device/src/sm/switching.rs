//! The memory side of an SM's context saves and restores: stores each image and times its transfer.
//!
//! When the netlist saves the word for a warp or a block, the warp's registers or the block's
//! shared and tensor memory move into the image with it. The bytes that the netlist requests take
//! the bandwidth, through the SM's [DMA engine](super::dma).

use std::sync::Mutex;

use rustc_hash::FxHashMap;
use warpwright_hdl::Bundle;
use warpwright_hdl::sim::{Domain, NEVER};
use warpwright_lanes::{Block, Warp};
use warpwright_rtl::front_end::partner;
use warpwright_rtl::messages::CtxswOpcode;
use warpwright_rtl::sm::preemption::{Item, Mode, TransferKind, Word};

use super::{BlockName, Sm, WarpSlot};
use crate::Grid;
use crate::env::Env;
use crate::wiring::read;

/// One SM's saved context.
#[derive(Default)]
pub struct Image {
    /// The saved words, as a stack. Their payloads are concatenated in `payloads`.
    words: Vec<(Word<u64>, Contents)>,
    payloads: Vec<u64>,
    warps: Vec<WarpSlot>,
    halted_at: u64,
}

enum Contents {
    Nothing,
    /// The last of the image's `warps`.
    Warp,
    Block {
        lanes: Box<Block>,
        grid: Grid,
        index: u32,
    },
}

/// The saved images, by context and by the SM on which the dispatcher placed the blocks. An image
/// is complete long before any SM restores it, so the order in which host threads take the lock
/// does not matter.
#[derive(Default)]
pub struct Images(Mutex<FxHashMap<(u64, usize), Image>>);

impl Image {
    pub fn block_mut(&mut self, name: BlockName) -> Option<&mut Block> {
        self.words.iter_mut().find_map(|(_, contents)| match contents {
            Contents::Block { lanes, grid, .. } if (grid.op, lanes.index) == name => {
                Some(&mut **lanes)
            }
            _ => None,
        })
    }
}

impl Images {
    /// Applies `act` to a saved block. `None` if no image has the block.
    pub fn with_block<T>(&self, name: BlockName, act: impl FnOnce(&mut Block) -> T) -> Option<T> {
        let mut images = self.0.lock().expect("no SM panics");
        images.values_mut().find_map(|image| image.block_mut(name)).map(act)
    }
}

pub struct Switching {
    pub mode: u64,
    /// False from the start of a save to the end of a restore.
    pub is_fully_resident: bool,
    /// When the resident warps last stopped issuing.
    pub halted_at: u64,
    pub image: Image,
    /// The register files that restored warps have replaced, for the slots that a save empties.
    spare_lanes: Vec<Warp>,
}

impl Default for Switching {
    fn default() -> Self {
        Self {
            mode: Mode::Running.into(),
            is_fully_resident: true,
            halted_at: 0,
            image: Image::default(),
            spare_lanes: Vec::new(),
        }
    }
}

impl Switching {
    #[inline(always)]
    pub fn is(&self, mode: Mode) -> bool {
        self.mode == mode as u64
    }
}

impl Sm {
    /// Tracks the preemption unit's mode.
    #[inline(always)]
    pub(super) fn observe_switching(&mut self, env: &Env, domain: &mut Domain) {
        let mode = domain.get(env.wires.switching.mode);
        if mode != self.switching.mode {
            self.change_mode(env, mode, domain);
        }
        if !self.switching.is(Mode::Running) {
            self.due = self.due.min(domain.now());
        }
    }

    #[cold]
    fn change_mode(&mut self, env: &Env, mode: u64, domain: &mut Domain) {
        let (now, ctxsw) = (domain.now(), read(domain, env.wires.switching.ctxsw));
        let (sms, was_restoring) = (&self.instance_sms, self.switching.is(Mode::Restoring));
        let own = self.index - sms.start;
        let key = (
            ctxsw.context,
            sms.start + if ctxsw.is_swapped == 1 { partner(own, sms.len()) } else { own },
        );
        let images = || env.images.0.lock().expect("no SM panics");
        self.switching.mode = mode;
        if self.switching.is(Mode::Draining) {
            self.switching.halted_at = now;
            self.release_withheld(now);
            self.recheck_at(now);
        } else if self.switching.is(Mode::Saving) {
            self.compute_stretches(env);
            self.switching.image.warps.reserve(self.partitions.len() * self.warp_slots_used);
            self.switching.is_fully_resident = false;
        } else if self.switching.is(Mode::Restoring) {
            let image = images().remove(&key).expect("only what was saved is restored");
            (self.switching.halted_at, self.switching.is_fully_resident) = (image.halted_at, false);
            self.switching.image = image;
        } else if self.switching.is(Mode::Running) {
            self.resume(now);
        } else if was_restoring {
            self.switching.is_fully_resident = true;
        } else if ctxsw.opcode == CtxswOpcode::Save as u64 {
            let image = Image {
                halted_at: self.switching.halted_at,
                ..std::mem::take(&mut self.switching.image)
            };
            images().insert(key, image);
        } else {
            let spans = self.blocks.iter().filter_map(|slot| slot.span);
            self.discarded.extend(spans.map(|span| (span.op, span.block)));
            (0..self.blocks.len())
                .for_each(|slot| self.end_span(slot, self.switching.halted_at, false));
        }
        if !self.switching.is_fully_resident {
            self.has_faulted = false;
        }
        domain.set(env.wires.switching.ready, (!self.switching.is_fully_resident).into());
    }

    /// Restarts the resident blocks' spans. Time spent switched out does not count as waiting.
    fn resume(&mut self, now: u64) {
        self.switching.is_fully_resident = true;
        let spans = self.blocks.iter_mut().filter_map(|slot| slot.span.as_mut());
        if spans.map(|span| span.start = now).count() > 0 {
            let warps = self.partitions.iter_mut().flat_map(|partition| &mut partition.warps);
            warps.for_each(|warp| warp.last_issue += now - self.switching.halted_at);
        }
    }

    /// Drives the preemption unit's inputs for this cycle. Returns when to drive them next.
    #[inline(never)]
    pub(super) fn drive_switching(&mut self, env: &Env, domain: &mut Domain) -> u64 {
        let (now, wires) = (domain.now(), &env.wires.switching);
        let (kind, is_restored) =
            (domain.get(wires.request.kind), self.switching.is(Mode::Restoring));
        if kind == TransferKind::Data as u64 {
            self.dma.request(domain.get(wires.request.bytes), now);
        } else if kind == TransferKind::Word as u64 {
            self.dma.request(wires.word_bytes, now);
            match is_restored {
                true => self.restore_word(env, domain),
                false => self.save_word(env, domain),
            }
        }
        let burst_at = self.dma.advance(&mut self.port, now, is_restored);
        let idle_at = self.port.idle_at(now).or(self.async_ops.idle_at(now));
        domain.set(wires.is_busy, (idle_at.is_some() || !self.dma.is_empty()).into());
        if kind == TransferKind::None as u64 {
            idle_at.unwrap_or(NEVER).min(burst_at)
        } else {
            now + 1
        }
    }

    fn save_word(&mut self, env: &Env, domain: &Domain) {
        let wires = env.wires.switching.word;
        let word = read(domain, wires);
        let contents = if word.item == Item::Warp as u64 {
            let warp = &mut self.partitions[word.partition as usize].warps[word.warp as usize];
            let Switching { image, spare_lanes, .. } = &mut self.switching;
            let empty = image.warps.push_mut(WarpSlot::default());
            if let Some(lanes) = spare_lanes.pop() {
                empty.lanes = lanes;
            }
            std::mem::swap(warp, empty);
            Contents::Warp
        } else if word.item == Item::Block as u64 {
            let slot = &mut self.blocks[word.slot as usize];
            let index = slot.span.expect("a saved block is here").block;
            let grid = self.resident_kernels[slot.resident_kernel].grid.clone();
            let lanes = Box::new(std::mem::take(&mut slot.lanes));
            self.end_span(word.slot as usize, self.switching.halted_at, false);
            Contents::Block { lanes, grid, index }
        } else {
            Contents::Nothing
        };
        self.switching.image.words.push((word, contents));
        self.switching.image.payloads.extend(domain.words(wires.payload));
    }

    fn restore_word(&mut self, env: &Env, domain: &mut Domain) {
        let (wires, Image { words, payloads, warps, .. }) =
            (env.wires.switching.loaded, &mut self.switching.image);
        let (word, contents) = words.pop().expect("an image says how many words it has");
        wires.zip(word).map(|_, (slot, value)| domain.set(slot, value));
        let below = payloads.len() - domain.words(wires.payload).len();
        domain.set_words(wires.payload, &payloads[below..]);
        payloads.truncate(below);

        let slot = word.slot as usize;
        match contents {
            Contents::Block { lanes, grid, index } => {
                self.begin_span(env, slot, &grid, index, domain.now(), false);
                self.blocks[slot].lanes = *lanes;
            }
            Contents::Warp => {
                let warp = warps.pop().expect("it was saved with its word");
                let (partition, resident_kernel) = (
                    &mut self.partitions[word.partition as usize],
                    self.blocks[slot].resident_kernel,
                );
                self.warp_slots_used = self.warp_slots_used.max(word.warp as usize + 1);
                self.has_divergent_sync |= warp.divergent_sync.any();
                let warp = WarpSlot { resident_kernel, ..warp };
                let old = std::mem::replace(&mut partition.warps[word.warp as usize], warp);
                if self.switching.spare_lanes.len() < env.config.partitions * env.config.warps {
                    self.switching.spare_lanes.push(old.lanes);
                }
                partition.meter.assign(word.warp as usize, resident_kernel);
                self.introduce_warp(env, word.partition as usize, word.warp as usize, domain);
            }
            Contents::Nothing => {}
        }
    }
}
