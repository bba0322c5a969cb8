// What a context's units, and the reference state of its properties, know about each other.
// The lemmas take a queue to hold one command, and a cluster to have at most two blocks.
module hw_context_lemmas (input clk, input rst);
    default clocking @(posedge clk); endclocking
    default disable iff (rst);

    localparam int MARKER = 0, KERNEL = 1, JOB = 2;

    // A kernel's fields, from `kernels_blocks[k]` or `kernel_blocks` and so on.
    `define KERNEL(of, at) {of``tag at, of``blocks at, of``entry at, of``duration at, of``threads at, \
        of``registers at, of``shared at, of``cooperative at, of``excluded_sms at, of``cluster at, \
        of``is_paired at, of``is_parent at}
    `define IS_KERNEL(of, at) (of``blocks at != 0 && of``threads at != 0 && of``threads at <= `THREADS \
        && of``entry at != `NOWHERE && of``cluster at <= `CLUSTER_BLOCKS && !(of``is_paired at && of``cluster at == 1) \
        && (of``cluster at == 2 -> of``blocks at % 2 == 0) && (of``is_parent at -> `CHILD_SLOTS != 0))
    `define COMMAND(of, at) {of``kind at, of``pool at, of``stream at, of``after at, of``count at, of``is_early at}

    wire is_taken = hw_context.taken_valid;
    wire [`QUEUES-1:0] occupied = hw_queue.occupied;
    wire [`KERNELS-1:0] resident = grid_scheduler.resident;
    wire block_valid = block_dispatcher.block_valid;

    // By stream: its commands in the queues, and its kernels from their admission to the report of their end.
    logic [3:0] queued [`STREAMS];
    logic [3:0] on_sms [`STREAMS + `CHILD_SLOTS];
    always_comb begin
        for (int s = 0; s < `STREAMS; s++) begin
            queued[s] = 0;
            for (int q = 0; q < `QUEUES; q++) queued[s] += occupied[q] && hw_queue.commands_stream[q] == s;
        end
        for (int s = 0; s < `STREAMS + `CHILD_SLOTS; s++) begin
            on_sms[s] = grid_scheduler.finished_valid && grid_scheduler.finished_stream == s;
            for (int k = 0; k < `KERNELS; k++) on_sms[s] += resident[k] && grid_scheduler.streams[k] == s;
        end
    end

    for (genvar q = 0; q < `QUEUES; q++) begin : queue
        holds_a_legal_command: assert property (occupied[q] |->
            hw_queue.commands_kind[q] <= JOB && hw_queue.commands_pool[q] < `POOLS
            && hw_queue.commands_stream[q] < `STREAMS && hw_queue.commands_after[q] < `STREAMS
            && (hw_queue.commands_kind[q] == KERNEL -> `IS_KERNEL(hw_queue.kernels_, [q])));
        is_its_streams_queue: assert property (occupied[q] |-> stream_map.bound_to[hw_queue.commands_stream[q]] == q);
    end
    holds_a_legal_job: assert property (hw_context.job_valid |-> hw_context.job_stream < `STREAMS && hw_context.job_pool < `POOLS);

