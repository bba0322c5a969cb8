//! `warpwright export`
