//! The Rust API, as a program outside this crate uses it.

use std::time::Duration;

use warpwright::{Context, Error, Graph, Job, Launch, Process, Stream, Transfer, Workload};

const MICROSECOND: Duration = Duration::from_micros(1);

fn tiny() -> Workload {
    let mut gpu = Workload::new();
    gpu.set_chip("tiny");
    gpu
}

#[test]
fn a_graph_copies_in_runs_ptx_and_copies_out() -> Result<(), Error> {
    let mut gpu = tiny();
    gpu.load_ptx("kernels.ptx", include_str!("../examples/streams/kernels.ptx"))?;
    let on_host = gpu.malloc_host("on_host", &(0..64).collect::<Vec<u32>>())?;
    let x = gpu.malloc("x", &[0_u32; 64])?;
    let mut graph = Graph::new("round_trip");
    let upload = graph.add(Transfer::new(x, on_host));
    let kernel = graph.add(Launch::new("fused", 2, 32).arg(x).arg(3));
    let download = graph.add(Transfer::new(on_host, x));
    graph.add_dependency(upload, kernel);
    graph.add_dependency(kernel, download);
    let graph = gpu.instantiate(graph)?;
    (0..2).try_for_each(|_| gpu.thread(0).launch_graph(Stream::DEFAULT, graph))?;

    let results = gpu.run()?;
    let step = |x: u32, _| x.wrapping_mul(1_664_525).wrapping_add(1_013_904_223);
    let expected: Vec<_> = (0..64).map(|x| (0..6).fold(x, step)).collect();
    assert_eq!((results.failure(), results.read::<u32>(on_host)?), (None, expected));
    assert!(results.read::<f32>(x).unwrap_err().to_string().contains("holds u32, not f32"));
    Ok(())
}

#[test]
fn threads_meet_through_an_event() -> Result<(), Error> {
    let mut gpu = tiny();
    let (a, b) = (gpu.stream("a")?, gpu.non_blocking_stream("b", -1)?);
    let [decoded, done, never] = ["decoded", "done", "never"].map(|name| gpu.event(name));
    let mut producer = gpu.thread(0);
    producer.job(a, Job::new("decoder", 30 * MICROSECOND))?;
    producer.record(a, decoded)?;
    let mut consumer = gpu.thread(1);
    consumer.sleep_until(MICROSECOND)?;
    consumer.synchronize_event(decoded)?;
    consumer.work(5 * MICROSECOND)?;
    consumer.launch(b, Launch::new("k", 1, 32).timed(7 * MICROSECOND))?;
    consumer.record(b, done)?;

    let results = gpu.run()?;
    assert_eq!(results.elapsed(decoded, done).map(|time| time.as_micros()), Some(12));
    assert_eq!([results.elapsed(done, decoded), results.elapsed(done, never)], [None, None]);
    assert_eq!(results.time().as_micros(), 42);
    Ok(())
}

#[test]
fn a_fault_is_a_result() -> Result<(), Error> {
    let mut gpu = tiny();
    gpu.load_ptx("kernels.ptx", include_str!("../examples/streams/kernels.ptx"))?;
    let x = gpu.malloc("x", &[0_u32; 8])?;
    gpu.thread(0).launch(Stream::DEFAULT, Launch::new("step", 1, 32).arg(x))?;
    let results = gpu.run()?;
    assert!(results.failure().unwrap().contains("kernels.ptx:"));
    assert!(results.to_json().contains(r#""status": "fault""#));
    Ok(())
}

#[test]
fn a_mistake_is_an_error_that_names_the_callers_line() -> Result<(), Error> {
    let (mut gpu, mut other) = (tiny(), tiny());
    let (foreign, on_host) = (other.stream("s")?, gpu.malloc_host("h", &[0_u8; 4])?);
    let mut looped = Graph::new("looped");
    let node = looped.add(Job::new("decoder", MICROSECOND));
    looped.add_dependency(node, node);
    let errors = [
        (gpu.instantiate(looped).map(drop), "`decoder` waits for `decoder`"),
        (gpu.thread(0).synchronize_stream(foreign), "made for something else"),
        (
            gpu.thread(0).launch(Stream::DEFAULT, Launch::new("k", 0, 32)),
            "cannot be [0, 1, 1] blocks",
        ),
        (gpu.thread(0).copy(Stream::DEFAULT, Transfer::new(on_host, on_host)), "wrong side"),
        (gpu.thread(0).work(Duration::MAX), "24 h"),
        (gpu.malloc("a/b", &[0_u8]).map(drop), "a buffer's name"),
        (gpu.set("queues"), "KEY=VALUE"),
    ];
    for (result, cause) in errors {
        let text = result.expect_err(cause).to_string();
        assert!(text.contains(cause) && text.contains("tests/api.rs:"), "{text}");
    }
    Ok(())
}

#[test]
fn contexts_keep_their_own_things_and_the_urgent_one_preempts() -> Result<(), Error> {
    let mut gpu = tiny();
    let background = gpu.stream("background")?;
    gpu.set_sm_mask(background, [1])?;
    let game = gpu.create_context(Process::new("game").priority(-1))?;
    let drawn = gpu.event("drawn");
    let mut host = gpu.thread(0);
    host.sleep_until(20 * MICROSECOND)?;
    host.holding("submission")
        .launch(Stream::DEFAULT, Launch::new("frame", 1, 32).timed(MICROSECOND))?;
    host.record(Stream::DEFAULT, drawn)?;
    assert!(
        host.synchronize_stream(background).unwrap_err().to_string().contains("context `main`")
    );

    gpu.set_context(Context::MAIN)?;
    let start = gpu.event("start");
    let mut host = gpu.thread(0);
    host.record(background, start)?;
    host.launch(background, Launch::new("long", 2, 256).timed(40 * MICROSECOND).slices(2))?;
    host.holding("submission").work(30 * MICROSECOND)?;
    assert!(host.wait(background, drawn).unwrap_err().to_string().contains("context `game`"));
    assert!(tiny().set_context(game).is_err());

    let results = gpu.run()?;
    assert_eq!(results.elapsed(start, drawn).map(|time| time.as_micros()), Some(32));
    // The slices in turn on one SM, the frame, and two switches of about 1.35 µs.
    assert_eq!(results.time().as_micros(), 2 * 40 + 1 + 2);
    Ok(())
}
