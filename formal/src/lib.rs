//! Proofs for designs built with `warpwright-hdl`.
