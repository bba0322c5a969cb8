//! MIG: legal placements, and instances that cannot feel each other.

use serde_json::Value;

use crate::schedule::Schedule;
use crate::{Folder, number, repository};

/// A context `c0`, `c1` and so on with each profile, and one small kernel in each.
fn divided(chip: &str, profiles: &str) -> Folder {
    let mut text = format!("chip = '{chip}'\n");
    for (i, profile) in profiles.split(' ').enumerate() {
        text += &format!(
            "[contexts.c{i}]\nmig = '{profile}'\n[[commands]]\ncontext = 'c{i}'\nlaunch = 'k{i}'\ngrid = 140\nblock = 32\nduration = '1us'\n"
        );
    }
    Folder::with_workload(&text)
}

#[test]
fn each_instance_has_its_profiles_sms_and_its_blocks_stay_on_them() {
    for (chip, profiles, expected) in [
        ("a100", "3g.20gb 4g.20gb", &[(4, 42), (0, 56)][..]),
        ("a100", "7g.40gb", &[(0, 98)]),
        ("h100", "1g.10gb 3g.40gb 1g.10gb 2g.20gb", &[(0, 16), (4, 60), (1, 16), (2, 32)]),
    ] {
        let report = Schedule(divided(chip, profiles).report("--blocks"));
        for (i, (context, &(first_slice, sms))) in
            report.list("contexts").iter().zip(expected).enumerate()
        {
            assert_eq!([&context["mig"]["first_slice"], &context["sms"]], [first_slice, sms]);
            let (first, mut used) =
                (number(&context["mig"]["first_sm"]) as u64, report.sms(&format!("k{i}")));
            used.sort_unstable();
            used.dedup();
            assert!(used.into_iter().eq(first..first + sms), "{profiles}: c{i}");
        }
    }
}

