//! Pages that need nothing but a browser: data as JSON, and the scripts in `page/` that draw it.

mod deadlines;
mod run;
mod timeline;
mod warps;

use std::io::{self, Write};

pub use run::{MOST_SPANS, Rerun, write_run};
use serde::Serialize;

use crate::compare::Comparison;

const HEAD: &str = concat!(
    r#"<!DOCTYPE html>
<html lang="en">
<meta charset="utf-8">
<meta name="viewport" content="width=device-width">
<title>Warpwright</title>
<style>
"#,
    include_str!("page/page.css"),
    "</style>\n<body>\n<noscript>This page is drawn by a script.</noscript>\n"
);

pub fn write_comparison(comparison: &Comparison, out: &mut dyn Write) -> io::Result<()> {
    write_page(comparison, &[include_str!("page/comparison.js")], "showComparison", out)
}

pub fn write_proofs(proofs: &impl Serialize, out: &mut dyn Write) -> io::Result<()> {
    write_page(proofs, &[include_str!("page/proofs.js")], "showProofs", out)
}

/// `show` is the function in `scripts` that is given the data.
fn write_page(
    data: &impl Serialize,
    scripts: &[&str],
    show: &str,
    out: &mut dyn Write,
) -> io::Result<()> {
    // Only `<` can end the script element. In JSON it occurs only in strings, so it can be escaped.
    let data = serde_json::to_string(data)?.replace('<', "\\u003c");
    let scripts = [&[include_str!("page/common.js")], scripts].concat().join("\n");
    writeln!(out, "{HEAD}<script id=\"data\" type=\"application/json\">{data}</script>")?;
    writeln!(out, "<script>\n\"use strict\";\n{scripts}")?;
    writeln!(out, "{show}(JSON.parse(document.getElementById(\"data\").text));\n</script>")
}
