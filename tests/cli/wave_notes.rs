//! The rows of a waveform that say why: stalls, owners, paths, streams, switches and verdicts.

use std::collections::BTreeSet;

use wellen::simple::Waveform;

use crate::waves::{changes, cycles, marker, names, shown};
use crate::{Folder, example, number, repository};

const PARTITION: &str = "chip.sm0.partition0";

fn traced(folder: &Folder, options: &str) -> Waveform {
    let run = folder.run(&format!("--waves a.vcd {options}"));
    assert_eq!(run.code, 0, "{}", run.stderr);
    wellen::simple::read(folder.path("a.vcd")).unwrap()
}

fn texts(waveform: &mut Waveform, path: &str) -> Vec<String> {
    changes(waveform, path).into_iter().map(|it| it.1).filter(|it| !it.is_empty()).collect()
}

#[track_caller]
fn assert_has(texts: &[String], wanted: &str) {
    assert!(texts.iter().any(|it| it == wanted), "no `{wanted}` in {texts:#?}");
}

fn value_at(changes: &[(u64, String)], cycle: u64) -> &str {
    &changes[changes.partition_point(|it| it.0 <= cycle) - 1].1
}

#[test]
fn a_stall_names_its_line_its_register_and_what_supplies_that() {
    // Each address depends on the load before, and the body starts on line 10.
    let body = "ld.global.u32 %r1, [%out];
        mad.wide.u32 %a1, %r1, 4, %out;
        ld.global.u32 %r2, [%a1];
        mad.wide.u32 %a2, %r2, 4, %out;
        ld.global.cg.u32 %r3, [%a2];
        mul.lo.u32 %r4, %r3, %r3;
        st.global.u32 [%out], %r4;";
    let mut waveform = traced(&Folder::with_kernel("grid = 1, block = 1", body), "");
    let reasons = texts(&mut waveform, &format!("{PARTITION}.warp0_why"));
    for reason in [
        "k.ptx:11 mad.wide.u32 %a1, %r1, 4, %out needs %r1 from DRAM (ld.global.u32 at k.ptx:10)",
        "k.ptx:13 mad.wide.u32 %a2, %r2, 4, %out needs %r2 from L1 (ld.global.u32 at k.ptx:12)",
        "k.ptx:15 mul.lo.u32 %r4, %r3, %r3 needs %r3 from L2 (ld.global.cg.u32 at k.ptx:14)",
        "k.ptx:16 st.global.u32 [%out], %r4 needs %r4 from mul.lo.u32 at k.ptx:15",
    ] {
        assert_has(&reasons, reason);
    }
}

#[test]
fn every_hazard_has_a_producer_and_every_issue_is_in_the_cycle_of_its_grant() {
    let folder = Folder::new();
    for (workload, options) in [
        ("matmul", "--set sms=1 --to 3000"),
        ("scan", "--set dual_issue=true --set reconvergence=independent"),
        ("reduce_tree", "--preempt-every 300 --to 20000"),
    ] {
        let run = folder.run_file(
            &example(workload),
            &format!("--chip tiny --trace sm0.partition0 --waves a.fst {options}"),
        );
        assert_eq!(run.code, 0, "{}", run.stderr);
        let mut waveform = wellen::simple::read(folder.path("a.fst")).unwrap();
        let (held, grants) =
            (cycles(&waveform), changes(&mut waveform, &format!("{PARTITION}.arbiter.grant")));
        let mut hazards = 0;
        for slot in 0..4 {
            let [states, reasons, owners] = ["", "_why", "_owner"]
                .map(|it| changes(&mut waveform, &format!("{PARTITION}.warp{slot}{it}")));
            for cycle in held.clone() {
                let (state, reason) = (value_at(&states, cycle), value_at(&reasons, cycle));
                let is_granted = value_at(&grants, cycle).as_bytes()[3 - slot] == b'1';
                assert_eq!(
                    state == "ISSUE",
                    is_granted,
                    "{workload}: warp {slot} in cycle {cycle}"
                );
                assert_eq!(state.is_empty(), value_at(&owners, cycle).is_empty());
                let is_from_memory =
                    ["from L1", "from L2", "from DRAM"].iter().any(|it| reason.contains(it));
                assert_eq!(
                    state == "memory",
                    is_from_memory,
                    "{workload}, cycle {cycle}: {reason}"
                );
                assert_eq!(
                    state == "dependency",
                    reason.contains(" from ") && !is_from_memory,
                    "{workload}, cycle {cycle}: {reason}"
                );
                hazards += usize::from(reason.contains(" from "));
            }
        }
        assert!(hazards > 1000, "{workload}: {hazards}");
    }
}

