//! The commands that a recording is made of: allocating, writing, filling, polling and semaphores.

use super::*;

/// A workload with the buffer `out`, of 16 words, and `heap`, of as many.
fn with_commands(commands: &str) -> Folder {
    Folder::with_workload(&format!(
        "chip = 'tiny'\nbuffers.out = {{ type = 'u32', len = 16 }}\nbuffers.heap = {{ type = 'u32', len = 16 }}\n\
         commands = [\n{commands}\n]"
    ))
}

#[test]
fn rows_are_filled_and_copied_by_their_pitches() {
    let folder = with_commands(
        "{ malloc = 'heap' },
         { write = 'heap', fill = '0100000002000000', bytes = 24 },
         { copy = 'd2d', to = 'out', fill = '09000000' },
         { copy = 'd2d', from = 'heap', to = 'out', to_offset = 4, bytes = 8, rows = 3, to_pitch = 16 },
         { poll = 'device' },
         { free = 'heap' }",
    );
    assert_eq!(folder.out(""), [9, 1, 2, 9, 9, 1, 2, 9, 9, 1, 2, 9, 9, 9, 9, 9]);
}

#[test]
fn a_semaphore_holds_a_stream_and_a_poll_ends_on_its_period() {
    let report = with_commands(
        "{ hold = 'go' },
         { launch = 'held', grid = 1, block = 32, duration = '1us' },
         { poll = 'default', every = '4us' },
         { host = '1us', name = 'after' },
         { release = 'go', thread = 1, at = '5us' }",
    )
    .report("");
    let start = |name| {
        number(
            &report["ops"].as_array().unwrap().iter().find(|op| op["name"] == name).unwrap()["start_us"],
        )
    };
    assert!(
        (5.0..5.1).contains(&start("held")) && (8.0..8.1).contains(&start("after")),
        "{report}"
    );
}

#[test]
fn mistakes_with_memory_and_semaphores_are_refused_at_their_line() {
    for (commands, said) in [
        ("{ free = 'out' }", "only a buffer that `malloc` allocates"),
        ("{ malloc = 'heap' }, { free = 'heap' }, { free = 'heap' }", "`heap` is not allocated"),
        ("{ repeat = 2, commands = [{ malloc = 'heap' }] }", "`heap` is already allocated"),
        ("{ await = 'never' }", "no command releases `never`"),
        ("{ write = 'out', fill = '0' }", "hex"),
        ("{ write = 'out', fill = '00', bytes = 65 }", "65"),
        ("{ copy = 'd2d', to = 'out', fill = '00', bytes = 8, rows = 3, to_pitch = 32 }", "`out`"),
    ] {
        let refusal = with_commands(commands).refusal("");
        assert!(refusal.starts_with("w.toml:5") && refusal.contains(said), "{refusal}");
    }
}

#[test]
fn memory_is_not_there_before_its_malloc_or_after_its_free() {
    for commands in [
        "{ write = 'heap', fill = '01' }, { malloc = 'heap' }",
        "{ malloc = 'heap' }, { free = 'heap' }, { copy = 'd2d', from = 'heap', to = 'out' }",
    ] {
        let report = with_commands(commands).report("");
        assert_eq!(report["status"], "fault");
        assert_eq!(report["diagnosis"], "a copy or a write used `heap` while it was not allocated");
    }
}

#[test]
fn a_load_near_a_buffer_is_a_fault_unless_the_workload_asks_for_a_report() {
    let folder = Folder::with_kernel(
        "grid = 1, block = 2",
        "ld.global.u32 %r0, [%out+-128]; add.u32 %r0, %r0, 5; st.global.u32 [%out], %r0;",
    );
    assert_eq!(folder.report("")["status"], "fault");
    let workload = std::fs::read_to_string(folder.path("w.toml")).unwrap();
    std::fs::write(folder.path("w.toml"), format!("stray_loads = 'report'\n{workload}")).unwrap();
    for options in ["", "--functional"] {
        let stray = &folder.report(options)["stray_loads"][0];
        assert_eq!((folder.out(options)[0], &stray["source"]), (5, &"k.ptx:10".into()));
    }
}
