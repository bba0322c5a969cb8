use std::fs;
use std::path::PathBuf;

use serde_json::Value;
use warpwright_chip::Chip;
use warpwright_chip::occupancy::Occupancy;

use super::*;
use crate::workload::{Launch, ParameterKind};

const TIMED: &str = "grid = 1, block = 32, duration = '1us'";

fn in_repository(path: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join(path)
}

/// Reads `text` beside `k.ptx` and `é x.npy`, 4096 floats. An error comes back as text.
fn read(text: &str) -> Result<Workload, String> {
    let folder = tempfile::Builder::new().prefix("año 1 ").tempdir().unwrap();
    fs::write(folder.path().join("w.toml"), text).unwrap();
    fs::write(folder.path().join("k.ptx"), ".version 8.0").unwrap();
    fs::copy(in_repository("examples/vecadd/c.expected.npy"), folder.path().join("é x.npy"))
        .unwrap();
    Workload::read(folder.path().join("w.toml")).map_err(|error| show(&error, folder.path()))
}

fn show(error: &InputError, folder: &Path) -> String {
    error.to_string().replace(&format!("{}/", folder.display()), "")
}

/// The first line of the error for each text.
fn titles<const N: usize>(texts: [String; N]) -> String {
    texts.map(|text| read(&text).unwrap_err().lines().next().unwrap().to_owned()).join("\n")
}

fn commands(list: &str) -> String {
    format!("commands = [{}]", list.replace("TIMED", TIMED))
}

fn schedule(list: &str) -> String {
    let mut workload = read(&commands(list)).unwrap();
    ["launch_overhead=0us", "queue_depth=16"].iter().for_each(|it| workload.set(it).unwrap());
    workload.set_chip("tiny");
    let report: Value = serde_json::from_str(&workload.run().unwrap().to_json()).unwrap();
    let show = |op: &Value| {
        format!("{}@{:.0}", op["name"].as_str().unwrap(), op["submit_us"].as_f64().unwrap())
    };
    report["ops"].as_array().unwrap().iter().map(show).collect::<Vec<_>>().join(" ")
}

fn launches(workload: &Workload) -> impl Iterator<Item = &Launch> {
    workload
        .tasks
        .iter()
        .filter_map(|task| if let Task::Launch(it) = task { Some(it) } else { None })
}

#[test]
fn every_example_reads_and_fits_every_chip() {
    let chips = Chip::builtin_names().map(|name| Chip::load(name, Path::new(""), []).unwrap());
    let chips: Vec<Chip> = chips.collect();
    let folders = ["examples", "benches/workloads"].map(in_repository);
    let examples = folders.iter().flat_map(|folder| fs::read_dir(folder).unwrap());
    let files = examples.map(|example| example.unwrap().path().join("workload.toml"));
    let files: Vec<_> = files.filter(|file| file.exists()).collect();
    assert_eq!(files.len(), 19);
    for file in files {
        for launch in launches(&Workload::read(file).unwrap()) {
            for chip in &chips {
                let (threads, shared) =
                    (launch.spec.threads_per_block(), launch.spec.shared.into());
                assert_eq!(
                    Occupancy::of(chip, threads, launch.spec.registers.unwrap_or(1), shared)
                        .never_fits,
                    None
                );
            }
        }
    }
}

const COMPLETE: &str = "\u{feff}chip = 'tiny'\r
ptx = ['k.ptx']\r
set = { sms = 3 }\r
[buffers.'zèbre 1']\r
file = 'é x.npy'\r
expect = 'é x.npy'\r
tolerance = 1e-5\r
[buffers.a]\r
type = 'u16'\r
len = 3\r
[[commands]]\r
launch = 'k'\r
grid = [2, 3]\r
block = 64\r
args = ['a', [{f32 = 1.5}, 'a']]\r
deadline = '1.5 ms'\r
";

