//! What a warp does or waits for, in the words that waveforms and pages share.

use std::path::Path;

use rustc_hash::FxHashMap;
use warpwright_device::{Divergence, Owner, Producer, Stall, Supplier, WarpState};
use warpwright_isa::{Instruction, Program, Unit};

pub fn triple([x, y, z]: [u32; 3]) -> String {
    format!("({x}, {y}, {z})")
}

/// As a diagnosis names a warp.
pub fn owner_in_words(Owner { kernel, block, warp }: &Owner) -> String {
    format!("{kernel} block {} warp {warp}", triple(*block))
}

/// Keeps its texts, since finding an instruction's line takes a pass over its file.
#[derive(Default)]
pub struct WarpWords {
    lines: FxHashMap<u32, String>,
    states: FxHashMap<WarpState, String>,
}

/// The opcode, and then the operands.
fn parts(text: &str) -> (&str, &str) {
    fn first_word(text: &str) -> (&str, &str) {
        text.split_once(' ').unwrap_or((text, ""))
    }
    first_word(if text.starts_with('@') { first_word(text).1 } else { text })
}

fn names(operands: &str) -> impl Iterator<Item = &str> {
    operands
        .split(|it: char| !it.is_alphanumeric() && !"%_$".contains(it))
        .filter(|it| !it.is_empty())
}

/// The register by which the statement `waiting` depends on the statement `producer`. The scoreboard's
/// entries have no names, and lowering may have folded a move between the two.
fn register_between<'a>(producer: &'a str, waiting: &str) -> &'a str {
    let operands = parts(producer).1;
    let results =
        operands.split(if operands.starts_with('{') { '}' } else { ',' }).next().unwrap_or("");
    let shared = names(results).find(|&result| names(waiting).any(|it| it == result));
    shared.or(names(results).next()).unwrap_or("a result")
}

fn unit_in_words(unit: Unit) -> String {
    match unit {
        Unit::Shared | Unit::Global => "memory port".into(),
        _ => format!("{unit:?} unit").to_lowercase(),
    }
}

impl WarpWords {
    /// `file:line` without the file's folder, in the CUDA source if the PTX says.
    pub fn line(&mut self, program: &Program, pc: u32) -> String {
        let Some(Instruction { origin, place, .. }) = program.instructions.get(pc as usize) else {
            return "the end".into();
        };
        let line = || {
            let whole = origin.as_ref().map_or_else(|| place.to_string(), ToString::to_string);
            Path::new(&whole).file_name().unwrap_or_default().to_string_lossy().into()
        };
        self.lines.entry(pc).or_insert_with(line).clone()
    }

    /// The instruction at `pc`, with the next if they issued as a pair.
    pub fn issued(program: &Program, pc: u32, is_pair: bool) -> String {
        let code = &program.instructions[pc as usize..=pc as usize + usize::from(is_pair)];
        Vec::from_iter(code.iter().map(Instruction::text)).join(" + ")
    }

    /// The instruction with its line, and what keeps it from issuing.
    pub fn state(&mut self, program: &Program, state: WarpState) -> String {
        let (stall, pc, producer) = match state {
            WarpState::Issued { pc, is_pair, .. } => {
                return format!(
                    "{} {}",
                    self.line(program, pc),
                    Self::issued(program, pc, is_pair)
                );
            }
            WarpState::Stalled { stall: Stall::Draining, .. } => {
                return "has ended, and waits for its last results".into();
            }
            WarpState::Stalled { stall: Stall::Switching, .. } => {
                return "is halted with its SM".into();
            }
            WarpState::Stalled { pc: None, .. } => return String::new(),
            WarpState::Stalled { stall, pc: Some(pc), producer } => (stall, pc, producer),
        };
        if let Some(known) = self.states.get(&state) {
            return known.clone();
        }
        let waiting = &program.instructions[pc as usize];
        let cause = match (stall, producer) {
            (_, Some(producer)) => self.hazard(program, waiting, producer),
            (Stall::Barrier, _) => "waits for other warps".into(),
            (Stall::Asynchronous, _) => "waits for asynchronous work, or sleeps".into(),
            (Stall::Fetch, _) => "is being fetched".into(),
            (Stall::UnitBusy, _) => format!("waits for the {}", unit_in_words(waiting.unit)),
            (Stall::NotSelected, _) => "is ready, and waits for the arbiter".into(),
            _ => "waits for the scoreboard".into(),
        };
        let text = format!("{} {} {cause}", self.line(program, pc), waiting.text());
        self.states.entry(state).or_insert(text).clone()
    }

    fn hazard(
        &mut self,
        program: &Program,
        waiting: &Instruction,
        Producer { pc, supplier }: Producer,
    ) -> String {
        let producer = &program.instructions[pc as usize];
        let [text, own] = [producer, waiting]
            .map(|it| Vec::from_iter(it.place.text().split_whitespace()).join(" "));
        let by = format!(
            "{} at {}",
            producer.lowered_to.unwrap_or(parts(&text).0),
            self.line(program, pc)
        );
        let level = match supplier {
            Supplier::Pipeline | Supplier::Port => None,
            Supplier::L1 => Some("L1"),
            Supplier::L2 => Some("L2"),
            Supplier::Dram => Some("DRAM"),
            Supplier::OtherSm => Some("another SM"),
        };
        let from = level.map_or(by.clone(), |level| format!("{level} ({by})"));
        let is_among = |entries: &[_]| producer.writes.iter().any(|it| entries.contains(it));
        let register = register_between(&text, &own);
        if producer.is_fence() {
            format!("follows the fence {by}")
        } else if is_among(&waiting.reads) {
            format!("needs {register} from {from}")
        } else if is_among(&waiting.writes) {
            format!("would overwrite {register}, which is still due from {from}")
        } else {
            format!("shares a scoreboard entry with {register} from {from}")
        }
    }

    /// Each path's lanes and line, and the running path's join. Empty for a warp that has not diverged.
    pub fn divergence(
        &mut self,
        program: &Program,
        Divergence { splits, join }: &Divergence,
    ) -> String {
        let mut paths = Vec::new();
        for (place, split) in splits.iter().enumerate().filter(|it| it.1.lanes != 0) {
            let verb = match place {
                0 => "runs",
                _ if split.is_syncing => "syncs at",
                _ => "waits at",
            };
            paths.push(format!("{:08x} {verb} {}", split.lanes, self.line(program, split.pc)));
        }
        let join = match join {
            _ if paths.is_empty() => return String::new(),
            &Some(pc) => format!("join at {}", self.line(program, pc)),
            None => "no join".into(),
        };
        format!("{}; {join}", paths.join(", "))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_register_is_the_result_that_the_waiting_statement_names() {
        for (producer, waiting, register) in [
            ("ld.global.v2.f32 {%f1, %f12}, [%rd1]", "add.f32 %f3, %f12, 1.0", "%f12"),
            ("@!%p1 setp.lt.u32 %p2|%p3, %r1, 4", "@%p3 bra done", "%p3"),
            ("mul.lo.u32 tmp, %r1, 4", "st.shared.u32 [copy], 1", "tmp"),
        ] {
            assert_eq!(register_between(producer, waiting), register);
        }
    }
}
