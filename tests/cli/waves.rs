//! `--waves`, read back with `wellen` and opened in GTKWave.

use std::collections::BTreeSet;

use wellen::simple::Waveform;

use crate::{Folder, example, number};

/// Each value of a signal, with its cycle on a 1000 MHz chip.
pub fn changes(waveform: &mut Waveform, path: &str) -> Vec<(u64, String)> {
    let (scope, name) = path.rsplit_once('.').unwrap();
    let variable = waveform.hierarchy().lookup_var(&scope.split('.').collect::<Vec<_>>(), name);
    let signal = waveform.hierarchy()[variable.unwrap_or_else(|| panic!("no {path}"))].signal_ref();
    waveform.load_signals(&[signal]);
    let changes = waveform.get_signal(signal).unwrap().iter_changes();
    changes
        .map(|(time, value)| {
            (waveform.time_table()[time as usize] / 1000, value.to_string().trim().into())
        })
        .collect()
}

pub fn names(waveform: &Waveform) -> BTreeSet<String> {
    let hierarchy = waveform.hierarchy();
    hierarchy.all_vars().map(|variable| hierarchy[variable].full_name(hierarchy)).collect()
}

pub fn cycles(waveform: &Waveform) -> std::ops::Range<u64> {
    waveform.time_table()[0] / 1000..waveform.time_table().last().unwrap() / 1000
}

/// The signals that a save file shows.
pub fn shown(save_file: &str) -> Vec<&str> {
    let signals = save_file.lines().filter(|line| line.starts_with("chip."));
    signals.map(|line| line.split('[').next().unwrap()).collect()
}

/// The cycle that a save file marks, on a 1000 MHz chip.
pub fn marker(folder: &Folder, save_file: &str) -> u64 {
    let text = std::fs::read_to_string(folder.path(save_file)).unwrap();
    let line = text.lines().find(|it| it.starts_with('*')).unwrap();
    line.split(' ').nth(1).unwrap().parse::<u64>().unwrap() / 1000
}

#[test]
fn the_default_waveform_shows_what_the_report_counts() {
    let folder = Folder::new();
    let report =
        folder.run_file(&example("vecadd"), "--chip tiny --set sms=1 --json --waves").json();
    let mut waveform = wellen::simple::read(folder.path("waves/vecadd.vcd")).unwrap();
    assert_eq!(cycles(&waveform), 0..number(&report["cycles"]) as u64);

    let issued = [0, 1]
        .map(|p| changes(&mut waveform, &format!("chip.sm0.partition{p}.instruction")))
        .concat();
    let instructions = issued.iter().filter(|(_, text)| text.starts_with('w'));
    assert_eq!(report["warp_instructions"], instructions.count());
    assert!(issued.iter().any(|(_, text)| text == "w0 add.f32 %f3, %f2, %f1"));
    let kinds = changes(&mut waveform, "chip.front_end.hw_context0.host_kind");
    assert_eq!(kinds, [(0, "Kernel".into())]);
    assert!(
        changes(&mut waveform, "chip.sm0.partition0.warp0")
            .iter()
            .any(|(_, state)| state == "memory")
    );

    let (names, save_file) =
        (names(&waveform), std::fs::read_to_string(folder.path("waves/vecadd.gtkw")).unwrap());
    assert!(shown(&save_file).iter().all(|&signal| names.contains(signal)));
    // This chip has a stack, no throttle, and always saves.
    let absent = ["chip", "convergence", "throttle", "preemption_control", "preemption_policy"];
    for unit in warpwright_rtl::UNITS.iter().filter(|it| !absent.contains(it)) {
        assert!(
            save_file.lines().any(|line| line.starts_with('-') && line.contains(unit)),
            "{unit}"
        );
    }
}

#[test]
fn scopes_and_times_filter_it() {
    let folder = Folder::new();
    folder.run_file(
        &example("vecadd"),
        "--chip tiny --waves a.vcd --trace sm1.partition0.arbiter --from 0.5us --to 900",
    );
    let waveform = wellen::simple::read(folder.path("a.vcd")).unwrap();
    assert_eq!(cycles(&waveform), 500..900);
    let outside: Vec<_> = names(&waveform)
        .into_iter()
        .filter(|name| !name.starts_with("chip.sm1.partition0.arbiter."))
        .collect();
    assert_eq!(outside, ["chip.clk", "chip.cycle"]);
}

