//! What a module's nodes are during a reset: its state has its reset values, and its inputs are zero.

use rustc_hash::FxHashMap;

use crate::netlist::{ModuleDef, NodeId, Op, StoreKind};
use crate::sim::value::Value;

/// The instances from the module down, and a node of the last one.
type Place = (Vec<usize>, NodeId);

pub struct AtReset<'a> {
    modules: &'a [ModuleDef],
    top: &'a ModuleDef,
    known: FxHashMap<Place, Value>,
}

impl<'a> AtReset<'a> {
    /// The node `reset` of `top` is set.
    pub fn new(modules: &'a [ModuleDef], top: &'a ModuleDef, reset: Option<NodeId>) -> Self {
        let known = reset.map(|it| ((Vec::new(), it), Value::number(1, 1))).into_iter().collect();
        Self { modules, top, known }
    }

    fn def(&self, path: &[usize]) -> &'a ModuleDef {
        path.iter().fold(self.top, |def, &instance| &self.modules[def.instances[instance].module])
    }

    fn operands(&self, (path, node): &Place) -> Vec<Place> {
        let it = &self.def(path).nodes[*node];
        match (it.op, path.split_last()) {
            (Op::Input, Some((&instance, outer))) => {
                let driver = self.def(outer).instances[instance].drivers.get(node);
                driver.map(|&driver| (outer.into(), driver)).into_iter().collect()
            }
            (Op::Child { instance, node }, _) => vec![([path, &[instance][..]].concat(), node)],
            (Op::Read { .. }, _) => Vec::new(),
            _ => it.args.iter().map(|&arg| (path.clone(), arg)).collect(),
        }
    }

    /// The value of a node of up to 64 bits.
    pub fn word(&mut self, node: NodeId) -> u64 {
        let mut waiting = vec![(Vec::new(), node)];
        while let Some(place) = waiting.pop() {
            if self.known.contains_key(&place) {
                continue;
            }
            let operands = self.operands(&place);
            let Some(values) = operands.iter().map(|it| self.known.get(it).cloned()).collect()
            else {
                waiting.push(place);
                waiting.extend(operands);
                continue;
            };
            let (def, mut values): (_, Vec<Value>) = (self.def(&place.0), values);
            let (op, width) = (def.nodes[place.1].op, def.nodes[place.1].shape.width);
            let value = match op {
                Op::Pure(operator) => {
                    Value::apply(operator, &Vec::from_iter(0..values.len()), &values, width)
                }
                Op::Read { store, .. }
                    if let StoreKind::Register { reset } = def.stores[store].kind =>
                {
                    Value::number(reset, width)
                }
                Op::Expired { .. } => Value::number(1, 1),
                _ => values.pop().unwrap_or_else(|| Value::number(0, width)),
            };
            self.known.insert(place, value);
        }
        let mut word = [0];
        self.known[&(Vec::new(), node)].write_to(&mut word);
        word[0]
    }
}
