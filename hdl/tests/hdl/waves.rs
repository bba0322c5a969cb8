//! VCD and FST files, read back with `wellen`.

use warpwright_hdl::sim::{Options, Simulator};
use warpwright_hdl::wave::{Fst, Note, SaveFile, Sink, Vcd, Waveform, Window};
use warpwright_hdl::*;

use crate::Sketch;

states! {
    enum Light { Red, Green }
}

record! {
    struct Lamp { light, wide }
}

fn simulator(scopes: &[&str]) -> Simulator {
    let module = Sketch(|m| {
        let counter = || {
            Sketch(|m| {
                let count = m.reg("count", Shape::number(8));
                count.next(count + 1);
                let light = mux(count.bit(1), Light::Green, Light::Red);
                m.name("lamp", Lamp { light, wide: Bits::lit(100, 1) << (count * 33) });
            })
        };
        m.registered_instance("near", counter());
        m.remote_instance("far away", counter(), 4);
        for (value, name) in ["a b", "a_b", "a[0]", "größe", "cycle", ""].into_iter().enumerate()
        {
            m.name(name, Bits::lit(3, value as u64));
        }
    });
    let mut options = Options::default();
    options.trace = scopes.iter().map(|&scope| scope.into()).collect();
    Simulator::new(&Design::build("top", module).unwrap().0, &options)
}

/// Runs for 40 cycles, and gives each variable but the clock with its values and their times. The VCD and
/// the FST must agree.
fn read_back(scopes: &[&str], notes: &[Note], window: Window, trigger: Option<u64>) -> String {
    let [vcd, fst] = [false, true].map(|is_fst| {
        let (mut simulator, file) = (simulator(scopes), tempfile::NamedTempFile::new().unwrap());
        let sink: Box<dyn Sink> = match is_fst {
            true => Box::new(Fst::new(file.as_file()).unwrap()),
            false => Box::new(Vcd::new(file.as_file())),
        };
        let mut waveform = Waveform::new(sink, &simulator, 1000, notes, window).unwrap();
        for now in (4..=40).step_by(4) {
            simulator.run(4).unwrap();
            for cycle in (now - 4..now).filter(|_| !notes.is_empty()) {
                waveform.note(cycle, 0, format!("half is {}", cycle / 2));
            }
            trigger.into_iter().filter(|&it| it < now).for_each(|it| waveform.trigger(it));
            waveform.record(&mut simulator, now).unwrap();
        }
        waveform.finish(40).unwrap();
        listing(file.path(), "top.clk")
    });
    assert_eq!(vcd, fst);
    vcd
}

fn listing(path: &std::path::Path, left_out: &str) -> String {
    let mut waveform = wellen::simple::read(path).unwrap();
    let variables = waveform.hierarchy().all_vars().map(|var| &waveform.hierarchy()[var]);
    let variables: Vec<_> =
        variables.map(|v| (v.full_name(waveform.hierarchy()), v.signal_ref())).collect();
    waveform.load_signals(&variables.iter().map(|variable| variable.1).collect::<Vec<_>>());
    let times = waveform.time_table();
    let lines = variables.iter().filter(|it| it.0 != left_out).map(|(name, signal)| {
        let changes = waveform.get_signal(*signal).unwrap().iter_changes().map(|(time, value)| {
            let value = value.to_string();
            let number =
                u128::from_str_radix(&value, 2).map_or(value, |number| format!("{number:x}"));
            format!(" {}={number}", times[time as usize] / 1000)
        });
        format!("{name}:{}\n", changes.collect::<String>())
    });
    format!("{}ends at {}", lines.collect::<String>(), times.last().unwrap() / 1000)
}

