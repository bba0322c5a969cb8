mod arithmetic;
mod kernels;
mod memory;
mod narrow;
pub mod runner;
