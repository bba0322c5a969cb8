//! Waveforms as text, for tests that show what they check.

use super::MAX_BINARY_WIDTH;
use crate::build::shape::Format;
use crate::sim::{Change, Traced};

/// The first `cycles` of `signals`, each under the name beside it.
pub fn draw(signals: &[(&str, &Traced)], history: &[Change], cycles: u64) -> String {
    let row = |signal| sample(signal, history, 0..cycles, |words| show(signal, words));
    let rows: Vec<_> = signals.iter().map(|it| row(it.1)).collect();
    let longest = rows.iter().flatten().map(String::len).max().unwrap_or(0);
    let room = longest.max(cycles.to_string().len()).max(2);
    let margin = 1 + signals.iter().map(|(name, _)| name.len()).max().unwrap_or(0).max(5);

    let numbers: String = (0..cycles).map(|cycle| format!(" {cycle:<room$}")).collect();
    let mut lines = vec![format!("{:margin$}{numbers}", "cycle")];
    for ((name, signal), row) in signals.iter().zip(&rows) {
        let is_line = signal.shape.width == 1 && signal.shape.format == Format::Bits;
        let mut line = format!("{name:margin$}");
        for (cycle, value) in row.iter().enumerate() {
            let changed = cycle > 0 && row[cycle - 1] != *value;
            if is_line {
                let (edge, level) = if value == "1" { ("/", "‾") } else { ("\\", "_") };
                line += if changed { edge } else { level };
                line += &level.repeat(room);
            } else if changed || cycle == 0 {
                line += &format!("|{value:<room$}");
            } else {
                line += &" ".repeat(room + 1);
            }
        }
        lines.push(line);
    }
    lines.iter().map(|line| line.trim_end()).collect::<Vec<_>>().join("\n")
}

/// What `read` makes of the words of `signal` in each of `cycles`, which ascend.
pub(crate) fn sample<T>(
    signal: &Traced,
    history: &[Change],
    cycles: impl IntoIterator<Item = u64>,
    read: impl Fn(&[u64]) -> T,
) -> Vec<T> {
    let mut changes =
        history.iter().filter(|change| signal.words().contains(&change.word)).peekable();
    let mut words = vec![0; signal.words().len()];
    let value_in = |cycle| {
        while let Some(change) = changes.next_if(|change| change.cycle <= cycle) {
            words[change.word - signal.first_word] = change.value;
        }
        read(&words)
    };
    cycles.into_iter().map(value_in).collect()
}

pub(super) fn show(signal: &Traced, words: &[u64]) -> String {
    match (signal.shape.format, words) {
        (Format::Enum(names), &[value]) if value < names.len() as u64 => {
            names[value as usize].into()
        }
        (Format::Enum(_) | Format::Number, &[value]) => value.to_string(),
        (_, &[value]) if signal.shape.width <= MAX_BINARY_WIDTH => {
            format!("{value:0width$b}", width = signal.shape.width)
        }
        _ => {
            let digits: String = words.iter().rev().map(|word| format!("{word:016x}")).collect();
            digits[digits.len() - signal.shape.width.div_ceil(4)..].into()
        }
    }
}
