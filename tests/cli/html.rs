//! The pages of runs and comparisons: their data, and what a browser makes of it.

use std::process::Command;

use serde_json::Value;

use crate::{Folder, number};

const HOSTILE: &str = "</script><img src=x onerror=alert(1)><!--é&amp;";

fn text_between<'a>(text: &'a str, start: &str, end: &str) -> &'a str {
    text.split_once(start).unwrap().1.split_once(end).unwrap().0
}

fn data(folder: &Folder) -> Value {
    let page = std::fs::read_to_string(folder.path("page.html")).unwrap();
    serde_json::from_str(text_between(&page, "application/json\">", "</script>")).unwrap()
}

fn list(value: &Value) -> impl Iterator<Item = &Value> {
    value.as_array().unwrap().iter()
}

fn hostile_run() -> Folder {
    let folder = Folder::with_kernel(&format!("name = '{HOSTILE}', grid = 9, block = 64"), "");
    assert_eq!(folder.run("--html page.html").code, 0);
    folder
}

#[test]
fn a_pages_data_adds_up_to_the_report_which_it_leaves_unchanged() {
    let (folder, demo) = (Folder::new(), "demo matmul --set sms=1 --json");
    let finished = folder.command(&format!("{demo} --html page.html"));
    assert_eq!(finished.stdout, folder.command(demo).stdout);
    let (report, page) = (finished.json(), data(&folder));
    let issued: f64 = list(&page["issued"]).map(|it| number(&it[2])).sum();
    assert_eq!(issued, number(&report["warp_instructions"]));
    assert_eq!(list(&page["sms"][0]).flat_map(list).count(), 12);

    // The record of warps has room for all of this one.
    let report = folder.command("demo vecadd --set sms=1 --json --html page.html").json();
    let page = data(&folder);
    for (index, state) in list(&page["states"]).enumerate() {
        let bars = list(&page["warps"]["rows"]).flat_map(|it| list(&it["bars"]));
        let cycles: f64 =
            bars.filter(|it| it[2] == index).map(|it| number(&it[1]) - number(&it[0])).sum();
        let stall = &report["stalls"][state.as_str().unwrap().replace(' ', "_")];
        assert_eq!(
            cycles,
            number(if index == 0 { &report["warp_instructions"] } else { stall }),
            "{state}"
        );
    }
}

#[test]
fn launches_of_one_name_that_share_an_sm_have_the_summarys_occupancy() {
    let launch = |stream| {
        format!("{{ launch = 'k', stream = '{stream}', grid = 1, block = 1024, duration = '1ms' }}")
    };
    let folder = Folder::with_workload(&format!(
        "streams = {{ a = {{}}, b = {{}} }}\ncommands = [{}, {}]",
        launch('a'),
        launch('b')
    ));
    let report = folder.run("--set sms=1 --json --html page.html").json();
    assert_eq!(data(&folder)["kernels"][0]["occupancy"], report["achieved_occupancy"]);
}

#[test]
fn the_warps_are_those_of_the_chosen_sm_and_time() {
    let folder = Folder::new();
    folder.command("demo matmul --html page.html --html-sm 3 --html-from 9000");
    let warps = &data(&folder)["warps"];
    assert!(
        list(&warps["rows"]).count() == 8
            && list(&warps["rows"]).all(|it| it["bars"][0][0] == 9000)
    );
    folder.command("demo matmul --html page.html --html-sm 12");
    assert_eq!(list(&data(&folder)["warps"]["rows"]).count(), 0);
    assert_eq!(folder.command("demo matmul --html page.html --html-sm 132").code, 2);
}

/// One warp, which is at its barrier from about cycle 10 to 5,010, in a run of 9,000.
fn one_long_stall() -> Folder {
    let launch = "{ launch = 'k', grid = 1, block = 32, duration = '5us' }";
    Folder::with_workload(&format!("chip = 'tiny'\ncommands = [{launch}, {{ host = '9us' }}]"))
}