`ifdef CHILDREN
    wire [`STREAMS+`CHILD_SLOTS-1:0] tracked = child_scheduler.tracked, have_ended = child_scheduler.have_ended;
    wire [`STREAMS-1:0] live_parents = child_scheduler.live_parents;
    wire has_no_family = tracked == 0 && live_parents == 0 && child_scheduler.step == 0 && !child_scheduler.parent_finished_valid;
    for (genvar s = `STREAMS; s < `STREAMS + `CHILD_SLOTS; s++) begin : child
        is_tracked_while_it_runs: assert property (on_sms[s] == (tracked[s] && !have_ended[s]));
    end
`else
    wire [`STREAMS-1:0] tracked = 0, have_ended = 0, live_parents = 0;
    wire has_no_family = 1;
`endif

    for (genvar s = 0; s < `STREAMS; s++) begin : stream
        wire has_job = hw_context.job_valid && hw_context.job_stream == s;
        is_counted_in_its_queue: assert property (stream_map.queued[s] == queued[s]);
        has_one_command_in_flight: assert property (
            events.busy[s] == has_job + hw_context.working[s] + (tracked[s] ? 0 : on_sms[s]) + live_parents[s]);
        tracks_a_parent_to_its_end: assert property (tracked[s] |-> live_parents[s] && on_sms[s] == !have_ended[s]);
        signals_only_in_flight: assert property (events.has_signalled[s] |-> events.busy[s]);
    end

    // The blocks of each kernel that have a slot on an SM.
    logic [7:0] running [`KERNELS];
    logic [7:0] all_running;
    always_comb begin
        all_running = 0;
        for (int k = 0; k < `KERNELS; k++) begin
            running[k] = 0;
            for (int at = 0; at < `SMS * `BLOCKS; at++)
                running[k] += block_dispatcher.slots_used[at / `BLOCKS][at % `BLOCKS] && block_dispatcher.owners[at] == k;
            all_running += running[k];
        end
    end

    for (genvar k = 0; k < `KERNELS; k++) begin : slot
        wire is_head = grid_scheduler.head_valid && grid_scheduler.head_slot == k;
        wire [31:0] placed = grid_scheduler.blocks_placed[k];
        holds_a_legal_kernel: assert property (resident[k] |->
            `IS_KERNEL(grid_scheduler.kernels_, [k]) && grid_scheduler.streams[k] < `STREAMS + `CHILD_SLOTS);
        is_with_the_dispatcher: assert property (is_head |->
            block_dispatcher.grid == k && `KERNEL(block_dispatcher.kernel_, ) == `KERNEL(grid_scheduler.kernels_, [k])
            && block_dispatcher.placed == {1'b0, placed} + block_valid);
        loses_no_block: assert property ({1'b0, placed} + 33'(is_head && block_valid)
            == {1'b0, grid_scheduler.blocks_ended[k]} + 33'(block_dispatcher.done_valid && block_dispatcher.done_grid == k) + running[k]);
        waits_between_clusters: assert property (grid_scheduler.pending[k] && !is_head |->
            (grid_scheduler.kernels_cooperative[k] -> placed == 0) && (grid_scheduler.kernels_cluster[k] == 2 -> !placed[0]));
`ifdef CLUSTERS
        is_with_the_cluster_placer: assert property (is_head |->
            cluster_placer.kernels_size == grid_scheduler.kernels_cluster[k]
            && cluster_placer.left == (grid_scheduler.kernels_cluster[k] == 2 && placed[0]));
`endif
    end
    names_a_slot: assert property (grid_scheduler.head_slot < `KERNELS && block_dispatcher.grid < `KERNELS
        && (block_dispatcher.done_valid -> block_dispatcher.done_grid < `KERNELS));
    places_only_for_the_head: assert property (!grid_scheduler.head_valid |->
        block_dispatcher.placed == block_dispatcher.kernel_blocks && !block_valid);
    counts_the_kernels: assert property (hw_context.kernels == $countones(resident) + grid_scheduler.finished_valid);
    counts_the_blocks: assert property (hw_context.blocks + 8'(block_valid) == all_running + block_dispatcher.done_valid);
`ifdef CLUSTERS
    a_cluster_has_no_gap: assert property (cluster_placer.left != 0 |-> block_valid);
    knows_when_sms_must_be_empty: assert property (hw_context.needs_empty_sms == hw_context.awaits_empty_sms);
`endif

    for (genvar sm = 0; sm < `SMS; sm++) begin : sms
        wire [`BLOCKS-1:0] on_its_way = block_valid && block_dispatcher.sm == sm ? 1 << block_dispatcher.block_slot : 0;
        has_the_blocks_that_were_sent: assert property ((hw_context.out[sm] & on_its_way) == 0
            && (hw_context.out[sm] | on_its_way) == (block_dispatcher.slots_used[sm] & ~block_dispatcher.ends_pending[sm]));
        `CREDITS(block_dispatcher, block_resources, sm)
        for (genvar at = 0; at < `BLOCKS; at++) begin : block
            has_a_kernel: assert property (block_dispatcher.slots_used[sm][at] |-> block_dispatcher.owners[sm * `BLOCKS + at] < `KERNELS);
        end
    end

    // The two streams that the properties watch. Their counts are a cycle late.
    `define COUNTS(it) \
        wire it``_is_taken = is_taken && $past(hw_context.host_stream) == hw_context.it; \
        wire it``_leaves = hw_context.dispatched_valid && hw_context.dispatched_stream == hw_context.it; \
        wire [32:0] it``_left = hw_context.it``_dispatched + 33'(it``_leaves); \
        wire it``_passes = it``_leaves && hw_context.it``_markers[hw_context.it``_dispatched[1:0]]; \
        wire [7:0] it``_queue = stream_map.bound_to[hw_context.it]; \
        wire it``_waits = queued[hw_context.it] != 0 && !it``_is_taken; \
        counts_what_``it``_took: assert property (hw_context.it``_taken == hw_context.taken_so_far[hw_context.it] \
            && hw_context.it``_taken + 34'(it``_is_taken) == it``_left + 34'(queued[hw_context.it]) \
            && hw_context.it``_taken + 34'(it``_is_taken) < 34'h1_0000_0000); \
        counts_what_``it``_finished: assert property ( \
            events.counts[hw_context.it] == hw_context.it``_finished + 33'(it``_passes) \
            && it``_left == events.counts[hw_context.it] + 33'(events.busy[hw_context.it])); \
        knows_the_markers_of_``it: assert property (it``_waits |-> \
            hw_context.it``_markers[it``_left[1:0]] == (hw_queue.commands_kind[it``_queue] == MARKER));
    `COUNTS(own)
    `COUNTS(other)
    knows_the_watched_command: assert property (own_waits && own_left == hw_context.number |->
        `COMMAND(hw_context.watched_, ) == `COMMAND(hw_queue.commands_, [own_queue]));

    // The first command, while no other has been taken.
    wire [`QUEUES-1:0] earlier = occupied & ~(is_taken ? 1 << hw_context.taken_queue : 0);
    wire [`STREAMS-1:0] working;
    for (genvar s = 0; s < `STREAMS; s++) assign working[s] = hw_context.working[s];
    wire [7:0] under_way = $countones({earlier, resident, hw_context.job_valid, working, grid_scheduler.finished_valid});
    starts_empty: assert property (!hw_context.any_taken |->
        under_way == 0 && has_no_family && hw_context.sent == 0 && !hw_context.alone && !hw_context.dispatched_valid);
    a_lone_command_is_in_one_place: assert property (hw_context.alone |-> under_way <= 1 && has_no_family
        && !hw_context.first_kernel_is_parent);
    a_lone_job_is_the_first: assert property (hw_context.alone && hw_context.job_valid |->
        hw_context.first_kind == JOB && hw_context.job_stream == hw_context.first_stream && hw_context.job_pool == hw_context.first_pool);
    only_a_lone_job_works: assert property (hw_context.alone && working != 0 |-> hw_context.first_kind == JOB);
    a_lone_kernel_ends_once: assert property (hw_context.alone && hw_context.first_kind == KERNEL |-> under_way == 1);
    for (genvar q = 0; q < `QUEUES; q++) begin : first_queue
        has_the_lone_command: assert property (hw_context.alone && earlier[q] |-> hw_context.sent == 0
            && `COMMAND(hw_context.first_, ) == `COMMAND(hw_queue.commands_, [q])
            && `KERNEL(hw_context.first_kernel_, ) == `KERNEL(hw_queue.kernels_, [q]));
    end
    for (genvar k = 0; k < `KERNELS; k++) begin : first_slot
        has_the_lone_kernel: assert property (hw_context.alone && resident[k] |-> hw_context.first_kind == KERNEL
            && hw_context.sent == grid_scheduler.blocks_placed[k] && hw_context.first_stream == grid_scheduler.streams[k]
            && `KERNEL(hw_context.first_kernel_, ) == `KERNEL(grid_scheduler.kernels_, [k]));
    end
endmodule

bind hw_context hw_context_lemmas lemmas (.*);
