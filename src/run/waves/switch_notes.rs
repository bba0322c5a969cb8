//! A waveform's rows for context switches: whose state is saved and restored, and how much so far.

use indicatif::HumanCount;
use warpwright_device::Transfer;
use warpwright_hdl::sim::Simulator;
use warpwright_hdl::wave::{SaveFile, Waveform};

use super::notes::Notes;
use crate::plan::Plan;

pub struct SwitchNotes {
    /// By instance: the notes of its latest save and its latest restore.
    notes: Vec<[usize; 2]>,
}

impl SwitchNotes {
    pub fn new(instances: usize, notes: &mut Notes) -> Self {
        let of = |instance: usize| {
            let scope =
                if instances > 1 { format!("chip.switch{instance}") } else { "chip.switch".into() };
            ["saved", "restored"].map(|name| notes.add(&scope, name))
        };
        Self { notes: (0..instances).map(of).collect() }
    }

    pub fn record(&self, plan: &Plan, transfers: &[Transfer], waveform: &mut Waveform) {
        for &Transfer { cycle, instance, tsg, is_restored, bytes } in transfers {
            let note = self.notes[instance][usize::from(is_restored)];
            waveform.note(
                cycle,
                note,
                format!("{} bytes of {}", HumanCount(bytes), plan.sharing.tsgs[tsg].name),
            );
        }
    }

    /// Adds the notes, and the signals of each runlist and of the first traced SM's preemption unit.
    pub fn show(&self, save: &mut SaveFile, notes: &Notes, simulator: &Simulator) {
        let scopes_with = |name: &'static str| {
            simulator.traced().iter().filter(move |it| it.name == name).map(|it| &it.scope)
        };
        save.group("context switch", true, |save| {
            for scope in scopes_with("turn_is_over") {
                ["phase", "current", "cause"].iter().for_each(|name| save.signal(scope, name));
            }
            notes.show(save, self.notes.concat());
            for scope in scopes_with("word_item").take(1) {
                let names = [
                    "mode",
                    "word_item",
                    "word_slot",
                    "word_warp",
                    "request_kind",
                    "request_bytes",
                ];
                names.iter().for_each(|name| save.signal(scope, name));
            }
        });
    }
}