#[test]
fn a_stall_keeps_its_length_where_the_record_starts_late_or_is_full() {
    let longest = |folder: &Folder| {
        let warps = data(folder)["warps"].clone();
        let bars = list(&warps["rows"][0]["bars"]).map(|it| [number(&it[0]), number(&it[1])]);
        (bars.max_by(|a, b| (a[1] - a[0]).total_cmp(&(b[1] - b[0]))).unwrap(), warps)
    };
    let folder = one_long_stall();
    folder.run("--html page.html");
    let ([start, end], _) = longest(&folder);
    folder.run("--html page.html --html-from 4000");
    let (shown, warps) = longest(&folder);
    assert_eq!((shown, number(&warps["rows"][0]["extent"][0])), ([4000.0, end], start));

    // The first warp waits while the others count, for longer than the record lasts.
    let body = "setp.lt.u32 %p1, %t, 32; @%p1 bra done;\n\
        count: add.u32 %r1, %r1, 1; setp.lt.u32 %p1, %r1, 4000; @%p1 bra count;\ndone: bar.sync 0;";
    let folder = Folder::with_kernel("grid = 1, block = 256", body);
    let cycles = number(&folder.run("--json --html page.html").json()["cycles"]);
    let ([_, end], warps) = longest(&folder);
    assert!(end == number(&warps["until"]) && end < cycles - 1000.0, "{end} of {cycles}");
    assert!((cycles - 50.0..cycles).contains(&number(&warps["rows"][0]["extent"][1])));
}

#[test]
fn no_bar_hides_another_and_an_undecided_deadline_is_not_met() {
    let folder = Folder::new();
    folder.command("demo launches --html page.html");
    for lane in list(&data(&folder)["tracks"]).flat_map(|it| list(&it["lanes"])) {
        assert!(
            lane.as_array().unwrap().windows(2).all(|it| number(&it[0][1]) <= number(&it[1][0]))
        );
    }
    folder.command("demo frames --max-cycles 9000 --html page.html");
    assert_eq!(data(&folder)["deadlines"][0][0][3], 2);
}

#[test]
fn a_missed_deadline_says_by_how_much_and_who_was_in_the_way() {
    let launch = |name, stream, rest| {
        format!("{{ launch = '{name}', stream = '{stream}', block = 256, {rest} }}")
    };
    let folder = Folder::with_workload(&format!(
        "chip = 'tiny'\nstreams = {{ a = {{}}, b = {{}} }}\ncommands = [{}, {}]",
        launch("hog", 'a', "grid = 2, duration = '9us'"),
        launch("urgent", 'b', "grid = 1, duration = '1us', deadline = '2us'")
    ));
    let (report, page) = (folder.run("--json --html page.html").json(), data(&folder));
    let [miss] = &page["misses"].as_array().unwrap()[..] else { panic!("{}", page["misses"]) };
    assert_eq!(
        (&miss["op"], number(&miss["due"]) - number(&miss["submitted"])),
        (&1.into(), 2000.0)
    );
    assert_eq!(number(&miss["end"]), (1000.0 * number(&report["ops"][1]["end_us"])).round());
    let in_the_way = miss["in_the_way"].as_str().unwrap();
    assert!(
        in_the_way.starts_with("hog for 9.0") && !in_the_way.contains("urgent"),
        "{in_the_way}"
    );
}

#[test]
fn a_kernel_that_does_not_finish_says_why() {
    for (body, options, fate) in [
        ("st.global.u32 [%out+4096], 1;", "", "faulted".into()),
        ("spin: bra spin;", "", "hung".into()),
        (
            "ld.global.u32 %r1, [%out]; st.global.u32 [%out], %r1;",
            "--max-cycles 60",
            "unfinished".into(),
        ),
        ("", "", Value::Null),
    ] {
        let folder = Folder::with_kernel("grid = 1, block = 1", body);
        folder.run(&format!("--html page.html {options}"));
        assert_eq!(data(&folder)["ops"][0]["fate"], fate, "{body}");
    }
}

#[test]
fn the_command_of_a_waveform_keeps_what_shapes_the_run_and_drops_its_outputs() {
    let folder = one_long_stall();
    folder
        .run("--json --set sms=1 --html page.html --html-from 9 --arbiter lrr --check --trace sm0");
    let rerun = &data(&folder)["rerun"];
    assert_eq!(rerun["command"], "warpwright run w.toml");
    assert_eq!(rerun["options"], serde_json::json!(["--set sms=1", "--policy lrr", "--check"]));
}

