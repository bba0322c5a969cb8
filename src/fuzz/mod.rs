//! Property tests of the units and of the whole chip.