#[test]
fn an_illegal_set_is_refused_with_the_reason() {
    let seven_and_one = ["1g.5gb"; 8].join(" ");
    let mut errors = [
        ("a100", "4g.20gb 4g.20gb"),
        ("a100", "7g.40gb 1g.5gb"),
        ("a100", &*seven_and_one),
        ("h100", "3g.20gb"),
        ("v100", "1g.5gb"),
    ]
    .map(|(chip, profiles)| divided(chip, profiles).refusal(""))
    .to_vec();
    errors.push(divided("a100", "4g.20gb").refusal("--set sms=40"));
    let kernel = "{ launch = 'k', TINY, duration = '1us' }";
    errors.extend(
        ["contexts.p = { mig = 'half' }", "contexts.main = { mig_of = 'p' }"]
            .map(|it| Schedule::folder(it, kernel).refusal("")),
    );
    insta::assert_snapshot!(errors.join("\n"), @r"
    w.toml:11:7 error: a100 cannot have the MIG instances 4g.20gb + 4g.20gb: their memory slices would overlap, since 4g.20gb takes 4 starting at one of [0]
    w.toml:11:7 error: a100 cannot have the MIG instances 7g.40gb + 1g.5gb: they need 9 memory slices, and it has 8
    w.toml:59:7 error: a100 cannot have the MIG instances 1g.5gb + 1g.5gb + 1g.5gb + 1g.5gb + 1g.5gb + 1g.5gb + 1g.5gb + 1g.5gb: their memory slices would overlap, since 1g.5gb takes 1 starting at one of [0, 1, 2, 3, 4, 5, 6]
    w.toml:3:7 error: unknown MIG profile `3g.20gb`
    w.toml:3:7 error: v100 has no MIG profiles
    w.toml:3:7 error: a100 cannot have the MIG instances 4g.20gb: they need 56 SMs, and it has 40
    w.toml:6:22 error: this divides the chip, but context `main` is in no instance
    w.toml:6:28 error: unknown context with a `mig` `p`
    ");
}

/// The ops of `quiet`, which sweeps memory beside a copy of its own, next to a `noisy` neighbour.
fn tenant_beside(sharing: [&str; 2], neighbour: &str) -> Vec<Value> {
    let (ptx, [noisy, quiet]) = (repository("examples/streams/kernels.ptx"), sharing);
    let buffer = |name| format!("buffers.{name} = {{ type = 'u32', len = 32768 }}\n");
    let folder = Folder::with_workload(&format!(
        "chip = 'tiny'\nptx = [{ptx:?}]\ncontexts = {{ noisy = {{ {noisy} }}, quiet = {{ {quiet} }} }}\n{}\
         streams.side = {{ context = 'quiet', non_blocking = true }}\ncommands = [{neighbour}\n\
         {{ copy = 'd2d', stream = 'side', bytes = 200_000 }},\n\
         {{ repeat = 2, context = 'quiet', commands = [{{ launch = 'sweep', grid = 3, block = 128, args = ['x', 8192, 'y'] }}] }},\n\
         {{ launch = 'step', context = 'quiet', grid = 40, block = 64, args = ['x'] }}]",
        ["a", "b", "x", "y"].map(buffer).concat()
    ));
    let report = Schedule(folder.report(""));
    let own: Vec<_> = report.ops().iter().filter(|op| op["context"] == "quiet").cloned().collect();
    assert!(
        own.len() == 4 && own.iter().all(|op| op["status"] == "finished"),
        "{}",
        report.0["diagnosis"]
    );
    own
}

#[test]
fn a_tenant_takes_the_same_cycles_whatever_its_neighbour_does() {
    let neighbours = [
        "{ launch = 'fused', context = 'noisy', grid = 2, block = 64, args = ['a', 300] }, { copy = 'd2d', context = 'noisy', bytes = 300_000 },",
        "{ repeat = 3, context = 'noisy', commands = [{ launch = 'sweep', grid = 4, block = 128, args = ['a', 8192, 'b'] }] },",
        "{ launch = 'step', context = 'noisy', at = '3us', grid = 200, block = 256, args = ['a'] },",
        "{ launch = 'persistent', context = 'noisy', grid = 9, block = 256, args = ['a', 1, 'b'] },",
    ];
    let mig = ["mig = 'half'"; 2];
    let alone = tenant_beside(mig, "");
    neighbours
        .iter()
        .for_each(|neighbour| assert_eq!(tenant_beside(mig, neighbour), alone, "{neighbour}"));
    // The same SMs under MPS share their memory.
    let end = |neighbour| number(&tenant_beside(["mps = 50"; 2], neighbour)[3]["end_us"]);
    assert!(end(neighbours[1]) > 1.2 * end("{ host = '1ns', context = 'noisy' },"));
}

#[test]
fn only_the_host_link_is_shared() {
    let contexts =
        "contexts = { p = { mig = 'half' }, q = { mig = 'half' } }\nset.host_link_gb_per_s = 1";
    let times = |direction: &str| {
        let commands = format!(
            "{{ copy = 'h2d', context = 'p', bytes = 2_000_000 }}, {{ copy = '{direction}', context = 'q', at = '1ms', bytes = 2_000_000 }}"
        );
        Schedule::of(contexts, &commands, "").times(1e3)
    };
    assert_eq!(["h2d", "d2h"].map(times), ["h2d 0-3, h2d 1-4", "h2d 0-2, d2h 1-3"]);
}

#[test]
fn contexts_can_take_turns_or_use_mps_within_an_instance() {
    let commands = ["p", "q", "r"]
        .map(|it| format!("{{ launch = '{it}', context = '{it}', TINY, duration = '1ms' }}"))
        .join(", ");
    let times = |extra: &str| {
        let contexts = format!(
            "contexts = {{ p = {{ mig = 'half' {extra} }}, q = {{ mig_of = 'p' {extra} }}, r = {{ mig = 'half' }} }}"
        );
        Schedule::of(&contexts, &commands, "--set time_slice=2ms").times(1e3)
    };
    assert_eq!(["", ", mps = 100"].map(times), ["p 0-1, q 1-2, r 0-1", "p 0-1, q 0-1, r 0-1"]);
}

#[test]
fn a_waveform_has_each_instances_front_end() {
    let launch =
        |context| format!("{{ launch = 'k', context = '{context}', TINY, duration = '9ns' }}");
    let contexts = "contexts = { p = { mig = 'half' }, q = { mig = 'half' } }";
    let folder = Schedule::folder(contexts, &[launch("p"), launch("q")].join(", "));
    assert_eq!(folder.run("--waves").code, 0);
    let waveform = wellen::simple::read(folder.path("waves/w.vcd")).unwrap();
    let has = |name| waveform.hierarchy().lookup_scope(&["chip", name]).is_some();
    assert_eq!(["front_end0", "front_end1", "sm0", "sm1"].map(has), [true, true, true, false]);
}
