//! A waveform's rows for each partition: what issues, why each warp does not, whose it is, and its paths.

use std::collections::BTreeMap;

use warpwright_device::{Change, Stall, WarpChange, WarpState};
use warpwright_hdl::sim::Simulator;
use warpwright_hdl::wave::{NoteValue, SaveFile, Waveform};
use warpwright_isa::Program;

use super::notes::Notes;
use crate::report::{WarpWords, owner_in_words};

/// The rows that GTKWave's window has for the partitions, before it must be scrolled.
const ROWS_IN_VIEW: usize = 32;
const ISSUE: &str = "ISSUE";

/// By [`Stall::ALL`]: X11 colours that are dark enough for GTKWave's white text.
const COLOURS: [&str; Stall::COUNT] = [
    "RoyalBlue3",
    "DarkGoldenrod4",
    "purple3",
    "cyan4",
    "maroon",
    "OrangeRed3",
    "DarkOliveGreen",
    "gray30",
    "SlateGray4",
];

/// GTKWave colours only numbers. So each state is also a code: 0 for an empty slot, this, or a stall's.
const ISSUE_CODE: u64 = 1;
const CODE_WIDTH: usize = 4;

fn code_of(stall: Stall) -> u64 {
    ISSUE_CODE + 1 + stall as u64
}

/// A GTKWave translate filter from the codes to their names and colours.
pub fn colour_filter() -> String {
    let stalls =
        Stall::ALL.into_iter().zip(COLOURS).map(|(it, colour)| (code_of(it), colour, it.name()));
    let states = [(0, "black", "-"), (ISSUE_CODE, "green4", ISSUE)].into_iter().chain(stalls);
    states.map(|(code, colour, name)| format!("{code} ?{colour}?{name}\n")).collect()
}

/// A partition's notes. Each `Vec` is by warp slot, and is empty if its unit is not traced.
#[derive(Default)]
struct PartitionNotes {
    scope: String,
    /// The instruction, and its lanes.
    issued: Vec<usize>,
    states: Vec<usize>,
    codes: Vec<usize>,
    reasons: Vec<usize>,
    owners: Vec<usize>,
    splits: Vec<usize>,
    /// The slot that issued last.
    issuer: usize,
}

#[derive(Default)]
pub struct WarpNotes {
    /// By SM and partition.
    partitions: BTreeMap<(usize, usize), PartitionNotes>,
    words: WarpWords,
}

/// The SM, the partition and the unit within it, from a path such as `chip.sm3.partition1.arbiter`.
fn position(scope: &str) -> Option<((usize, usize), Option<&str>)> {
    let mut names = scope.splitn(4, '.').skip(1);
    let mut number = |unit| names.next()?.strip_prefix(unit)?.parse().ok();
    Some(((number("sm")?, number("partition")?), names.next()))
}

impl WarpNotes {
    pub fn new(simulator: &Simulator, warps: usize, notes: &mut Notes) -> Self {
        let mut made = Self::default();
        for scope in simulator.traced().chunk_by(|a, b| a.scope == b.scope).map(|it| &it[0].scope) {
            let Some((place @ (sm, p), unit)) = position(scope) else { continue };
            let mut add = |name: fn(usize) -> String| {
                Vec::from_iter((0..warps).map(|it| notes.add(scope, name(it))))
            };
            if !matches!(unit, None | Some("convergence" | "simt_stack" | "arbiter")) {
                continue;
            }
            let own = made.partitions.entry(place).or_default();
            own.scope = format!("chip.sm{sm}.partition{p}");
            match unit {
                None if own.states.is_empty() => {
                    own.states = add(|slot| format!("warp{slot}"));
                    own.reasons = add(|slot| format!("warp{slot}_why"));
                    own.owners = add(|slot| format!("warp{slot}_owner"));
                    let codes = format!("{scope}.state_codes");
                    own.codes = (0..warps)
                        .map(|slot| {
                            notes.add_with_width(&codes, format!("warp{slot}"), Some(CODE_WIDTH))
                        })
                        .collect();
                    own.issued = ["instruction", "lanes"].map(|name| notes.add(scope, name)).into();
                }
                Some("convergence" | "simt_stack") if own.splits.is_empty() => {
                    own.splits = add(|slot| format!("splits_{slot}"));
                }
                _ => {}
            }
        }
        made
    }

