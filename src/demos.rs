//! The examples that are built in, each with the question that it answers.

use std::fmt;

use warpwright_io::built_in;
use warpwright_io::vfs::Files;

const COLUMNS: usize = 100;

pub struct Demo {
    pub name: &'static str,
    pub question: &'static str,
    /// The demo's files, with the workload file first.
    pub files: Files<'static>,
    /// What to notice in the summary when the demo runs without options.
    summary: &'static str,
    /// The options for a waveform, and what to notice in it.
    waveform: (&'static str, &'static str),
    /// The options of a variant to try next, and what to notice with them.
    variant: (&'static str, &'static str),
}

impl fmt::Display for Demo {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        let Self { name, question, summary, waveform, variant, .. } = self;
        let layout = textwrap::Options::new(COLUMNS).initial_indent("  ").subsequent_indent("  ");
        let paragraph = |text| textwrap::fill(text, &layout);
        writeln!(f, "{question}\n\nIn the summary, without options:\n{}", paragraph(summary))?;
        for (lead, (options, text)) in [("In the waveform", waveform), ("Then try", variant)] {
            writeln!(f, "{lead}: warpwright demo {name} {options}\n{}", paragraph(text))?;
        }
        Ok(())
    }
}

pub const DEMOS: &[Demo] = &[
    Demo {
        name: "vecadd",
        question: "What does a warp wait for?",
        files: built_in!("examples/vecadd": "workload.toml", "vecadd.cu", "vecadd.ptx", "a.npy", "b.npy", "c.expected.npy"),
        summary: "Under `warp cycles`, warps issue in 1% of their cycles and wait for memory in two thirds. \
            The kernel is a sixth of the run: the rest is the launch's overhead.",
        waveform: (
            "--waves",
            "Each `warp` row says `memory` for hundreds of cycles after its two `ld.global`.",
        ),
        variant: (
            "--lines",
            "The `add.f32` is charged for that wait, since it is the first to need the values.",
        ),
    },
    Demo {
        name: "matmul",
        question: "How do four schedulers share a tiled kernel's warps?",
        files: built_in!("examples/matmul": "workload.toml", "matmul.cu", "matmul.ptx", "a.npy", "b.npy", "c.expected.npy"),
        summary: "Twelve blocks reach only 12.5% occupancy, so little hides the waits for memory and for the \
            barriers around each tile.",
        waveform: (
            "--waves",
            "Each partition's `instruction` row shows what it issues, and the `warp` rows below \
            it why the others do not.",
        ),
        variant: (
            "--set sms=1",
            "With all blocks on one SM, occupancy rises and warps are `not selected`: now the \
            arbiter matters.",
        ),
    },
    Demo {
        name: "divergence",
        question: "What does a branch cost when a warp's lanes disagree?",
        files: built_in!("examples/sm": "divergence.toml", "kernels.cu", "kernels.ptx"),
        summary: "`split warps` issues twice the instructions of `whole warps`, at half the lane use.",
        waveform: (
            "--trigger 'kernel=split warps'",
            "`lanes` has only every second bit set after the branch.",
        ),
        variant: (
            "--set reconvergence=stack",
            "A SIMT stack, as before Volta, runs both sides too.",
        ),
    },
    Demo {
        name: "spinlock",
        question: "Why did a lock within a warp hang before Volta?",
        files: built_in!("examples/spinlock": "workload.toml", "spinlock.cu", "spinlock.ptx", "values.npy",
            "locks.expected.npy", "sums.expected.npy", "entries.expected.npy"),
        summary: "It finishes, since the lanes that spin yield to the one that holds the lock. Warps wait for \
            their atomics in over 90% of their cycles.",
        waveform: ("--waves", "`lanes` alternates between the spinning lanes and the holders."),
        variant: (
            "--chip p100",
            "On a SIMT stack the holder waits for the spinners to reconverge. The run fails, and \
            the diagnosis names both paths.",
        ),
    },
    Demo {
        name: "coalescing",
        question: "What does a stride between threads cost?",
        files: built_in!("examples/sm": "coalescing.toml", "kernels.cu", "kernels.ptx"),
        summary: "The same instructions take over four times as long at a stride of 8 words. Each lane then has \
            a sector of its own, so 32 is no worse.",
        waveform: (
            "--trigger 'kernel=stride 32'",
            "After its load a warp says `memory` for a long time, since the load needs 32 sectors.",
        ),
        variant: ("--html coalescing.html", "The plot of IPC falls with each stride."),
    },
    Demo {
        name: "occupancy",
        question: "How do block size and registers limit speed?",
        files: built_in!("examples/sm": "occupancy.toml", "kernels.cu", "kernels.ptx"),
        summary: "Each launch does the same work, and its cycles follow its occupancy. `waited for` names \
            what ran out: block slots, warp slots or registers.",
        waveform: (
            "--to 20000",
            "Blocks of one warp fill only 8 of each partition's 16 `warp` rows.",
        ),
        variant: (
            "--set registers_per_sm=131072",
            "A register file of twice the size speeds up only the last three.",
        ),
    },
    Demo {
        name: "bulk_copies",
        question: "What do asynchronous copies gain over plain loads?",
        files: built_in!("examples/sm": "pipeline.toml", "kernels.cu", "kernels.ptx", "pipeline.expected.npy"),
        summary: "`bulk_pipeline` takes about a third of the cycles of `plain_loads`, since its tiles arrive while \
            earlier ones are summed.",
        waveform: (
            "--trigger kernel=bulk_pipeline --around 3000",
            "One warp issues `cp.async.bulk`, and the others poll an mbarrier.",
        ),
        variant: ("--lines", "The table of lines shows where each kernel waits."),
    },
    Demo {
        name: "hyper_q",
        question: "Why do independent streams need several hardware queues?",
        files: built_in!("examples/streams": "hyper_q.toml"),
        summary: "The three streams run side by side, and nine kernels of 1 ms take 3 ms.",
        waveform: (
            "--trace front_end",
            "In `stream_map`, each stream is given a queue of its own.",
        ),
        variant: (
            "--set queues=1",
            "A kernel that waits for its own stream now holds up the next stream: 7 ms.",
        ),
    },
    Demo {
        name: "overlap",
        question: "How do copies hide behind kernels?",
        files: built_in!("examples/streams": "triple_buffer.toml"),
        summary: "In the timeline both copy engines work while a kernel runs. Nine batches take 48 ms, against \
            72 ms one after another.",
        waveform: (
            "--trace engine_arbiter",
            "Each copy is given an engine of its direction as soon as one is free.",
        ),
        variant: (
            "--set queues=1",
            "With one queue, each command waits behind the one before it, and it takes 64 ms.",
        ),
    },
    Demo {
        name: "tail",
        question: "Why can two more blocks double a kernel's time?",
        files: built_in!("examples/streams": "tail.toml"),
        summary: "264 blocks fill the chip and take 1 ms. 266 take 2 ms, since the last two wait for warp slots.",
        waveform: (
            "--trace block_dispatcher",
            "Blocks are placed one a cycle until no SM has room.",
        ),
        variant: ("--html tail.html", "In the second wave, 130 of the SMs' rows are empty."),
    },
    Demo {
        name: "priorities",
        question: "When does an urgent stream take over?",
        files: built_in!("examples/streams": "tx2_starvation.toml"),
        summary: "K2 and K3 take over as soon as blocks of K1 end, and K1 gets no more until both are placed. \
            Amert et al. measured this order on a Jetson TX2.",
        waveform: (
            "--trigger kernel=K2",
            "The grid scheduler's choice passes to K2, though K1 has blocks left.",
        ),
        variant: ("--blocks", "K1's blocks come in two groups, 4 s apart."),
    },
    Demo {
        name: "launches",
        question: "What does a launch cost, and how do graphs help?",
        files: built_in!("examples/streams": "tiny_kernels.toml", "kernels.cu", "kernels.ptx", "stepped.expected.npy"),
        summary: "The table of events times fifty tiny steps four ways: as launches, as graphs, in a persistent \
            kernel and fused. Each is quicker than the one before.",
        waveform: ("--to 20us", "The SM is idle nearly all the time between the first launches."),
        variant: (
            "--set launch_overhead=1us",
            "A quicker driver gains little, since each launch then waits for the `kernel gap`.",
        ),
    },
    Demo {
        name: "child_grids",
        question: "What does a launch from the device cost, and when is its parent complete?",
        files: built_in!("examples/streams": "child_grids.toml", "children.cu", "children.ptx", "keys.npy",
            "gaps.expected.npy"),
        summary: "`sort` has ended after 9 µs, but its tail launch `differences` waits for the last of the \
            `quicksort` grids. Each of those first waits for the overhead of its own launch.",
        waveform: (
            "--trace front_end",
            "In `child_scheduler`, `step` says `Count` for each launch. After the last `quicksort` it \
            says `ChildEnd` for each ancestor, and `ready` then names the tail launch.",
        ),
        variant: (
            "--set concurrent_kernels=2",
            "Children now wait for the `kernel limit`. None is lost, and the keys are still sorted.",
        ),
    },
    Demo {
        name: "preemption",
        question: "What happens in a context switch?",
        files: built_in!("examples/sharing": "save_and_restore.toml"),
        summary: "The table of switches has the 2.62 KiB that are saved to make way for `urgent`, and then restored.",
        waveform: (
            "--trigger switch",
            "Under `context switch`, the SM's `mode` goes from running through saving, \
            while `word_item` names each thing that is written.",
        ),
        variant: (
            "--set preemption=block",
            "Nothing is saved, and `urgent` waits for the block to end.",
        ),
    },
    Demo {
        name: "frames",
        question: "Why does a long kernel ruin a game's frame rate?",
        files: built_in!("examples/sharing": "frames_ruined.toml"),
        summary: "The chip can switch only between kernels, so a frame waits for up to 40 ms. Most miss their deadline.",
        waveform: (
            "--trace runlist",
            "`current` stays with the long kernel's context while the game has work.",
        ),
        variant: (
            "--set preemption=instruction",
            "The long kernel is saved for each frame, and none is late.",
        ),
    },
    Demo {
        name: "time_slices",
        question: "How do two processes share a GPU by default?",
        files: built_in!("examples/sharing": "tenants_time_slices.toml"),
        summary: "The two take turns with all the SMs. An `infer` waits for `context` until the other's \
            slice ends, and two of the eight are late.",
        waveform: ("--trace runlist", "`cause` says why each turn ended."),
        variant: (
            "--set time_slice=500us",
            "No request is late, and training pays for more switches.",
        ),
    },
    Demo {
        name: "mps",
        question: "What changes when they are MPS clients?",
        files: built_in!("examples/sharing": "tenants_mps.toml"),
        summary: "No request waits and nothing is saved. Training takes 44 ms on its 70% of the SMs, against 32 ms \
            with time slices.",
        waveform: (
            "--trace runlist",
            "`current` never changes: the clients are one context to the hardware.",
        ),
        variant: ("--html mps.html", "Each client's blocks keep to their own SMs."),
    },
    Demo {
        name: "mig",
        question: "And when each has a MIG instance?",
        files: built_in!("examples/sharing": "tenants_mig.toml"),
        summary: "Each has SMs, L2 and bandwidth of its own. Training takes 55 ms, since its instance is smaller \
            and 10 SMs belong to neither.",
        waveform: ("--trace runlist", "There are two runlists, one for each instance."),
        variant: ("--html mig.html", "Each instance has its own row of contexts."),
    },
    Demo {
        name: "programs",
        question: "How do two real programs preempt each other?",
        files: built_in!("examples/programs": "recorded.toml", "solver.cu", "solver.ptx", "server.cu", "server.ptx"),
        summary: "This is a recording of `warpwright exec --chip tiny -- ./solver ::: ./server`. When its time \
            slice ends, the solver is saved in the middle of a launch, and the server answers one request.",
        waveform: (
            "--trigger switch",
            "Under `context switch`, the SM's `mode` shows each save and restore of the solver.",
        ),
        variant: (
            "--set preemption=kernel",
            "Nothing is saved, and a request waits for a whole launch of the solver.",
        ),
    },
    Demo {
        name: "gpus",
        question: "Which of two GPUs should run each node of a graph?",
        files: built_in!("examples/streams": "two_gpus.toml"),
        summary: "The driver keeps the longest chain on GPU 0. The two side branches go to GPU 1, and start \
            once the output of `decode` has crossed the link.",
        waveform: ("--trace runlist", "There are two runlists, one for each GPU."),
        variant: (
            "--set peer_link_gb_per_s=1 --set peer_link_ns=1000000",
            "Crossing this link costs more than waiting, so every node stays on GPU 0.",
        ),
    },
];