#[test]
fn a_trigger_keeps_the_cycles_around_a_kernels_start() {
    let folder = Folder::new();
    let report = folder
        .run_file(&example("scan"), "--chip tiny --json --trigger kernel=add_offsets --around 30")
        .json();
    let start = (1000.0 * number(&report["ops"][2]["start_us"])).round() as u64;
    assert_eq!(
        cycles(&wellen::simple::read(folder.path("waves/scan.vcd")).unwrap()),
        start - 30..start + 31
    );
    assert!(
        std::fs::read_to_string(folder.path("waves/scan.gtkw"))
            .unwrap()
            .contains(&format!(" {start}000 "))
    );
}

#[test]
fn a_trigger_on_failure_ends_with_the_faulting_instruction() {
    let body = "count: add.u32 %r1, %r1, 1; setp.lt.u32 %p1, %r1, 300; @%p1 bra count; st.global.u32 [%out+4096], 1;";
    let folder = Folder::with_kernel("grid = 1, block = 1", body);
    let end = number(&folder.report("--trigger failure")["cycles"]) as u64;
    let mut waveform = wellen::simple::read(folder.path("waves/w.vcd")).unwrap();
    assert_eq!(cycles(&waveform), end - 501..end);
    let issued = changes(&mut waveform, "chip.sm0.partition0.instruction");
    let last = issued.into_iter().rfind(|it| !it.1.is_empty()).unwrap();
    assert_eq!(last, (end - 2, "w0 st.global.u32 [%out+4096], 1".into()));
    assert_eq!(marker(&folder, "waves/w.gtkw"), end - 2);
}

#[test]
fn an_fst_has_the_values_of_the_vcd_and_the_directions_of_ports() {
    let folder = Folder::new();
    let [mut vcd, mut fst] = ["a.vcd", "a.fst"].map(|file| {
        folder.run_file(
            &example("vecadd"),
            &format!("--chip tiny --trace sm0.partition0 --waves {file}"),
        );
        wellen::simple::read(folder.path(file)).unwrap()
    });
    assert_eq!(names(&vcd), names(&fst));
    // An FST closes with one more change of the clock.
    for name in names(&vcd).into_iter().filter(|it| it != "chip.clk") {
        assert_eq!(changes(&mut vcd, &name), changes(&mut fst, &name), "{name}");
    }
    let (hierarchy, arbiter) = (fst.hierarchy(), ["chip", "sm0", "partition0", "arbiter"]);
    let direction = |name| hierarchy[hierarchy.lookup_var(&arbiter, name).unwrap()].direction();
    assert_eq!(
        ["request", "grant"].map(direction),
        [wellen::VarDirection::Input, wellen::VarDirection::Output]
    );
    let [vcd, fst] = ["a.vcd", "a.fst"].map(|it| folder.path(it).metadata().unwrap().len());
    assert!(5 * fst < vcd, "{fst} of {vcd}");
}

#[test]
fn a_condition_triggers_in_the_first_cycle_in_which_it_holds() {
    let (folder, workload) = (Folder::new(), example("vecadd"));
    folder.run_file(&workload, "--chip tiny --trace chip --waves all.vcd");
    let mut whole = wellen::simple::read(folder.path("all.vcd")).unwrap();
    for (condition, signal, value) in [
        ("sm1.partition1.arbiter.grant[2]", "sm1.partition1.arbiter.grant", "0100"),
        ("front_end.runlist.phase==Running", "front_end.runlist.phase", "Running"),
        ("$rose(sm0.block_valid)", "sm0.block_valid", "1"),
    ] {
        let first = changes(&mut whole, &format!("chip.{signal}"))
            .into_iter()
            .find(|it| it.1 == value)
            .unwrap()
            .0;
        let run = folder.run_file(
            &workload,
            &format!("--chip tiny --trigger when={condition} --around 2 --waves a.vcd"),
        );
        assert_eq!(run.code, 0, "{}", run.stderr);
        assert_eq!(
            cycles(&wellen::simple::read(folder.path("a.vcd")).unwrap()),
            first - 2..first + 3,
            "{condition}"
        );
        assert_eq!(marker(&folder, "a.gtkw"), first);
    }
    let mistaken =
        folder.run_file(&workload, "--chip tiny --trigger when=sm0.partition0.arbiter.grnat");
    assert!(mistaken.code == 2 && mistaken.stderr.contains("`grant`"), "{}", mistaken.stderr);
    let never = folder.run_file(&workload, "--chip tiny --trigger when=sm0.faulted");
    assert!(never.stderr.contains("the trigger never came"), "{}", never.stderr);
}

