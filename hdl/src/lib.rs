//! Register-transfer hardware in Rust: describe a [`Module`] once, then simulate and trace it.
//!
//! There is one clock, a synchronous reset and no X. Rust's own `if` and `for` run at build time;
//! [`mux`] and [`when`] describe conditions in the hardware.
//!
//! ```
//! use warpwright_hdl::*;
//!
//! #[derive(PartialEq)]
//! struct Counter {
//!     limit: usize,
//! }
//!
//! ports! {
//!     struct CounterPorts {
//!         enable: In,
//!         count: Bits,
//!     }
//! }
//!
//! impl Module for Counter {
//!     type Ports = CounterPorts;
//!
//!     fn build(&self, m: &Scope) -> CounterPorts {
//!         let enable = m.input("enable", 1);
//!         let count = m.reg_below("count", self.limit);
//!         when(enable, || count.next(count.inc_mod(self.limit)));
//!         CounterPorts { enable, count: m.output("count", count) }
//!     }
//! }
//!
//! let (mut tb, counter) = Bench::new(Counter { limit: 3 });
//! tb.set(counter.enable, 1).run(5);
//! assert_eq!(tb.get(counter.count), 2);
//! ```

mod bench;
#[doc(hidden)]
pub mod bind;
mod build;
mod cone;
pub mod diagram;
mod flat;
#[allow(missing_docs, reason = "parts of it are public, but only through `system`")]
mod netlist;
pub mod sim;
#[doc(hidden)]
pub mod system;
mod verdict_signals;
pub mod verilog;
pub mod wave;

pub use bench::Bench;
pub use build::bits::{Bit, Bits, In, Operand, Wire};
pub use build::bundle::{Bundle, Ports};
pub use build::control::{When, past, stable, when};
pub use build::design::Design;
pub use build::error::BuildErrors;
pub use build::logic::{all, any, concat, mux, select, select_record, sum};
pub use build::open_ports::OpenPort;
pub use build::property::Claim;
pub use build::scope::{Module, Scope, optional_input};
pub use build::shape::Shape;
pub use build::state::{Mem, Reg};
pub use build::stream::{Sink, Source};
pub use build::timer::{PausableTimer, Timer};