#[test]
fn each_warp_of_each_block_is_named_once() {
    let mut waveform = traced(&Folder::with_kernel("grid = [3, 2], block = 96", ""), "--set sms=1");
    let rows =
        names(&waveform).into_iter().filter(|it| it.ends_with("_owner") && it.contains(".warp"));
    let mut owners = Vec::from_iter(rows.flat_map(|it| texts(&mut waveform, &it)));
    owners.sort();
    let wanted =
        (0..18).map(|it| format!("k block ({}, {}, 0) warp {}", it / 6, it / 3 % 2, it % 3));
    assert_eq!(owners, Vec::from_iter(wanted));
}

#[test]
fn both_kinds_of_reconvergence_show_each_path_and_the_join() {
    let body = "setp.lt.u32 %p1, %t, 8; @%p1 bra few;
        ld.volatile.global.u32 %r1, [%out]; st.volatile.global.u32 [%out+4], %r1; bar.warp.sync 0xffffff00; bra done;
        few: ld.volatile.global.u32 %r1, [%out+8]; st.volatile.global.u32 [%out+12], %r1; bar.warp.sync 0xff;
        done: st.global.u32 [%out+16], %t;";
    let folder = Folder::with_kernel("grid = 1, block = 32", body);
    for (kind, unit) in [("stack", "simt_stack"), ("independent", "convergence")] {
        let mut waveform = traced(&folder, &format!("--set reconvergence={kind}"));
        let row = format!("{PARTITION}.{unit}.splits_0");
        let paths = texts(&mut waveform, &row);
        assert_has(&paths, "ffffff00 runs k.ptx:11, 000000ff waits at k.ptx:12; join at k.ptx:13");
        assert_has(&paths, "000000ff runs k.ptx:12, ffffff00 waits at k.ptx:13; join at k.ptx:13");
        assert_eq!(changes(&mut waveform, &row).pop().unwrap().1, "");
        let save_file = std::fs::read_to_string(folder.path("a.gtkw")).unwrap();
        assert!(
            shown(&save_file).contains(&&*row)
                && !save_file.contains("splits_1")
                && !save_file.contains("partition1 issue")
        );
    }
}

#[test]
fn a_stream_says_what_its_kernel_waits_for() {
    let folder = Folder::with_workload(
        "chip = 'tiny'\nstreams = { a = {}, b = {}, c = {} }\ncommands = [
        { launch = 'first', stream = 'a', grid = 2, block = 32, duration = '2us' },
        { record = 'done', stream = 'a' },
        { launch = 'wide', stream = 'c', grid = 3, block = 256, duration = '1us' },
        { wait = 'done', stream = 'b' },
        { launch = 'second', stream = 'b', grid = 1, block = 32, duration = '1us' },
        { launch = 'third', stream = 'b', grid = 1, block = 32, duration = '1us' }]",
    );
    let mut waveform = traced(&folder, "--trace front_end --set queues=4");
    let rows = Vec::from_iter(
        (0..3).flat_map(|row| texts(&mut waveform, &format!("chip.streams.row{row}"))),
    );
    for start in [
        "b: second waits for event (done) in queue ",
        "c: wide waits for warp slots with 0 of 3 blocks placed",
        "a: first runs",
    ] {
        assert!(rows.iter().any(|it| it.starts_with(start)), "no `{start}` in {rows:#?}");
    }
    let is_second = |it: &String| {
        it.starts_with("b: second runs; it waited")
            && it.ends_with("for event (done); third is behind it")
    };
    assert!(rows.iter().any(is_second), "{rows:#?}");
}

