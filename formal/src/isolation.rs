//! Non-interference by cones of influence: parts of a design that never affect each other.

use warpwright_hdl::Design;
use warpwright_hdl::system::{System, TermOp};

use crate::model::Model;

/// The name of some input or state that a part of `design` depends on, in any cycle, though it is not
/// that part's own. `part_of` gives the part that a signal belongs to, from its path.
pub fn first_crossing(design: &Design, part_of: impl Fn(&str) -> Option<usize>) -> Option<String> {
    let model = Model::new(System::of(design));
    let System { terms, inputs, outputs, registers, memories, .. } = &model.system;
    let name = |term: usize| match terms[term].op {
        TermOp::Input(it) => Some(&inputs[it].name),
        // A link's stages have no names, and belong to whatever feeds them.
        TermOp::Register(it) => Some(&registers[it].name).filter(|it| !it.is_empty()),
        TermOp::Word(it) => Some(&memories[it].name),
        TermOp::Pure(_) | TermOp::Wire => None,
    };
    let named = (0..terms.len()).filter_map(|term| Some((term, name(term)?)));
    let named = named.chain(outputs.iter().map(|it| (it.value, &it.name)));
    let mut owned = Vec::from_iter(named.filter_map(|(term, name)| Some((part_of(name)?, term))));
    owned.sort_unstable();
    owned.chunk_by(|a, b| a.0 == b.0).find_map(|part| {
        let mut read = model.cone(part.iter().map(|it| it.1)).terms.into_iter().filter_map(name);
        read.find(|it| part_of(it) != Some(part[0].0)).cloned()
    })
}
