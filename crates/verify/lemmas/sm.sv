// What an SM's units, and the reference state of its properties, know about each other, and what a context
// image from memory must be like. The lemmas take there to be at most two partitions.
module sm_lemmas (input clk, input rst);
    default clocking @(posedge clk); endclocking
    default disable iff (rst);

    localparam int RUNNING = 0, DRAINING = 1, SAVING = 2, STOPPED = 3, RESTORING = 4;
    localparam int ARRIVE = 1, EXIT = 2, BLOCK_WORD = 1;

    wire [2:0] mode = preemption.mode;
    wire is_saving = mode == SAVING, is_restoring = mode == RESTORING, has_drained = mode > DRAINING;
    wire is_saved = mode == STOPPED && sm.is_saving;
    wire [`BLOCKS-1:0] in_use = allocator.slots_used[0];

    knows_the_mode: assert property (sm.is_stopped == (mode != RUNNING)
        && sm.ack_is_due == (mode != RUNNING && mode != STOPPED || preemption.ctxsw_ack)
        && (mode != STOPPED -> sm.is_saving == (mode == DRAINING || is_saving)));
    knows_of_a_fault: assert property (preemption.has_faulted |-> (sm.has_faulted || preemption.faulted) && !is_saved && !is_restoring);
    a_save_clears_a_fault: assert property (is_saved && !preemption.ctxsw_ack || is_restoring |-> !sm.has_faulted && !preemption.faulted);
    a_halt_is_noted: assert property (!sm.was_halted |-> mode != SAVING && mode != STOPPED && preemption.blocks_without_warps == 0 && !preemption.word_valid);
    stays_drained: assert property (has_drained |-> allocator.level == 0 && !allocator.launch_valid && allocator.ended == 0
        && named_barriers.unchecked == 0 && barrier.release_ == 0 && (is_saving || allocator.blocks_done == 0));
    knows_the_blocks: assert property (is_saving ? (in_use & ~preemption.blocks) == 0 || partitions_are_empty
        : preemption.blocks == (in_use | allocator.ended | preemption.blocks_without_warps));
    only_a_restore_has_blocks_without_warps: assert property ((preemption.blocks_without_warps & (is_restoring ? in_use : '1)) == 0);
    a_save_ends_empty: assert property (preemption.is_last || is_saved |-> preemption.blocks == 0 && partitions_are_empty);
    checks_barriers_only_with_blocks: assert property (named_barriers.unchecked != 0 |-> sm.slots_used[0] != 0);
    a_block_ends_once: assert property ((in_use & allocator.ended) == 0);
    counts_the_blocks: assert property (!is_saving && !(is_saved && preemption.ctxsw_ack) |-> sm.slots_used[0] == (in_use | allocator.ended));

    // By partition and block slot: its warps and threads there, and those that the barrier has yet to hear of.
    logic [7:0] warps [`PARTITIONS][`BLOCKS], threads [`PARTITIONS][`BLOCKS], at_barrier [`PARTITIONS][`BLOCKS];
    logic [7:0] arriving [`PARTITIONS][`BLOCKS];
    wire [`PARTITIONS-1:0] is_occupied;
    wire partitions_are_empty = is_occupied == 0;

    `define PARTITION(p, it) if (1) begin : partitions``p \
        wire [`WARPS-1:0] resident = it.warp_table.resident; \
        wire launches = allocator.launch_valid && allocator.partition == p; \
        wire [`WARPS-1:0] coming = launches ? 1 << allocator.launch_warp : 0; \
        wire [`WARPS-1:0] going = it.retired_valid ? 1 << it.retired_warp : 0; \
        wire [`WARPS-1:0] asking = it.arrival_valid && it.arrival_waits ? 1 << it.arrival_warp : 0; \
        wire [`WARPS-1:0] evicted = it.saved_valid && !it.saved_is_stack_entry ? 1 << it.saved_warp : 0; \
        wire [`WARPS-1:0] listed = named_barriers.waiting``p & ~evicted, woken = named_barriers.wake``p; \
        wire [`WARPS-1:0] at_a_named_barrier = asking | listed | woken; \
        assign is_occupied[p] = resident != 0; \
        always_comb for (int b = 0; b < `BLOCKS; b++) begin \
            warps[p][b] = it.retired_valid && it.retired_slot == b; \
            threads[p][b] = it.report_event == EXIT && it.report_slot == b ? it.report_threads : 0; \
            arriving[p][b] = it.report_event == ARRIVE && it.report_slot == b ? it.report_threads : 0; \
            at_barrier[p][b] = 0; \
            for (int w = 0; w < `WARPS; w++) if (resident[w] && it.warp_table.slot[w] == b) begin \
                warps[p][b] += 1; \
                threads[p][b] += $countones(it.`PATHS.live[w]); \
                if (it.warp_table.at_barrier[w] && !at_a_named_barrier[w] && !barrier.release_[b]) \
                    at_barrier[p][b] += $countones(it.`PATHS.live[w]); \
            end \
        end \
        knows_the_warp_slots: assert property (allocator.warp_slots_used``p == (coming | resident | going) \
            && (coming & resident | coming & going | resident & going) == 0); \
        knows_who_is_at_a_named_barrier: assert property ((at_a_named_barrier & ~it.warp_table.at_barrier) == 0 \
            && (asking & listed | asking & woken | listed & woken) == 0); \
        for (genvar w = 0; w < `WARPS; w++) begin : warp \
            is_in_a_block: assert property (resident[w] |-> it.warp_table.slot[w] < `BLOCKS); \
            waits_for_its_own_block: assert property (listed[w] |-> named_barriers.slots``p[w] == it.warp_table.slot[w]); \
        end \
        for (genvar b = 0; b < `BLOCKS; b++) begin : block \
            counts_its_warps: assert property (allocator.resident``p[b] == warps[p][b] + (launches && allocator.launch_slot == b)); \
        end \
        stays_drained: assert property (has_drained |-> !it.issue_valid && it.report_event == 0 && !it.arrival_valid \
            && woken == 0 && it.`PATHS.pc_pending == 0 && (is_saving || it.warp_table.finished == 0 && going == 0)); \
        empties_only_in_a_save: assert property (it.has_evicted && resident != 0 |-> is_saving); \
        overflows_only_as_it_runs: assert property (is_restoring |-> it.`PATHS.overflowed == 0); \
        a_warp_at_a_named_barrier_waits: assume property (it.restore_valid && !it.restore_is_stack_entry && it.restore_barrier != 0 |-> it.restore_flag); \
    end
    `PARTITION(0, partition0)
`ifdef SECOND_PARTITION
    `PARTITION(1, partition1)
`endif

    wire [`BLOCKS-1:0] counts_agree;
    wire [7:0] launching = allocator.launch_valid ? $countones(allocator.launch_lanes) : 0;
    for (genvar b = 0; b < `BLOCKS; b++) begin : block
        wire is_first = allocator.waiting[allocator.head] == b;
        wire [7:0] to_come = (allocator.launch_slot == b ? launching : 0)
            + (allocator.unlaunched[b] ? allocator.launch_params_threads[b] - (is_first ? 8'(allocator.launched) * `LANES : 0) : 0);
        wire [7:0] live = barrier.missing[b] + 8'(barrier.waiting[b]);
        wire [7:0] arrived = barrier.complete[b] ? barrier.missing[b] : barrier.waiting[b];
        logic [7:0] all_warps, all_threads, all_at_barrier, all_arriving;
        always_comb begin
            {all_warps, all_threads, all_at_barrier, all_arriving} = 0;
            for (int p = 0; p < `PARTITIONS; p++) begin
                all_warps += warps[p][b];
                all_threads += threads[p][b];
                all_at_barrier += at_barrier[p][b];
                all_arriving += arriving[p][b];
            end
        end
        assign counts_agree[b] = live == to_come + all_threads && arrived + all_arriving == all_at_barrier;
        the_barrier_counts_its_threads: assert property (!is_saving && !is_restoring |-> counts_agree[b]);
        an_empty_slot_has_no_threads: assert property (!preemption.blocks[b] |-> live == 0);
        starts_at_an_instruction: assert property (allocator.unlaunched[b] |-> allocator.entries[b] != `NOWHERE);
        has_its_resources: assert property (in_use[b] && sm.slots_used[0][b] |->
            {sm.shares_threads[b], sm.shares_registers[b], sm.shares_shared[b], sm.shares_warps_per_partition[b]}
            == {allocator.block_resources_threads[b], allocator.block_resources_registers[b],
                allocator.block_resources_shared[b], allocator.block_resources_warps_per_partition[b]});

        // The slot that the SM's properties watch.
        knows_what_is_to_launch: assert property (sm.slot == b |-> sm.unlaunched == to_come && (to_come != 0 -> sm.entry == allocator.entries[b]));
        knows_what_runs: assert property (sm.slot == b && !sm.was_halted |-> sm.resident == all_warps && sm.live == live && sm.waiting == arrived);
    end

    `CREDITS(sm, shares, 0)
    `CREDITS(allocator, block_resources, 0)

    // Memory returns an image that some save wrote, so its blocks fitted and its barriers counted its warps.
    wire gets_a_block = preemption.word_valid && preemption.word_item == BLOCK_WORD;
    a_restored_block_has_a_slot_of_its_own: assume property (gets_a_block |->
        preemption.setup_slot < `BLOCKS && !preemption.blocks[preemption.setup_slot] && preemption.setup_arrived <= preemption.setup_threads);
    a_restore_ends_with_whole_blocks: assume property (preemption.ctxsw_ack && !sm.is_saving |-> counts_agree == '1 && preemption.blocks_without_warps == 0);
    // These assumptions must leave room for a real restore.
    restores_a_warp: cover property (preemption.ctxsw_ack && !sm.is_saving && !partitions_are_empty);
endmodule

bind sm sm_lemmas lemmas (.*);
