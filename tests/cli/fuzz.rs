//! `warpwright fuzz`
