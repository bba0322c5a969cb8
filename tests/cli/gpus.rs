//! Workloads with several GPUs.

use super::*;

fn op<'a>(report: &'a Value, name: &str) -> &'a Value {
    report["ops"].as_array().unwrap().iter().find(|op| op["name"] == name).unwrap()
}

#[test]
fn an_event_and_a_peer_copy_order_work_across_gpus() {
    let folder = Folder::with_kernel(
        "",
        "ld.global.u32 %r0, [%out]; mad.lo.u32 %r0, %r0, 10, 7; st.global.u32 [%out], %r0;",
    );
    let workload = "chip = 'tiny'\ngpus = 2\nptx = ['k.ptx']\nset = { peer_link_gb_per_s = 4, peer_link_ns = 500 }
        buffers.first = { type = 'u32', len = 1000 }
        buffers.out = { type = 'u32', len = 1000, gpu = 1 }
        commands = [
            { launch = 'k', name = 'there', grid = 1, block = 1, args = ['first'] },
            { record = 'done' },
            { wait = 'done', gpu = 1 },
            { copy = 'd2d', from = 'first', to = 'out', gpu = 1 },
            { launch = 'k', name = 'here', grid = 1, block = 1, args = ['out'], gpu = 1 },
        ]";
    std::fs::write(folder.path("w.toml"), workload).unwrap();
    assert_eq!(folder.out("")[0], 77);
    let report = folder.report("");
    let [there, copy, here] = ["there", "d2d", "here"].map(|name| op(&report, name));
    assert_eq!([&there["gpu"], &copy["gpu"], &here["gpu"]], [0, 1, 1]);
    assert!(number(&copy["start_us"]) >= number(&there["end_us"]));
    assert_eq!(number(&copy["cycles"]), 500.0 + 4000.0 / 4.0);
}

#[test]
fn the_driver_keeps_the_critical_path_on_one_gpu_and_uses_the_other_if_the_link_allows() {
    let workload = repository("examples/streams/two_gpus.toml");
    for (options, gpus, milliseconds) in [
        ("", [0, 0, 0, 0, 1, 1], 5.0),
        ("--set peer_link_gb_per_s=1 --set peer_link_ns=1000000", [0; 6], 7.0),
    ] {
        let report = Folder::new()
            .run_file(workload.to_str().unwrap(), &format!("--json --check {options}"))
            .json();
        let names = ["decode", "denoise", "sharpen", "encode", "thumbnail", "histogram"];
        assert_eq!(names.map(|name| op(&report, name)["gpu"].clone()), gpus);
        assert!((number(&report["time_us"]) - 1000.0 * milliseconds).abs() < 20.0);
    }
}

#[test]
fn a_gpu_that_the_workload_lacks_is_refused() {
    let folder = Folder::with_workload("gpus = 2\ncommands = [\n{ host = '1us', gpu = 2 }]");
    assert!(folder.refusal("").starts_with("w.toml:3"), "{}", folder.refusal(""));
}