#[test]
fn exported_verilog_has_the_names_of_the_waveform() {
    let folder = Folder::new();
    folder.run_file(&example("vecadd"), "--chip tiny --trace sm0.partition0 --to 5 --waves a.vcd");
    let names = names(&wellen::simple::read(folder.path("a.vcd")).unwrap());
    folder.command("export partition --chip tiny -o a.v");
    let all = std::fs::read_to_string(folder.path("a.v")).unwrap();
    for unit in ["arbiter", "scoreboard", "warp_table", "simt_stack"] {
        let verilog =
            all.split("endmodule").find(|it| it.contains(&format!("module {unit} ("))).unwrap();
        let words =
            BTreeSet::from_iter(verilog.split(|it: char| !it.is_alphanumeric() && it != '_'));
        let scope = format!("chip.sm0.partition0.{unit}.");
        let own = Vec::from_iter(
            names
                .iter()
                .filter_map(|it| it.strip_prefix(&scope))
                .filter(|it| !it.contains('.') && !it.starts_with("splits_")),
        );
        let is_reserved = |name| name == "release" && words.contains("release_");
        // Word `i` of memory `m` is `m_i`.
        let is_word = |name: &str| {
            name.rsplit_once('_').is_some_and(|(memory, index)| {
                index.parse::<u8>().is_ok() && words.contains(memory)
            })
        };
        let missing = Vec::from_iter(
            own.iter().filter(|&&it| !words.contains(it) && !is_reserved(it) && !is_word(it)),
        );
        assert!(own.len() > 5 && missing.is_empty(), "{unit}: {missing:?}");
    }
}

#[test]
#[ignore = "needs GTKWave and Xvfb"]
fn gtkwave_finds_every_signal_of_the_save_file_and_reads_the_instruction() {
    let folder = Folder::new();
    folder.run_file(&example("vecadd"), "--chip tiny --waves größe/a.fst");
    let issued = changes(
        &mut wellen::simple::read(folder.path("größe/a.fst")).unwrap(),
        "chip.sm0.partition0.instruction",
    );
    let (cycle, text) = issued.iter().find(|(_, text)| text.contains("ld.global")).unwrap();
    let warp = format!("warp{}", &text[1..2]);
    let script = format!(
        "gtkwave::setMarker {cycle}000
         foreach name [gtkwave::getDisplayedSignals] {{ puts \"shown $name\" }}
         puts \"value [gtkwave::getTraceValueAtMarkerFromName chip.sm0.partition0.instruction]\"
         puts \"state [gtkwave::getTraceValueAtMarkerFromName {{chip.sm0.partition0.state_codes.{warp}[3:0]}}]\"
         gtkwave::/File/Quit"
    );
    std::fs::write(folder.path("look.tcl"), script).unwrap();
    let mut gtkwave = std::process::Command::new("xvfb-run");
    gtkwave
        .args(["-a", "timeout", "60", "gtkwave", "-S", "look.tcl", "größe/a.gtkw"])
        .current_dir(&folder.0);
    let output = String::from_utf8(gtkwave.output().unwrap().stdout).unwrap();

    assert!(output.contains(&format!("value {text}\n")), "{output}");
    assert!(output.contains("state ISSUE\n"), "the filter is not applied: {output}");
    for signal in shown(&std::fs::read_to_string(folder.path("größe/a.gtkw")).unwrap()) {
        assert!(output.contains(&format!("shown {signal}")), "{signal}: {output}");
    }
}
