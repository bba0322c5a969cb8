//! Tables for a terminal.

use comfy_table::{CellAlignment, Table, presets};

pub fn percent(share: f64) -> String {
    format!("{:.1}%", 100.0 * share)
}

/// Each row has a name and then its figures.
pub fn table<'a>(header: &[&str], rows: impl Iterator<Item = (&'a str, Vec<String>)>) -> String {
    let rows = rows.map(|(name, cells)| [vec![name.escape_debug().to_string()], cells].concat());
    draw(header, rows, CellAlignment::Right)
}

/// Every column holds words.
pub fn text_table<const N: usize>(
    header: [&str; N],
    rows: impl Iterator<Item = [String; N]>,
) -> String {
    draw(&header, rows.map(Vec::from), CellAlignment::Left)
}

fn draw(
    header: &[&str],
    rows: impl Iterator<Item = Vec<String>>,
    after_first: CellAlignment,
) -> String {
    let mut table = Table::new();
    table.load_style(presets::NOTHING);
    table.set_header(header.iter().map(|title| title.replace('_', " ")));
    table.add_rows(rows);
    for column in table.column_iter_mut() {
        column.set_padding((0, 2));
        column.set_cell_alignment(if column.index == 0 {
            CellAlignment::Left
        } else {
            after_first
        });
    }
    table.trim_fmt()
}
