//! Divides a chip into the MIG instances that processes ask for.

use std::collections::BTreeSet;

use warpwright_chip::{Chip, MEMORY_SLICES, Profile, place};
use warpwright_io::InputError;

use crate::{Mig, Process};

/// An instance, with every context that is in it.
pub struct InstanceSpec {
    pub chip: Chip,
    pub mig: Option<(String, u32)>,
    pub contexts: Vec<usize>,
}

/// The instances of GPU number `gpu`, in the order of their memory slices.
pub fn divide(
    contexts: &[Process],
    gpu: usize,
    chip: &Chip,
    busy: &BTreeSet<usize>,
) -> Result<Vec<InstanceSpec>, InputError> {
    let on_this_gpu = || contexts.iter().enumerate().filter(|(_, process)| process.gpu == gpu);
    if contexts.iter().all(|process| process.mig.is_none()) {
        let contexts = on_this_gpu().map(|(context, _)| context).collect();
        return Ok(vec![InstanceSpec { chip: chip.clone(), mig: None, contexts }]);
    }
    let (mut profiles, mut members, mut starts) = (Vec::new(), Vec::new(), Vec::new());
    for (context, process) in on_this_gpu() {
        let Some((Mig::Profile(name), at)) = &process.mig else { continue };
        if chip.mig.is_empty() {
            let error = at.error(format!("{} has no MIG profiles", chip.name));
            return Err(
                error.help("a100 and h100 have them, and a chip file can give some in `mig`")
            );
        }
        let known = chip.mig.iter().find(|profile| profile.name == *name);
        let names = chip.mig.iter().map(|profile| &*profile.name);
        profiles.push(known.ok_or_else(|| InputError::unknown("MIG profile", name, names).at(at))?);
        starts = legal_placement(&profiles, chip).map_err(|cause| at.error(cause))?;
        members.push(vec![context]);
    }
    for (context, process) in on_this_gpu() {
        match &process.mig {
            Some((Mig::Of(name), at)) => {
                let primary =
                    |context: usize| &contexts[contexts[context].primary.unwrap_or(context)];
                let owners: Vec<_> = members.iter().map(|it| &*primary(it[0]).name).collect();
                let instance = owners.iter().position(|owner| owner == name);
                let unknown =
                    || InputError::unknown("context with a `mig`", name, owners.clone()).at(at);
                members[instance.ok_or_else(unknown)?].push(context);
            }
            None if busy.contains(&context) => {
                let other = contexts.iter().find_map(|other| other.mig.as_ref()).expect("one has");
                let message = format!(
                    "this divides the chip, but context `{}` is in no instance",
                    process.name
                );
                return Err(other.1.error(message).help("give that context a `mig` or a `mig_of`"));
            }
            _ => {}
        }
    }
    let share = |((profile, start), contexts): ((&Profile, u32), Vec<usize>)| InstanceSpec {
        chip: chip.instance(profile),
        mig: Some((profile.name.clone(), start)),
        contexts,
    };
    let mut shares: Vec<_> = profiles.into_iter().zip(starts).zip(members).map(share).collect();
    shares.sort_by_key(|share| share.mig.as_ref().map(|mig| mig.1));
    Ok(shares)
}

/// Each profile's first memory slice, or why the last profile does not fit with the others.
fn legal_placement(profiles: &[&Profile], chip: &Chip) -> Result<Vec<u32>, String> {
    let names: Vec<_> = profiles.iter().map(|profile| &*profile.name).collect();
    let set = format!("{} cannot have the MIG instances {}", chip.name, names.join(" + "));
    let total = |amount: fn(&Profile) -> u32| profiles.iter().map(|it| amount(it)).sum::<u32>();
    let (slices, sms) = (total(|it| it.slices), total(|it| it.sms));
    if slices > MEMORY_SLICES {
        return Err(format!("{set}: they need {slices} memory slices, and it has {MEMORY_SLICES}"));
    }
    let starts = place(profiles).ok_or_else(|| {
        let rule = |it: &&Profile| {
            format!("{} takes {} starting at one of {:?}", it.name, it.slices, it.starts)
        };
        let rules: BTreeSet<_> = profiles.iter().map(rule).collect();
        format!(
            "{set}: their memory slices would overlap, since {}",
            Vec::from_iter(rules).join(", and ")
        )
    })?;
    if sms > chip.sms {
        return Err(format!("{set}: they need {sms} SMs, and it has {}", chip.sms));
    }
    Ok(starts)
}