#[test]
fn a_barrier_that_never_opens_is_charged_to_its_line_and_a_timed_kernel_has_none() {
    let body = "setp.lt.u32 %p1, %t, 32;\nspin: @%p1 bra spin;\nbar.sync 0;";
    let report = Folder::with_kernel("grid = 1, block = 128", body).report("--lines");
    assert_eq!(report["lines"][0]["source"], "k.ptx:12");
    assert_eq!(report["lines"][0]["stalls"]["barrier"], report["stalls"]["barrier"]);
    assert!(Folder::new().command("demo hyper_q --lines --json").json()["lines"].is_null());
}

#[test]
fn a_mistake_leaves_an_earlier_page_alone() {
    let folder = hostile_run();
    for mistake in [
        "run w.toml --html page.html --trace absent",
        "run w.toml --html page.html --timeline w.toml",
        "run w.toml --html same.vcd --waves same.vcd",
        "compare absent.toml --html page.html",
        "compare reduce --sweep sms=1,1 --html page.html",
        "demo --html page.html",
        "demo tail --write mine --html page.html",
    ] {
        assert_eq!(folder.command(mistake).code, 2, "{mistake}");
        assert_eq!(data(&folder)["ops"][0]["name"], HOSTILE);
    }
}

#[test]
fn a_name_cannot_end_the_data() {
    assert_eq!(data(&hostile_run())["ops"][0]["name"], HOSTILE);
}

/// Opens `page.html` with `probe.js` after it, and returns what that saw.
fn in_chromium(folder: &Folder) -> Value {
    let page = std::fs::read_to_string(folder.path("page.html")).unwrap();
    let watch = "<script>var errors = [], paints = []; onerror = (it) => errors.push(it);\
                 requestAnimationFrame = (it) => paints.push(it);</script><body>";
    let page =
        page.replacen("<body>", watch, 1) + "<script>" + include_str!("probe.js") + "</script>";
    std::fs::write(folder.path("probed.html"), page).unwrap();
    let mut chromium = Command::new("chromium-headless-shell");
    chromium.args(["--no-sandbox", "--window-size=1400,900", "--dump-dom"]);
    let dom = folder.finish(chromium.arg(folder.path("probed.html"))).stdout;
    let seen: Value =
        serde_json::from_str(text_between(&dom, "<script id=\"seen\">(", ")</script>")).unwrap();
    assert_eq!(list(&seen["errors"]).count(), 0, "{}", seen["errors"]);
    assert_eq!(seen["loaded"], 0, "the page needs other files");
    seen
}

fn mentions(seen: &Value, key: &str, words: &str) -> bool {
    list(&seen[key]).any(|it| it.as_str().unwrap().contains(words))
}

#[test]
#[ignore = "needs Chromium"]
fn a_browser_draws_a_run_and_zooms_and_names_what_is_pointed_at() {
    let folder = Folder::new();
    for (demo, tips) in [
        (
            "matmul",
            &[
                "SM 0: block 0 of matmul",
                "IPC",
                "occupancy",
                "slot 0: matmul block (0, 0, 0) warp 0\ndependency: matmul.ptx:",
                " needs %r",
            ][..],
        ),
        (
            "frames --set preemption=instruction",
            &["met: frame", "(priority)", "waited for context"],
        ),
        ("frames", &["missed: frame, by ", "in the way: the context main with train for "]),
        ("mig", &["context of SMs 0 to"]),
        ("spinlock --chip p100", &["block 0 of spinlock, hung"]),
        ("matmul --max-cycles 1", &[]),
    ] {
        folder.command(&format!("demo {demo} --html page.html"));
        let seen = in_chromium(&folder);
        tips.iter().for_each(|tip| assert!(mentions(&seen, "tips", tip), "{demo}: {tip}"));
        assert!(tips.is_empty() || seen["zoom_redraws"] == true, "{demo}");
    }
}