#[test]
fn reads_windows_text_with_spaces_and_accents() {
    let workload = read(COMPLETE).unwrap();
    let (name, place) = workload.chip.as_ref().unwrap();
    assert_eq!(
        (Chip::load(name, &workload.folder, &workload.set).unwrap().sms, place.line()),
        (3, 1)
    );
    assert_eq!(workload.ptx[0].text(), ".version 8.0");

    let [zebra, a] = &workload.buffers[..] else { panic!("two buffers") };
    assert_eq!((&*zebra.name, zebra.initial.len(), zebra.tolerance), ("zèbre 1", 16_384, 1e-5));
    assert_eq!(zebra.check(&zebra.initial), None);
    assert!(zebra.check(&[0; 16_384]).is_some());
    assert_eq!((&*a.initial, a.check(&[1; 6])), (&[0; 6][..], None));

    let launch = launches(&workload).next().unwrap();
    assert_eq!((&*launch.label.name, launch.spec.grid, launch.spec.blocks()), ("k", [2, 3, 1], 6));
    assert_eq!(
        (launch.spec.block, launch.spec.registers, launch.spec.shared),
        ([64, 1, 1], None, 0)
    );
    assert_eq!(launch.label.deadline.unwrap().cycles(1), 1500);
    assert_eq!((launch.label.place.line(), launch.args[0].place.line()), (12, 15));
    let address = launch.args[0].encode(ParameterKind::Integer, 8, &[1, 2]).unwrap();
    assert_eq!(address, 2u64.to_le_bytes());
}

#[test]
fn a_damaged_file_is_read_or_refused_without_a_panic() {
    for (index, letter) in COMPLETE.char_indices() {
        let (before, after) = (&COMPLETE[..index], &COMPLETE[index + letter.len_utf8()..]);
        for text in [before.to_owned(), format!("{before}{after}"), format!("{before}é{after}")] {
            assert!(read(&text).err().is_none_or(|error| error.contains("w.toml:")), "{text}");
        }
    }
}

#[test]
fn repeats_expand_in_order_with_their_times() {
    let schedules = [
        "{launch = 'a', at = '5us', TIMED}, {launch = 'b', name = 'B', at = '2us', TIMED}",
        "{repeat = 2, at = '3us', commands = [{launch = 'a', TIMED}, {launch = 'b', TIMED}]}",
        "{repeat = 2, at = '1us', every = '100us', commands = [
            {launch = 'a', TIMED}, {repeat = 2, every = '10us', commands = [{launch = 'b', TIMED}]}
        ]}, {launch = 'c', TIMED}",
        "{launch = 'a', at = '15us', TIMED},
         {repeat = 3, at = '0us', every = '10us', commands = [{launch = 'b', TIMED}]}",
    ];
    insta::assert_snapshot!(schedules.map(schedule).join("\n"), @r"
    a@5 B@5
    a@3 b@3 a@3 b@3
    a@1 b@1 b@11 a@101 b@101 b@111 c@111
    a@15 b@15 b@15 b@20
    ");
}

