//! The text variables of a waveform, which say in words what its signals cannot.

use warpwright_hdl::wave::{Note, SaveFile};

/// The notes that a waveform declares. A note is known by its place among them.
#[derive(Default)]
pub struct Notes {
    pub all: Vec<Note>,
    /// Once the waveform is complete: whether each has had any text.
    pub is_used: Vec<bool>,
}

impl Notes {
    pub fn add(&mut self, scope: &str, name: impl Into<String>) -> usize {
        self.add_with_width(scope, name, None)
    }

    pub fn add_with_width(
        &mut self,
        scope: &str,
        name: impl Into<String>,
        width: Option<usize>,
    ) -> usize {
        self.all.push(Note { scope: scope.into(), name: name.into(), width });
        self.all.len() - 1
    }

    pub fn used(&self, notes: impl IntoIterator<Item = usize>) -> Vec<&Note> {
        notes.into_iter().filter(|&it| self.is_used[it]).map(|it| &self.all[it]).collect()
    }

    /// Adds those of `notes` that have had any text.
    pub fn show(&self, save: &mut SaveFile, notes: impl IntoIterator<Item = usize>) {
        self.used(notes).into_iter().for_each(|it| save.signal(&it.scope, &it.name));
    }
}
