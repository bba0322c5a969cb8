//! The prover, the mutator and the AIGER writer, through the public API.

mod composing;
mod deriving;
mod encoding;
mod mutation;
#[path = "../../../hdl/tests/hdl/random_netlist.rs"]
mod random_netlist;
mod verdicts;

use std::rc::Rc;

use warpwright_formal::{Options, Verdict, prove};
use warpwright_hdl::*;

/// A module written in place.
struct Sketch(Rc<dyn Fn(&Scope)>);

impl PartialEq for Sketch {
    fn eq(&self, other: &Self) -> bool {
        Rc::ptr_eq(&self.0, &other.0)
    }
}

impl Module for Sketch {
    type Ports = ();

    fn build(&self, m: &Scope) {
        self.0(m);
    }
}

#[track_caller]
fn design(build: impl Fn(&Scope) + 'static) -> Design {
    Design::build("top", Sketch(Rc::new(build))).unwrap_or_else(|errors| panic!("{errors}")).0
}

fn verdicts_with(design: &Design, change: impl FnOnce(&mut Options)) -> Vec<Verdict> {
    let mut options = Options::default();
    change(&mut options);
    prove(design, &options).iter().map(|finding| finding.verdict).collect()
}

#[track_caller]
fn verdicts(build: impl Fn(&Scope) + 'static) -> Vec<Verdict> {
    verdicts_with(&design(build), |_| ())
}
