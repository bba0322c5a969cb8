// What a partition's units, and the reference state of its properties, know about each other.
module partition_lemmas (input clk, input rst);
    default clocking @(posedge clk); endclocking
    default disable iff (rst);

`ifdef STACK
    `define PC simt_stack.running_pc
    `define RUNNING simt_stack.running_lanes
`else
    `define PC convergence.pc
    `define RUNNING convergence.running
`endif

    wire is_emptying = partition.has_evicted && warp_table.resident != 0;

    for (genvar w = 0; w < `WARPS; w++) begin : warp
        wire is_running = warp_table.resident[w] && !warp_table.finished[w];
        wire [4:0] places = {
            warp_table.needs_fetch[w],
            partition.fetch_valid && partition.fetch_warp == w,
            partition.asked[w],
            scoreboard.buffered[w],
            partition.issue_valid && partition.issue_warp == w
        };
        is_in_one_place: assert property ($countones(places) == (is_running && !`PATHS.overflowed[w]));
        runs_while_a_lane_lives: assert property (is_running == (`PATHS.live[w] != 0));
        fetches_once_its_pc_is_known: assert property (
            `PATHS.pc_pending[w] && !`PATHS.overflowed[w] |-> warp_table.needs_fetch[w]);
        stays_for_its_results: assert property (
            async_groups.in_flight[w] || scoreboard.in_flight[w] |-> warp_table.resident[w]);
        is_known_to_the_arbiter: assert property (
            warp_table.resident[w] && !is_emptying |-> arbiter.last_edge_resident[w] || arbiter.last_edge_launch[w]);
        keeps_its_block_for_the_arbiter: assert property (
            warp_table.resident[w] && arbiter.last_edge_resident[w]
            |-> arbiter.last_edge_block_slot[5*w +: 5] == warp_table.slot[w]);
    end

    // The warp that the partition's properties watch.
    wire [$clog2(`WARPS+1)-1:0] w = partition.warp;
    wire is_live = partition.live != 0;
    wire has_pc = partition.asked[w] || scoreboard.buffered[w] || partition.issue_valid && partition.issue_warp == w;

    knows_the_block: assert property (partition.block == warp_table.slot[w]);
    knows_the_live_lanes: assert property (partition.live == `PATHS.live[w]);
    knows_the_loads: assert property (partition.loads == scoreboard.loads[w]);
    knows_the_address: assert property (has_pc |-> partition.address == `PC[w]);
    knows_the_instruction: assert property (scoreboard.buffered[w] |->
        partition.held_unit == scoreboard.unit[w] && partition.held_writes == scoreboard.writes[w]
        && (partition.held_reads | partition.held_writes) == scoreboard.operands[w]);
`ifdef DUAL_ISSUE
    knows_the_second_instruction: assert property (scoreboard.buffered[w] |->
        {partition.held_second_valid, partition.held_second_unit, partition.held_second_writes}
        == {scoreboard.second_valid[w], scoreboard.second_unit[w], scoreboard.second_writes[w]});
`endif
    a_restore_fills_a_restored_warp: assert property (partition.room != 0 && partition.last_put == w |->
        partition.is_restored && is_live && !(partition.issue_valid && partition.issue_warp == w));
    a_restored_lane_starts_at_its_pc: assert property (partition.is_restored && is_live && partition.own_pc != `NOWHERE |->
        `RUNNING[w] != 0 && !`PATHS.pc_pending[w] && `PC[w] == partition.own_pc);

    // The same warp and lane, as the reconvergence unit's properties follow them from their launch.
    wire is_fresh = `PATHS.warp == w && is_live && !partition.is_restored && !is_emptying;
    only_a_save_moves_a_fresh_warp: assert property (is_fresh |-> !`PATHS.has_moved);
    wire follows_the_lane = is_fresh && `PATHS.lane == partition.lane && partition.live[partition.lane];
    knows_the_lanes_pc: assert property (follows_the_lane && partition.own_pc != `NOWHERE |->
        partition.own_pc == `PATHS.own_pc);

    wire [`LANES-1:0] running = `RUNNING[w], live = partition.live;
`ifdef STACK
    wire is_sound = is_fresh && !simt_stack.overflowed[w];
    wire is_skipping = is_sound && (partition.meets != `NOWHERE || partition.skipped);
    `define ALL_OR_NONE(some, of) (((some) & (of)) == 0 || ((some) & (of)) == (of))
    for (genvar level = 0; level < `STACK_DEPTH; level++) begin : entry
        wire [`LANES-1:0] lanes = simt_stack.entries_lanes[w*`STACK_DEPTH + level];
        wire is_in_use = simt_stack.depth[w] > level;
        has_all_or_none_of_the_path: assert property (is_sound && is_in_use |-> `ALL_OR_NONE(lanes, running));
        has_all_or_none_of_a_whole_warp: assert property (is_skipping && is_in_use |-> `ALL_OR_NONE(lanes, live));
        for (genvar below = 0; below < level; below++) begin : over
            is_nested: assert property (is_sound && is_in_use |-> `ALL_OR_NONE(simt_stack.entries_lanes[w*`STACK_DEPTH + below], lanes));
        end
    end
    the_skipping_lanes_wait: assert property (is_skipping |-> (simt_stack.returned[w] & live) == 0 && (`ALL_OR_NONE(running, live)
        || !partition.skipped && simt_stack.running_join[w] == partition.meets && !simt_stack.pc_pending[w]));
`else
    a_lane_with_a_pc_is_not_syncing: assert property (
        follows_the_lane && partition.own_pc != `NOWHERE |-> !convergence.syncing[w][partition.lane]);

    wire has_barriers_left = is_fresh && partition.splits <= `BARRIERS;
    counts_the_open_barriers: assert property (has_barriers_left |-> convergence.depth[w] + partition.skipped <= partition.splits);
    only_members_run: assert property (is_fresh && convergence.depth[w] != 0 |-> (running & ~convergence.innermost_members[w]) == 0);
    for (genvar level = 1; level < `BARRIERS; level++) begin : barrier
        wire [`LANES-1:0] inner = convergence.depth[w] == level + 1 ? convergence.innermost_members[w]
            : convergence.outer_members[w*`BARRIERS + level + 1];
        has_the_members_of_the_next: assert property (is_fresh && convergence.depth[w] > level |->
            (inner & ~convergence.outer_members[w*`BARRIERS + level]) == 0);
    end
    the_skipping_lanes_wait: assert property (has_barriers_left && partition.meets != `NOWHERE && running != partition.live |->
        running != 0 && convergence.depth[w] != 0 && convergence.innermost_join[w] == partition.meets
        && (partition.live & ~convergence.innermost_members[w]) == 0 && convergence.syncing[w] == 0
        && (convergence.inactive[w][convergence.lane] -> convergence.own_pc == partition.meets));
    the_lanes_have_met: assert property (has_barriers_left && partition.skipped |-> running == partition.live);
`endif
endmodule

bind partition partition_lemmas lemmas (.*);
