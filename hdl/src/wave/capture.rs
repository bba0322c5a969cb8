//! A waveform in memory, so that the waveforms of two runs can go into one file.

use std::cell::RefCell;
use std::io;
use std::rc::Rc;

use super::names::under_top;
use super::sink::{Declaration, Sample, Sink};

/// Keeps what it is given. Its clones share that.
#[derive(Clone, Default)]
pub struct Capture(Rc<RefCell<Captured>>);

#[derive(Default)]
struct Captured {
    variables: Vec<Declaration>,
    now: u64,
    changes: Vec<(u64, usize, Kept)>,
}

enum Kept {
    Bits(Box<[u64]>),
    Unknown,
    Text(Box<str>),
}

impl Capture {
    /// Writes each of `runs` to `sink`, under the top scope that is named beside it.
    pub fn merge(runs: &[(&str, Capture)], mut sink: Box<dyn Sink>) -> io::Result<()> {
        let (mut variables, mut changes) = (Vec::new(), Vec::new());
        let end = runs.iter().map(|it| it.1.0.borrow().now).max().unwrap_or(0);
        for (top, run) in runs {
            let (run, first) = (run.0.take(), variables.len());
            let renamed = |it: Declaration| Declaration { path: under_top(top, &it.path), ..it };
            variables.extend(run.variables.into_iter().map(renamed));
            changes
                .extend(run.changes.into_iter().map(|(time, at, value)| (time, first + at, value)));
        }
        changes.sort_by_key(|it| it.0);
        sink.declare(&variables)?;
        for together in changes.chunk_by(|a, b| a.0 == b.0) {
            sink.advance(together[0].0)?;
            for (_, variable, value) in together {
                let sample = match value {
                    Kept::Bits(words) => Sample::Bits(words),
                    Kept::Unknown => Sample::Unknown,
                    Kept::Text(text) => Sample::Text(text),
                };
                sink.change(*variable, sample)?;
            }
        }
        sink.advance(end)?;
        sink.finish()
    }
}

impl Sink for Capture {
    fn declare(&mut self, variables: &[Declaration]) -> io::Result<()> {
        self.0.borrow_mut().variables = variables.into();
        Ok(())
    }

    fn advance(&mut self, picoseconds: u64) -> io::Result<()> {
        self.0.borrow_mut().now = picoseconds;
        Ok(())
    }

    fn change(&mut self, variable: usize, sample: Sample) -> io::Result<()> {
        let Captured { now, changes, .. } = &mut *self.0.borrow_mut();
        let value = match sample {
            Sample::Bits(words) => Kept::Bits(words.into()),
            Sample::Unknown => Kept::Unknown,
            Sample::Text(text) => Kept::Text(text.into()),
        };
        changes.push((*now, variable, value));
        Ok(())
    }

    fn finish(self: Box<Self>) -> io::Result<()> {
        Ok(())
    }
}