#[test]
fn a_switch_shows_the_bytes_that_the_report_counts_however_long_it_takes() {
    let (folder, workload) =
        (Folder::new(), repository("examples/sharing/save_and_restore.toml").display().to_string());
    let report =
        folder.run_file(&workload, "--json --trigger switch --around 70 --waves a.vcd").json();
    let mut waveform = wellen::simple::read(folder.path("a.vcd")).unwrap();
    for (row, switch) in [("saved", 0), ("restored", 1)] {
        let text =
            texts(&mut waveform, &format!("chip.switch.{row}")).pop().unwrap().replace(',', "");
        let bytes = number(&report["switches"][switch][format!("{row}_bytes")]);
        assert!(bytes > 0.0 && text == format!("{bytes} bytes of main"), "{text}");
    }
    let [saved, restored] =
        ["saved", "restored"].map(|it| changes(&mut waveform, &format!("chip.switch.{it}")));
    assert!(saved.last().unwrap().0 < restored[1].0, "{saved:?} {restored:?}");
    let first = folder.run_file(&workload, "--trigger switch --around 5 --waves a.vcd");
    assert!(first.stderr.contains("--trigger switch=2"), "{}", first.stderr);
    let idle = folder.command("demo programs --trigger switch --trace runlist");
    assert!(
        idle.stderr.contains("this switch saves nothing: see --trigger switch="),
        "{}",
        idle.stderr
    );
    folder.run_file(&workload, "--trigger switch=2 --around 5 --waves a.vcd");
    assert_eq!(
        marker(&folder, "a.gtkw"),
        (1000.0 * number(&report["switches"][1]["request_us"])).round() as u64
    );
}

#[test]
fn a_failing_property_opens_on_its_verdict_and_what_it_reads() {
    let folder = Folder::new();
    folder.write(
        "r.sv",
        "module rules (input clk, input [3:0] request, grant);
        lowest_wins: assert property (@(posedge clk) request[0] |-> grant[0]);
        endmodule\nbind arbiter rules r (.*);",
    );
    let options = "--chip tiny --arbiter lrr --props r.sv";
    for (command, name) in [
        (format!("run {} {options}", example("matmul")), "matmul"),
        (
            format!(
                "run {} {options} --trace chip --trigger failure --waves waves/b.vcd",
                example("matmul")
            ),
            "b",
        ),
        (format!("prove arbiter {options}"), "prove_lrr_r.lowest_wins"),
    ] {
        let run = folder.command(&command);
        assert_eq!(run.code, 1, "{}", run.stderr);
        let save_file =
            std::fs::read_to_string(folder.path(&format!("waves/{name}.gtkw"))).unwrap();
        let rows = Vec::from_iter(
            save_file.lines().filter(|it| it.contains(".lowest_wins.") && !it.starts_with('[')),
        );
        let leaves = BTreeSet::from_iter(rows.iter().map(|it| it.rsplit('.').next().unwrap()));
        assert!(
            leaves.is_superset(&["applies", "fails", "request[3:0]", "grant[3:0]"].into()),
            "{leaves:?}"
        );
        assert!(save_file.lines().find(|it| it.starts_with('-')).unwrap().contains("lowest_wins"));
        let mut waveform = wellen::simple::read(folder.path(&format!("waves/{name}.vcd"))).unwrap();
        let fails = changes(&mut waveform, rows[1]).into_iter().find(|it| it.1 == "1").unwrap();
        assert_eq!(fails.0, marker(&folder, &format!("waves/{name}.gtkw")), "{command}");
    }
}