#[test]
#[ignore = "needs Chromium"]
fn a_browser_says_why_no_warps_are_shown_and_how_long_a_cut_stall_is() {
    let folder = one_long_stall();
    for (options, key, words) in [
        ("--html-sm 1", "paragraphs", "no warps in this run"),
        ("--html-from 6000", "paragraphs", "last warp had left by cycle 6,000"),
        ("--html-from 1ms", "paragraphs", "run ended at cycle 9,0"),
        ("--html-from 4000", "tips", "waits for other warps\nfrom 1"),
    ] {
        folder.run(&format!("--html page.html {options}"));
        assert!(mentions(&in_chromium(&folder), key, words), "{options}");
    }
}

#[test]
#[ignore = "needs Chromium"]
fn a_browser_shows_one_missed_deadline_among_thousands_that_are_met() {
    let launch = |time| {
        format!("{{ launch = 'k', grid = 1, block = 32, duration = '{time}', deadline = '90ns' }}")
    };
    let met = format!("{{ repeat = 4003, every = '1us', commands = [{}] }}", launch("9ns"));
    let folder = Folder::with_workload(&format!(
        "chip = 'tiny'\ncommands = [{met}, {{ host = '1us' }}, {}, {{ host = '1us' }}, {met}]",
        launch("99ns")
    ));
    assert_eq!(folder.run("--json --html page.html").json()["deadlines"][0]["missed"], 1);
    assert!(number(&in_chromium(&folder)["red_pixels"]) > 0.0);
}

#[test]
#[ignore = "needs Chromium"]
fn a_browser_gives_a_copys_size() {
    let folder = Folder::with_workload("commands = [{ copy = 'h2d', bytes = 3145728 }]");
    let run = folder.run("--html page.html");
    assert_eq!(run.code, 0, "{}", run.stderr);
    assert!(mentions(&in_chromium(&folder), "tips", "3.00 MiB (3,145,728 bytes)"));
}

#[test]
#[ignore = "needs Chromium"]
fn a_browser_shows_a_name_as_text() {
    let seen = in_chromium(&hostile_run());
    assert!(mentions(&seen, "tips", HOSTILE) && mentions(&seen, "cells", HOSTILE));
}

#[test]
#[ignore = "needs Chromium"]
fn painting_100_000_blocks_costs_by_the_pixel() {
    let launch = "commands = [{ launch = 'k', grid = 100_000, block = 1024, duration = '1us' }]";
    let folder = Folder::with_workload(launch);
    assert_eq!(folder.run("--set sms=2 --html page.html").code, 0);
    let seen = in_chromium(&folder);
    assert!(mentions(&seen, "tips", "SM 1: block"));
    assert!((1000.0..20_000.0).contains(&number(&seen["rectangles"])), "{}", seen["rectangles"]);
}

#[test]
#[ignore = "needs Chromium and Yosys"]
fn a_browser_draws_speed_ups_and_speed_against_area() {
    let folder = Folder::new();
    let command =
        "compare reduce --arbiter lrr --arbiter gto --sweep sms=1,2 --json --html page.html";
    let comparison = folder.command(command).json();
    let seen = in_chromium(&folder);
    for run in list(&comparison["runs"]) {
        assert!(mentions(&seen, "cells", &format!("{:.3}", number(&run["speedup"]))), "{run}");
    }
    assert_eq!(seen["dots"], 4);
}

#[test]
#[ignore = "needs Chromium"]
fn a_browser_shows_each_claim_with_its_score_and_a_link_to_its_waveform() {
    let folder = Folder::new();
    let rules =
        std::fs::read_to_string(crate::repository("examples/assertions/arbiter_rules.sv")).unwrap();
    folder.write("<b>.sv", &rules);
    let run = folder.command("prove --chip tiny --arbiter lrr --props <b>.sv hw_queue arbiter --html page.html --mutants 5");
    assert_eq!(run.code, 1, "{}", run.stderr);
    let seen = in_chromium(&folder);
    for words in [
        "rules.stays_with_its_warp<b>.sv:13",
        "refuted",
        "pops_a_command",
        "hw_context",
        " of ",
        "no score",
    ] {
        assert!(mentions(&seen, "cells", words), "{words}: {}", seen["cells"]);
    }
    let files = Vec::from_iter(
        list(&seen["links"]).map(|it| it.as_str().unwrap()).filter(|it| !it.starts_with('#')),
    );
    assert!(files.len() == 2 && files.iter().all(|it| folder.path(it).exists()), "{files:?}");
}