#[test]
fn repeats_have_limits() {
    let nest = |depth: usize, rounds: u32| {
        let open = format!("{{repeat = {rounds}, commands = [").repeat(depth);
        commands(&format!("{open}{{launch = 'a', TIMED}}{}", "]}".repeat(depth)))
    };
    assert_eq!(read(&nest(8, 2)).unwrap().ops.len(), 256);
    assert_eq!(read(&nest(2, 1000)).unwrap().ops.len(), 1_000_000);
    let errors = titles([
        nest(9, 1),
        nest(2, 1001),
        nest(8, 1_000_000),
        nest(1, 0),
        commands("{repeat = 1000000, commands = []}"),
        commands("{repeat = 26, every = '1h', commands = [{launch = 'a', TIMED}]}"),
    ]);
    insta::assert_snapshot!(errors, @r"
    error: repeats nest deeper than the limit of 8
    error: this takes the workload over its limit of 1000000 commands
    error: this takes the workload over its limit of 1000000 commands
    error: `repeat` must be an integer from 1 to 1000000
    error: `commands` must be a list of at least one command
    error: this repeat goes on past the limit of 24 h
    ");
}

#[test]
fn bad_launches_name_their_cause() {
    let shaped = |keys: &str| commands(&format!("{{launch = 'a', duration = '1us', {keys}}}"));
    let errors = titles([
        String::new(),
        commands("'a'"),
        commands("{TIMED}"),
        commands("{launch = 'a', grid = 1, block = 1}"),
        commands("{launch = 'a', args = [1], TIMED}"),
        commands("{launch = 'a', at = '-1ms', TIMED}"),
        shaped("grid = 1"),
        shaped("grid = 0, block = 1"),
        shaped("grid = [1, 65536], block = 1"),
        shaped("grid = [131072, 32768], block = 1"),
        shaped("grid = [1, 1, 1, 1], block = 1"),
        shaped("grid = 1, block = [1, 1, 65]"),
        shaped("grid = 1, block = [33, 32]"),
    ]);
    insta::assert_snapshot!(errors, @r"
    error: `commands` is missing
    error: `commands` must be a list of tables
    error: this does not say what to do
    error: there is no PTX for `a`
    error: a launch with a `duration` runs no PTX, so it takes no `args`
    error: `-1ms` is not a valid time: it is negative
    error: `block` is missing
    error: `grid` must be an integer from 1 to 2147483647
    error: `grid` must be an integer from 1 to 65535
    error: `grid` must be at most 4294967295 blocks, not 4294967296
    error: `grid` must be an integer, [x, y] or [x, y, z]
    error: `block` must be an integer from 1 to 64
    error: `block` must be at most 1024 threads, not 1056
    ");
}

#[test]
fn bad_buffers_name_their_cause() {
    let texts = [
        "x = {type = 'f32'}",
        "x = {file = 'é x.npy', len = 4}",
        "x = {type = 'float', len = 4}",
        "x = {file = '.'}",
        "x = {type = 'f32', len = 4095, expect = 'é x.npy'}",
        "x = {type = 'i32', len = 4096, expect = 'é x.npy'}",
        "x = {file = 'é x.npy', tolerance = 0.1}",
        "x = {file = 'é x.npy', expect = 'é x.npy', tolerance = nan}",
        "x = {type = 'f64', len = 2305843009213693952}",
        "x = {type = 'f64', len = 2147483648}\ny = {type = 'u8', len = 1}",
        "'../x' = {type = 'u8', len = 1}",
    ];
    let launch = commands("{launch = 'a', TIMED}");
    let errors = titles(texts.map(|buffers| format!("{launch}\n[buffers]\n{buffers}")));
    insta::assert_snapshot!(errors, @r"
    error: a buffer needs either `file`, or `type` and `len`
    error: a buffer needs either `file`, or `type` and `len`
    error: unknown type `float`
    error: cannot read .: it is not a regular file
    error: é x.npy holds f32[4096], but `x` is f32[4095]
    error: é x.npy holds f32[4096], but `x` is i32[4096]
    error: `tolerance` needs an `expect`
    error: `tolerance` must be finite and not negative
    error: `x` takes the buffers over their limit of 16 GiB in all
    error: `y` takes the buffers over their limit of 16 GiB in all
    error: a buffer's name must be usable as a file's name
    ");
}

#[test]
fn bad_streams_and_commands_name_their_cause() {
    let with = |tables: &str, list: &str| format!("{tables}\n{}", commands(list));
    let launch = "{launch = 'a', TIMED}";
    let errors = titles([
        with("streams.default = {}", launch),
        with("streams.s = {context = 'game'}", launch),
        with("streams.s = {priority = 'high'}", launch),
        with("contexts.game = {mps = 101}", launch),
        with(
            "contexts.game = {}\nstreams.s = {}",
            "{record = 'E', stream = 's', context = 'game'}",
        ),
        with("streams.s1 = {}", "{launch = 'a', stream = 's2', TIMED}"),
        commands("{sync = 's'}"),
        commands("{sync = 'device', stream = 'default'}"),
        commands("{record = 'E', wait = 'E'}"),
        commands("{host = 3}"),
        commands("{launch = 'a', thread = 4096, TIMED}"),
        commands("{engine = 'decoder'}"),
    ]);
    insta::assert_snapshot!(errors, @r#"
    error: a stream cannot be called `default`
    error: unknown context `game`
    error: `priority` must be an integer from -2147483648 to 2147483647
    error: `mps` must be an integer from 1 to 100
    error: this stream belongs to context `main`
    error: unknown stream `s2`
    error: unknown stream `s`
    error: unknown sync key `stream`
    error: `wait` and `record` need a table each
    error: `host` must be a time with its unit, such as "200us"
    error: `thread` must be an integer from 0 to 4095
    error: `duration` is missing
    "#);
}

#[test]
fn bad_copies_name_their_cause() {
    let buffers =
        "buffers = {d = {type = 'u8', len = 8}, h = {type = 'u8', len = 16, on_host = true}}";
    let errors = [
        "{copy = 'up', bytes = 4}",
        "{copy = 'h2d'}",
        "{copy = 'h2d', bytes = -1}",
        "{copy = 'h2d', buffer = 'd', bytes = 9}",
        "{copy = 'h2d', buffer = 'h'}",
        "{copy = 'h2d', from = 'd', to = 'h'}",
        "{copy = 'h2d', from = 'h'}",
        "{copy = 'h2d', from = 'h', to = 'd', to_offset = 8}",
        "{repeat = 3, commands = [{copy = 'h2d', from = 'h', to = 'd', from_stride = 8}]}",
        "{copy = 'd2d', from = 'd', to = 'd', to_offset = 2, bytes = 4}",
        "{copy = 'd2d', bytes = 4, pinned = false}",
        "{launch = 'a', grid = 1, block = 1, args = ['h']}",
    ];
    let errors = titles(errors.map(|list| format!("{buffers}\n{}", commands(list))));
    insta::assert_snapshot!(errors, @r"
    error: unknown direction `up`
    error: a copy needs a buffer, `bytes` or a `duration`
    error: `bytes` must be an integer from 0 to 70368744177664
    error: this copy of 9 bytes from byte 0 on does not fit in `d`, which has 8
    error: `h` is on the host, the wrong side for this h2d copy
    error: `d` is on the device, the wrong side for this h2d copy
    error: `from` is for a copy with `to`, one of `from` and `fill`, and no `buffer`
    error: this copy starts at byte 8 of `d`, which has 8
    error: this copy starts at byte 16 of `h`, which has 16
    error: this copy's source and destination overlap
    error: a d2d copy has no host memory to be pageable
    error: `h` is on the host, where a kernel cannot reach it
    ");
}

#[test]
fn bad_graphs_name_their_cause() {
    let node =
        |name: &str, after: &str| format!("{{launch = '{name}', after = [{after}], {TIMED}}}");
    let graph = |nodes: &[String], keys: &str| {
        format!("commands = [{{graph = 'g'}}]\n[graphs.g]\n{keys}\nnodes = [{}]", nodes.join(","))
    };
    let errors = titles([
        commands("{graph = 'g'}"),
        graph(&[], ""),
        graph(&[node("a", "'a'")], ""),
        graph(&[node("z", "'c'"), node("a", "'c'"), node("b", "'a'"), node("c", "'b'")], ""),
        graph(&[node("a", "'b'")], ""),
        graph(&[node("a", ""), node("a", ""), node("b", "'a'")], ""),
        graph(&[node("a", "")], "variation = 1.5"),
        graph(&[node("a", "")], "order = 'fastest'"),
        graph(&["{record = 'E'}".into()], ""),
    ]);
    insta::assert_snapshot!(errors, @r"
    error: unknown graph `g`
    error: graph `g` has no nodes
    error: graph `g` has a cycle: `a` waits for `a`
    error: graph `g` has a cycle: `c` waits for `b` waits for `a` waits for `c`
    error: unknown node `b`
    error: more than one node has this name
    error: `variation` must be from 0 to 1
    error: unknown order `fastest`
    error: unknown key `record`
    ");
}

#[test]
fn errors_quote_their_line() {
    let workload = read(&COMPLETE.replace("sms", "smss")).unwrap();
    let errors = [
        show(&Chip::load("tiny", Path::new(""), &workload.set).unwrap_err(), &workload.folder),
        read(&COMPLETE.replace("grid", "gird")).unwrap_err(),
        read(&COMPLETE.replace("['k.ptx']", "['k.ptx'")).unwrap_err(),
        read(&COMPLETE.replace("block = 64", "")).unwrap_err(),
    ];
    insta::assert_snapshot!(errors.join("\n\n"), @r"
    error: unknown chip key `smss`
     --> w.toml:3:9
      |
    3 | set = { smss = 3 }
      |         ^^^^
      |
      = help: the nearest is `sms`

    error: unknown launch key `gird`
      --> w.toml:13:1
       |
    13 | gird = [2, 3]
       | ^^^^
       |
       = help: the nearest is `grid`

    error: missing comma between array elements, expected `,`
     --> w.toml:3:1
      |
    3 | set = { sms = 3 }
      | ^

    error: `block` is missing
      --> w.toml:11:1
       |
    11 | [[commands]]
       | ^^^^^^^^^^^^
    ");
}

#[test]
fn the_manuals_example_reads() {
    let manual = include_str!("../../../docs/workloads.md");
    let example = manual.split("```").nth(1).unwrap().trim_start_matches("toml");
    let text = example.replace("saxpy.ptx", "k.ptx").replace("y.expected.npy", "x.npy");
    assert_eq!(read(&text.replace("x.npy", "é x.npy")).unwrap().ops.len(), 4);
}
