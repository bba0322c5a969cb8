//! The text of a bench that replays recorded traffic.
//!
//! The traffic is packed into long constants, since a statement for each change would take
//! Verilator's C++ compiler minutes.

use super::expression::select;
use super::interface::{CLOCK, Hierarchy, RESET};
use super::layout::{Page, range};

const SLOT_BITS: usize = 32;
/// Slots in one of the simulator's words.
pub const HALVES: usize = 64 / SLOT_BITS;
/// Verilator copies a constant of more than 2,048 bits whole, rather than word by word.
const ENTRIES_IN_ROW: usize = 64;
const RUN: u32 = u32::MAX;

/// Declared by the bench itself.
const OWN_NAMES: [&str; 10] =
    ["dut", "slots", "traffic", "entry", "slot", "value", "cycle", "failed", "check", "clocked"];

#[derive(Clone, Copy)]
pub enum Entry {
    Set { slot: u32, value: u32 },
    Run { cycles: u32 },
}

pub fn slots_for(width: usize) -> usize {
    width.div_ceil(SLOT_BITS)
}

/// The first `gates` slots hold the enables that the recorded `instance` was clocked under.
pub fn text(hierarchy: &Hierarchy, instance: &str, gates: usize, entries: &[Entry]) -> String {
    let interface = &hierarchy.interfaces[&hierarchy.top];
    let module = hierarchy.module_names.clone().claim(&format!("{}_tb", interface.name));
    let mut names = super::names::Namespace::default();
    for taken in OWN_NAMES.into_iter().chain([CLOCK, RESET, &module]) {
        names.claim(taken);
    }
    let nets: Vec<_> = interface.ports.iter().map(|port| names.claim(&port.name)).collect();
    let widths = interface.ports.iter().map(|port| slots_for(port.shape.width));
    let (slots, rows) = (gates + widths.sum::<usize>(), entries.len().div_ceil(ENTRIES_IN_ROW));

    let mut page = Page::default();
    page.gap();
    page.line("`ifndef SYNTHESIS\n`ifndef YOSYS");
    page.line(format!(
        "// Replays the inputs of {}, and checks every output in every cycle.",
        instance.escape_default()
    ));
    page.open(format!("module {module};"));
    page.line(format!("reg {CLOCK} = 1'b0;"));
    page.line(format!("reg {RESET} = 1'b1;"));
    page.line("// This cycle's inputs and expected outputs.");
    page.line(format!("reg [31:0] slots [0:{}];", slots.max(1) - 1));
    let enables: Vec<_> = (0..gates).map(|gate| format!("slots[{gate}][0]")).collect();
    if gates > 0 {
        page.line(format!("wire clocked = {};", enables.join(" && ")));
    }
    page.gap();

    let (mut first_slot, mut outputs) = (gates, Vec::new());
    for (port, net) in interface.ports.iter().zip(&nets) {
        let (width, recorded) = (range(port.shape.width), from_slots(first_slot, port.shape.width));
        first_slot += slots_for(port.shape.width);
        if port.is_output {
            let expected = names.claim(&format!("{net}_expected"));
            page.line(format!("wire {width}{net};"));
            page.line(format!("wire {width}{expected} = {recorded};"));
            outputs.push((&port.name, net, expected));
        } else {
            page.line(format!("wire {width}{net} = {recorded};"));
        }
    }
    page.gap();
    page.open(format!("{} dut (", interface.name));
    let ports = interface.ports.iter().zip(&nets).map(|(port, net)| (&*port.name, &**net));
    let ports = [(CLOCK, CLOCK), (RESET, RESET)].into_iter().chain(ports);
    page.list(ports.map(|(port, net)| (format!(".{port}({net})"), None)).collect());
    page.close(");");

    page.gap();
    page.line("integer cycle = 0;");
    page.line("reg failed = 1'b0;");
    page.open("task check;");
    page.open("begin");
    for (port, net, expected) in outputs {
        page.open(format!("if ({net} !== {expected}) begin"));
        page.line("failed = 1'b1;");
        let message = format!("FAIL: cycle %0d: {port}: expected %h, actual %h");
        page.unbroken(&format!("$display(\"{message}\", cycle, {expected}, {net});"));
        page.close("end");
    }
    page.line("if (failed) $fatal;");
    page.close("end");
    page.close("endtask");

    page.gap();
    page.line(format!(
        "// An entry is a slot and its new value, or {RUN:x} and a number of cycles to run."
    ));
    page.line(format!("reg [{}:0] traffic [0:{}];", 64 * ENTRIES_IN_ROW - 1, rows.max(1) - 1));
    page.line("reg [31:0] slot, value;");
    page.line("integer entry;");
    page.open("initial begin");
    replay(&mut page, slots, entries.len(), if gates > 0 { "clocked" } else { "1'b1" });
    page.close("end");
    page.gap();
    page.open("initial begin");
    for (index, entries) in entries.chunks(ENTRIES_IN_ROW).enumerate() {
        page.unbroken(&format!("traffic[{index}] = {};", row(entries)));
    }
    page.close("end");
    page.close("endmodule");
    page.line("`endif\n`endif");
    page.text
}

fn from_slots(first: usize, width: usize) -> String {
    let part = |index: usize| {
        let bits = (width - index * SLOT_BITS).min(SLOT_BITS);
        select(&format!("slots[{}]", first + index), 0..bits, SLOT_BITS)
    };
    let parts: Vec<_> = (0..slots_for(width)).rev().map(part).collect();
    if let [only] = &parts[..] { only.clone() } else { format!("{{{}}}", parts.join(", ")) }
}

fn replay(page: &mut Page, slots: usize, entries: usize, edge: &str) {
    let last = ENTRIES_IN_ROW - 1;
    page.line(format!("for (slot = 0; slot != {slots}; slot = slot + 1) slots[slot] = 32'd0;"));
    page.line(format!("#1 {CLOCK} = 1'b1;"));
    page.line(format!("#1 {{{CLOCK}, {RESET}}} = 2'b00;"));
    page.open(format!("for (entry = 0; entry < {entries}; entry = entry + 1) begin"));
    page.line(format!(
        "{{slot, value}} = traffic[entry / {ENTRIES_IN_ROW}][64 * ({last} - entry % {ENTRIES_IN_ROW}) +: 64];"
    ));
    page.line(format!("if (slot != 32'h{RUN:x}) slots[slot] = value;"));
    page.open("else repeat (value) begin");
    page.line("#1 check;");
    page.line(format!("{CLOCK} = {edge};"));
    page.line(format!("#1 {CLOCK} = 1'b0;"));
    page.line("cycle = cycle + 1;");
    page.close("end");
    page.close("end");
    page.line("if (!failed) $display(\"PASS: %0d cycles\", cycle);");
    page.line("$finish;");
}

fn row(entries: &[Entry]) -> String {
    let digits = |index: usize| match entries.get(index) {
        Some(Entry::Set { slot, value }) => format!("{slot:08x}{value:08x}"),
        Some(Entry::Run { cycles }) => format!("{RUN:08x}{cycles:08x}"),
        None => format!("{:016x}", 0),
    };
    let digits: Vec<_> = (0..ENTRIES_IN_ROW).map(digits).collect();
    format!("{}'h{}", 64 * ENTRIES_IN_ROW, digits.join("_"))
}