    pub fn partitions(&self) -> impl Iterator<Item = (usize, usize)> {
        self.partitions.keys().copied()
    }

    pub fn record(&mut self, program: &Program, changes: Vec<WarpChange>, waveform: &mut Waveform) {
        for WarpChange { cycle, sm, partition, slot, change } in changes {
            let own = self.partitions.get_mut(&(sm, partition)).expect("only these are monitored");
            let mut note = |notes: &[usize], at: usize, text: String| {
                notes
                    .get(at)
                    .into_iter()
                    .for_each(|&note| waveform.note(cycle, note, text.clone()));
            };
            let state = match change {
                Change::Owner(owner) => {
                    note(&own.owners, slot, owner.as_ref().map(owner_in_words).unwrap_or_default());
                    continue;
                }
                Change::Divergence(it) => {
                    note(&own.splits, slot, self.words.divergence(program, &it));
                    continue;
                }
                Change::State(state) => state,
            };
            note(
                &own.reasons,
                slot,
                state.map(|it| self.words.state(program, it)).unwrap_or_default(),
            );
            let (code, name) = match state {
                None => (0, ""),
                Some(WarpState::Issued { .. }) => (ISSUE_CODE, ISSUE),
                Some(WarpState::Stalled { stall, .. }) => (code_of(stall), stall.name()),
            };
            note(&own.states, slot, name.into());
            if let Some(WarpState::Issued { pc, lanes, is_pair }) = state {
                note(
                    &own.issued,
                    0,
                    format!("w{slot} {}", WarpWords::issued(program, pc, is_pair)),
                );
                note(&own.issued, 1, format!("{lanes:08x}"));
                own.issuer = slot;
            } else if own.issuer == slot {
                (0..2).for_each(|at| note(&own.issued, at, String::new()));
            }
            own.codes
                .get(slot)
                .into_iter()
                .for_each(|&it| waveform.note(cycle, it, NoteValue::Number(code)));
        }
    }

    /// Whether any warp's rows have text.
    pub fn has_warps(&self, notes: &Notes) -> bool {
        self.partitions
            .values()
            .flat_map(|it| it.states.iter().chain(&it.splits))
            .any(|&it| notes.is_used[it])
    }

    /// Adds a group for each partition that has had a warp. Only so many start
    /// open as fit the window. With `is_brief`, only the issue and its grant start open.
    pub fn show(&self, save: &mut SaveFile, notes: &Notes, colours: &str, is_brief: bool) {
        let is_idle = |it: &&PartitionNotes| {
            !it.states.is_empty() && notes.used(it.states.clone()).is_empty()
        };
        let mut rows = 0;
        for (place, own) in self.partitions.values().filter(|it| !is_idle(it)).enumerate() {
            let (states, arbiter) =
                (notes.used(own.states.clone()), format!("{}.arbiter", own.scope));
            let own_rows = 9 + 3 * states.len();
            rows += own_rows;
            let title = own.scope.trim_start_matches("chip.");
            save.group(&format!("{title} issue"), place == 0 || rows <= ROWS_IN_VIEW, |save| {
                notes.show(save, own.issued.clone());
                ["request", "grant"].into_iter().for_each(|name| save.mask(&arbiter, name));
                save.group("arbiter state", !is_brief && states.is_empty(), |save| {
                    save.state(&arbiter)
                });
                save.group("paths", !is_brief, |save| notes.show(save, own.splits.clone()));
                save.group("warps", !is_brief, |save| {
                    for slot in (0..own.states.len()).filter(|&it| notes.is_used[own.states[it]]) {
                        let code = &notes.all[own.codes[slot]];
                        save.translated(&code.scope, &code.name, colours);
                        notes.show(save, [own.reasons[slot]]);
                    }
                });
                save.group("owners", !is_brief && own_rows <= ROWS_IN_VIEW, |save| {
                    notes.show(save, own.owners.clone())
                });
            });
        }
    }
}
