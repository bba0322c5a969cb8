//! The lemmas that tie the units inside a unit together. They read signals inside instances, which only a
//! bound module can, so they are SystemVerilog.

use warpwright_hdl::Design;
use warpwright_io::{InputError, Source};
use warpwright_rtl::isa::NO_JOIN;
use warpwright_rtl::{Config, Reconvergence, UNITS};
use warpwright_sva::PropertyFiles;

macro_rules! sources {
    ($($name:literal),*) => {
        [$((concat!("crates/verify/lemmas/", $name), include_str!(concat!("../lemmas/", $name)))),*]
    };
}

/// Claims that no unit around their own needs, each after that unit. Every SM of a chip would only prove
/// them again.
const CLAIMS: [(&str, &[(&str, &str)]); 3] = [
    ("sm", &sources!("round_trip.sv", "liveness/sm.sv")),
    ("hw_context", &sources!("liveness/hw_context.sv")),
    ("front_end", &sources!("liveness/front_end.sv")),
];
/// The first has macros that the others use.
const SOURCES: [(&str, &str); 6] =
    sources!("credits.svh", "partition.sv", "sm.sv", "hw_context.sv", "front_end.sv", "chip.sv");

/// The macros that tell the lemmas the hardware's sizes and choices.
fn macros(config: &Config) -> Vec<String> {
    let sizes = [
        ("CONTEXTS", config.contexts),
        ("STREAMS", config.streams),
        ("QUEUES", config.queues),
        ("POOLS", config.pools()),
        ("ENGINES", config.pool_of_each_engine().count()),
        ("KERNELS", config.kernels),
        ("CHILD_SLOTS", config.kernel_streams() - config.streams),
        ("CLUSTER_BLOCKS", config.cluster_blocks),
        ("SMS", config.sms),
        ("BLOCKS", config.blocks),
        ("THREADS", config.threads),
        ("REGISTERS", config.registers),
        ("SHARED", config.shared),
        ("PARTITIONS", config.partitions),
        ("WARPS", config.warps),
        ("LANES", config.lanes),
        ("BARRIERS", config.convergence_barriers),
        ("NAMED_BARRIERS", config.named_barriers),
        ("STACK_DEPTH", config.stack_depth),
        ("NOWHERE", NO_JOIN as usize),
    ];
    let choices = [
        ("SECOND_CONTEXT", config.contexts > 1),
        ("CHILDREN", config.has_child_scheduler),
        ("CLUSTERS", config.cluster_blocks > 0),
        ("MIGRATES", config.migrates),
        ("SECOND_SM", config.sms > 1),
        ("SECOND_PARTITION", config.partitions > 1),
        ("TENSOR_MEMORY", config.has_tensor_memory),
        ("STACK", config.reconvergence == Reconvergence::Stack),
        ("DUAL_ISSUE", config.dual_issue),
    ];
    let chosen = choices.into_iter().filter(|it| it.1).map(|it| it.0.into());
    let paths = if config.reconvergence == Reconvergence::Stack {
        "PATHS=simt_stack"
    } else {
        "PATHS=convergence"
    };
    sizes
        .into_iter()
        .map(|(name, size)| format!("{name}={size}"))
        .chain(chosen)
        .chain([paths.into()])
        .collect()
}

fn files(unit: &str, config: &Config) -> Result<PropertyFiles, InputError> {
    let claims = CLAIMS.iter().filter(|it| it.0 == unit).flat_map(|it| it.1);
    let sources = SOURCES.iter().chain(claims).map(|&(name, text)| Source::new(name, text));
    PropertyFiles::new(sources.collect(), &[], &macros(config), UNITS)
}

/// `design`, with the lemmas of each unit in it. `config` is that of its small size.
pub fn bind(design: &Design, config: &Config) -> Result<Design, InputError> {
    files(design.name(), config)?.bind_as_own_proof(design)
}

#[cfg(test)]
mod tests {
    use warpwright_chip::{Chip, hardware};
    use warpwright_hdl::Bench;
    use warpwright_hdl::sim::Engine;
    use warpwright_sva::Assumptions;

    use super::*;
    use crate::case::Case;
    use crate::models::sm::Fuzzed;
    use crate::proof_size::Size;
    use crate::rig::Rig;
    use crate::unit::Model;

    /// No checked run has these assumptions, and one that is too strong would prove too much.
    #[test]
    fn real_saves_and_restores_keep_what_the_proof_of_an_sm_assumes() {
        for chip in ["h100", "tiny"] {
            let chip = Chip::load(chip, "".as_ref(), []).unwrap();
            let config = Size::for_proof("sm", hardware::config(&chip).unwrap()).config;
            let (design, ports) = Design::build("sm", Fuzzed::unit(config)).unwrap();
            let design = files("sm", &config).unwrap().bind(&design, Assumptions::Checked).unwrap();
            let (mut rig, mut restored) = (Rig::new(Bench::of(&design, Engine::Jit, 0)), 0);
            for seed in 0..60 {
                rig.bench.restart(seed);
                let mut model = Fuzzed::new(config);
                for step in Case::new(seed, 400).steps {
                    model.cycle(&ports, &mut step.choices(), &mut rig);
                    assert_eq!(rig.tick(), Ok(()), "seed {seed}");
                }
                let covers = rig.bench.simulator().covers();
                restored +=
                    covers.iter().filter(|it| it.1 && it.0.ends_with("restores_a_warp")).count();
            }
            assert!(restored >= 5, "{restored}");
        }
    }
}
