//! Checks that a launch's clusters are valid and can be placed.

use warpwright_chip::Chip;
use warpwright_device::{Launch, SmMask};
use warpwright_io::InputError;
use warpwright_isa::{Feature, Kernel, LaunchBounds};
use warpwright_rtl::Config;

use crate::LaunchSpec;

/// The blocks of a cluster along each axis, from the launch or from the kernel.
pub fn extent(
    launch: &LaunchSpec,
    kernel: &Kernel,
    chip: &Chip,
) -> Result<Option<[u32; 3]>, InputError> {
    let (name, grid) = (&launch.kernel, launch.grid);
    let LaunchBounds { required_cluster, max_cluster_blocks, needs_cluster, .. } = kernel.bounds;
    let Some(cluster) = launch.cluster.or(required_cluster) else {
        if needs_cluster {
            let cause = format!(
                "`{name}` is compiled with `.explicitcluster`, but this launch has no clusters"
            );
            return Err(InputError::new(cause).help("give the launch a `cluster`"));
        }
        return Ok(None);
    };
    chip.require(Feature::Clusters, || format!("launching `{name}` in clusters"))?;
    let blocks = cluster.into_iter().fold(1, u32::saturating_mul);
    let cause = if let Some(required) = required_cluster.filter(|&it| it != cluster) {
        format!("is compiled for clusters of {required:?}, not {cluster:?}")
    } else if let Some(most) = max_cluster_blocks.filter(|&most| blocks > most) {
        format!("is compiled for at most {most} blocks a cluster, not {blocks}")
    } else if !(1..=chip.cluster_blocks).contains(&blocks) {
        format!(
            "has clusters of {blocks} blocks, but on {} they have 1 to {}",
            chip.name, chip.cluster_blocks
        )
    } else if grid.iter().zip(cluster).any(|(whole, part)| !whole.is_multiple_of(part)) {
        format!("has a grid of {grid:?}, which is not whole clusters of {cluster:?}")
    } else if launch.cooperative {
        "cannot both be cooperative and have clusters".into()
    } else if launch.slices > launch.blocks() / blocks {
        "has more slices than clusters".into()
    } else {
        return Ok(Some(cluster));
    };
    Err(InputError::new(format!("`{name}` {cause}")))
}

/// By SM group: how many SMs of `mask` can take a block of a cluster.
fn sms_by_group(is_paired: bool, mask: &SmMask, chip: &Chip) -> Vec<usize> {
    let mut config = Config::default();
    (config.sms, config.sm_groups) = (chip.sms as usize, chip.sm_groups as usize);
    let is_allowed = |sm: usize| sm < config.sms && mask.contains(sm);
    let is_candidate = |&sm: &usize| is_allowed(sm) && (!is_paired || is_allowed(sm ^ 1));
    config.groups_of_sms().map(|group| group.filter(is_candidate).count()).collect()
}

/// How many clusters of `blocks` fit on an empty chip, if an SM holds `blocks_per_sm`.
pub fn most_resident_clusters(blocks: u32, blocks_per_sm: u32, chip: &Chip) -> u32 {
    let groups = sms_by_group(false, &SmMask::default(), chip).into_iter().map(|sms| sms as u32);
    groups.filter(|&sms| sms >= blocks).map(|sms| sms * blocks_per_sm / blocks).sum()
}

/// Checks that some SM group of `chip` has, within `mask`, an SM for each block of a cluster.
pub fn check_fits(launch: &Launch, mask: &SmMask, chip: &Chip) -> Result<(), InputError> {
    let blocks = launch.cluster_blocks() as usize;
    if blocks == 0 {
        return Ok(());
    }
    match sms_by_group(launch.is_paired, mask, chip).into_iter().max() {
        Some(most) if most < blocks => Err(InputError::new(format!(
            "`{}` has clusters of {blocks} blocks, but no group on {} has more than {most} SMs for them",
            launch.kernel_name, chip.name
        ))),
        _ => Ok(()),
    }
}
