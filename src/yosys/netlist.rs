//! The netlist that Yosys writes as JSON.

use std::collections::BTreeMap;

use serde::Deserialize;
use serde_json::Value;

#[derive(Deserialize)]
pub struct Netlist {
    pub modules: BTreeMap<String, Module>,
}

#[derive(Deserialize)]
pub struct Module {
    attributes: Values,
    #[serde(default)]
    pub parameter_default_values: Values,
    pub ports: BTreeMap<String, Port>,
    pub cells: BTreeMap<String, Cell>,
    pub netnames: BTreeMap<String, Wire>,
}

#[derive(Deserialize)]
pub struct Port {
    pub direction: String,
    pub bits: Vec<Net>,
}

#[derive(Deserialize)]
pub struct Cell {
    #[serde(rename = "type")]
    pub kind: String,
    pub parameters: Values,
    attributes: Values,
    connections: BTreeMap<String, Vec<Net>>,
}

#[derive(Deserialize)]
pub struct Wire {
    pub bits: Vec<Net>,
    pub attributes: Values,
}

/// One bit of wire, or a constant: `0`, `1`, `x` or `z`.
#[derive(Clone, Copy, PartialEq, Eq, Hash, Deserialize)]
#[serde(untagged)]
pub enum Net {
    Wire(u32),
    Constant(char),
}

pub const ZERO: Net = Net::Constant('0');
pub const ONE: Net = Net::Constant('1');

/// Attributes or parameters. A number is a string of bits, the highest first.
#[derive(Default, Deserialize)]
pub struct Values(BTreeMap<String, Value>);

impl Values {
    pub fn has(&self, name: &str) -> bool {
        self.0.contains_key(name)
    }

    pub fn text(&self, name: &str) -> &str {
        self.0.get(name).and_then(Value::as_str).unwrap_or_default()
    }

    pub fn is_set(&self, name: &str) -> bool {
        self.text(name).contains('1')
    }
}

impl Module {
    pub fn is_top(&self) -> bool {
        self.attributes.is_set("top")
    }

    /// Where it was written.
    pub fn source(&self) -> &str {
        self.attributes.text("src")
    }

    /// The wires that the user named. Yosys's own have a `$`.
    pub fn named_wires(&self) -> impl Iterator<Item = (&str, &Wire)> {
        let wires = self.netnames.iter().map(|(name, wire)| (&**name, wire));
        wires.filter(|(name, wire)| !name.contains('$') && !wire.bits.is_empty())
    }
}

impl Cell {
    pub fn source(&self) -> &str {
        self.attributes.text("src")
    }

    /// Empty if it has no such port.
    pub fn port(&self, name: &str) -> &[Net] {
        self.connections.get(name).map_or(&[], |nets| nets)
    }

    pub fn is_register(&self) -> bool {
        self.kind == "$dff"
    }

    pub fn is_assertion(&self) -> bool {
        self.kind == "$assert"
            || self.kind == "$check" && self.parameters.text("FLAVOR") == "assert"
    }

    pub fn output(&self) -> &[Net] {
        self.port(if self.connections.contains_key("Q") { "Q" } else { "Y" })
    }

    /// What it reads, other than its clock.
    pub fn inputs(&self) -> impl Iterator<Item = Net> {
        let ports =
            self.connections.iter().filter(|(name, _)| !["Y", "Q", "CLK"].contains(&name.as_str()));
        ports.flat_map(|(_, nets)| nets).copied()
    }
}