#[test]
fn awkward_names_stay_distinct_and_enums_are_words() {
    insta::assert_snapshot!(read_back(&["top"], &[], Window::Between(0, 4), None), @"
    top.cycle: 0=0 1=1 2=2 3=3
    top.a_b: 0=0
    top.a_b_: 0=1
    top.a_0_: 0=2
    top.gr__e: 0=3
    top.cycle_: 0=4
    top._: 0=5
    top.far_away.count: 0=0 1=1 2=2 3=3
    top.far_away.lamp_light: 0=Red 2=Green
    top.far_away.lamp_wide: 0=1 1=200000000 2=40000000000000000 3=8000000000000000000000000
    top.near.count: 0=0 1=1 2=2 3=3
    top.near.lamp_light: 0=Red 2=Green
    top.near.lamp_wide: 0=1 1=200000000 2=40000000000000000 3=8000000000000000000000000
    ends at 4
    ");
}

#[test]
fn filters_keep_one_scope_and_a_stretch_of_time() {
    let note = Note { scope: "top.near".into(), name: "text".into(), width: None };
    insta::assert_snapshot!(read_back(&["near"], &[note], Window::Between(9, 12), None), @"
    top.cycle: 9=9 10=a 11=b
    top.near.count: 9=9 10=a 11=b
    top.near.lamp_light: 9=Red 10=Green
    top.near.lamp_wide: 9=20000000000 10=4000000000000000000 11=0
    top.near.text: 9=half is 4 10=half is 5
    ends at 12
    ");
}

#[test]
fn a_trigger_keeps_the_cycles_around_it_or_else_the_last() {
    let counts = |trigger| {
        let file = read_back(&["near"], &[], Window::Around(2), trigger);
        file.lines()
            .filter(|line| line.contains("count") || line.contains("ends"))
            .collect::<Vec<_>>()
            .join(", ")
    };
    assert_eq!(counts(Some(16)), "top.near.count: 14=e 15=f 16=10 17=11 18=12, ends at 19");
    assert_eq!(counts(Some(0)), "top.near.count: 0=0 1=1 2=2, ends at 3");
    assert_eq!(counts(None), "top.near.count: 37=25 38=26 39=27, ends at 40");
}

#[test]
fn the_clock_and_the_count_run_through_a_short_pause_and_are_unknown_in_a_long_one() {
    let written = |cycles: u64| {
        let design =
            Design::build("top", Sketch(|m| _ = m.name("still", Bits::lit(1, 0)))).unwrap().0;
        let mut options = Options::default();
        options.trace = vec!["top".into()];
        let (mut simulator, file) =
            (Simulator::new(&design, &options), tempfile::NamedTempFile::new().unwrap());
        let sink = Box::new(Vcd::new(file.as_file()));
        let mut waveform = Waveform::new(sink, &simulator, 1000, &[], Window::ALL).unwrap();
        simulator.run(cycles).unwrap();
        waveform.record(&mut simulator, cycles).unwrap();
        waveform.finish(cycles).unwrap();
        listing(file.path(), "top.still")
    };
    assert_eq!(written(3), "top.clk: 0=1 0=0 1=1 1=0 2=1 2=0\ntop.cycle: 0=0 1=1 2=2\nends at 3");
    let second = written(1_000_000_000);
    assert!(second.contains(&format!("4=4 5={} 999999996=3b9ac9fc ", "x".repeat(64))), "{second}");
}

#[test]
fn a_save_file_groups_signals_under_their_names_in_the_vcd() {
    let simulator = simulator(&["far away"]);
    let mut file = SaveFile::new(&simulator, "run.vcd", 1000, &[]);
    file.view(10..30, Some(12));
    file.all_scopes(true);
    insta::assert_snapshot!(file, @r#"
    [dumpfile] "run.vcd"
    [savefile] "run.vcd.gtkw"
    [size] 1600 1000
    [timestart] 10000
    *-11.709 12000 12000 -1 -1 -1 -1 -1 -1 -1 -1 -1 -1 -1 -1 -1 -1 -1 -1 -1 -1 -1 -1 -1 -1 -1 -1 -1
    [signals_width] 360
    [sst_expanded] 0
    @28
    top.clk
    @24
    top.cycle[63:0]
    @800200
    -far away
    @24
    top.far_away.count[7:0]
    @20
    top.far_away.lamp_light
    @22
    top.far_away.lamp_wide[99:0]
    @1000200
    -far away
    "#);
}

/// A counter, with a copy and a picked index that only its property reads.
#[derive(PartialEq)]
struct Checked;

impl Module for Checked {
    type Ports = ();

    fn build(&self, m: &Scope) {
        let [count, copy, unread] = ["count", "copy", "unread"].map(|name| m.reg(name, 4));
        for register in [count, copy, unread] {
            register.next(register + 1);
        }
        let (seen, bit) = (m.mem("seen", 1, 4), m.any_index("bit", 4));
        seen.write(0, count);
        let only_checked = m.input("only_checked", 1);
        m.assert("counts")
            .holds((count ^ copy).bit_at(bit).none() | seen.read(0).any() | only_checked);
        m.output("shown", count);
    }
}

#[test]
fn what_only_properties_read_has_a_scope_of_its_own() {
    let (mut tb, ()) = Bench::new(Checked);
    tb.tick();
    let mut vcd = Vec::new();
    tb.write_vcd(&mut vcd).unwrap();
    let waveform = wellen::simple::read_from_reader(std::io::Cursor::new(vcd)).unwrap();
    let hierarchy = waveform.hierarchy();
    let mut names: Vec<_> =
        hierarchy.all_vars().map(|it| hierarchy[it].full_name(hierarchy)).collect();
    names.sort();
    let expected = "clk count cycle formal.bit formal.copy formal.seen_0 only_checked shown unread";
    assert_eq!(names.join(" ").replace("top.", ""), expected);
    assert!(tb.wave(["copy"]).contains("copy"), "a bench names it without that scope");
}
