// Every save and every restore completes, in whatever cycle it is asked for.
module sm_liveness (input clk, input rst);
    default clocking @(posedge clk); endclocking
    default disable iff (rst);

    localparam int RESTORING = 4, DATA = 1, WORD = 2, PIPELINE = 0, GROUP_KINDS = 4;

    // By partition: it waits for an instruction, a load or an asynchronous group, and it gets one.
    wire [`PARTITIONS-1:0] awaits_memory, is_answered;
    `define MEMORY_OF(p, it) if (1) begin : memory``p \
        wire [`WARPS-1:0] loads; \
        for (genvar w = 0; w < `WARPS; w++) assign loads[w] = it.scoreboard.memory_pending[w] != 0; \
        assign awaits_memory[p] = (it.asked | loads | it.async_groups.in_flight) != 0; \
        assign is_answered[p] = it.fetched_valid || it.group_complete_valid \
            || it.writeback_valid && (it.writeback_registers & it.scoreboard.memory_pending[it.writeback_warp]) != 0; \
    end
    `MEMORY_OF(0, partition0)
`ifdef SECOND_PARTITION
    `MEMORY_OF(1, partition1)
`endif

    memory_catches_up: assume property (s_eventually !sm.ack_is_due || !preemption.is_busy);
    memory_answers_some_warp: assume property (s_eventually awaits_memory == 0 || is_answered != 0);
    memory_takes_a_transfer: assume property (s_eventually preemption.request_kind == 0 || preemption.ready);

    // An image begins with the one word that says how many follow.
    wire begins_an_image = preemption.mode == RESTORING && preemption.request_kind == WORD && preemption.ready
        && (preemption.loaded_item == PIPELINE || preemption.words == 0);

`ifdef SECOND_PARTITION
    `define EACH(signal) {partition1.signal, partition0.signal}
`else
    `define EACH(signal) partition0.signal
`endif
    `define EACH_WARP(memory) {`EACH(memory[`WARPS - 1]), `EACH(memory[0])}
    (* rank *) wire [31:0] mode = ~preemption.mode;
    (* rank *) wire [31:0] to_read = preemption.mode == RESTORING ? preemption.words : 0;
    (* rank *) wire [31:0] to_launch = {allocator.level, ~allocator.launched};
    (* rank *) wire [31:0] warps = `EACH(warp_table.resident);
    (* rank *) wire [31:0] levels = `EACH_WARP(`PATHS.depth);
`ifdef STACK
    // Memory could return any image. One that was saved leaves no live lane without an entry.
    wire [31:0] is_empty = {`EACH(simt_stack.depth[`WARPS - 1] == 0), `EACH(simt_stack.depth[0] == 0)};
    wire [31:0] pops = {`EACH(simt_stack.pc_pending[`WARPS - 1]), `EACH(simt_stack.pc_pending[0])};
    wire underflows = (pops & is_empty) != 0;
`else
    wire underflows = 0;
    (* rank *) wire [31:0] paths = `EACH_WARP(convergence.inactive);
    (* rank *) wire [31:0] blocked = `EACH_WARP(convergence.blocked);

    // The last address means "no join", and the assembler puts no instruction there.
    `define ALL_SET(a, b, c, d) `EACH_WARP(convergence.address_bit``a) & `EACH_WARP(convergence.address_bit``b) \
        & `EACH_WARP(convergence.address_bit``c) & `EACH_WARP(convergence.address_bit``d)
    wire [31:0] at_no_join = paths & `ALL_SET(0, 1, 2, 3) & `ALL_SET(4, 5, 6, 7) & `ALL_SET(8, 9, 10, 11)
        & `ALL_SET(12, 13, 14, 15) & `ALL_SET(16, 17, 18, 19);
    lanes_are_in_the_program: assume property (s_eventually at_no_join == 0);

    // Memory could return any image. One that was saved puts each live lane on a path.
    wire [31:0] lost = `EACH_WARP(convergence.live) & ~(paths | `EACH_WARP(convergence.running));
    restored_lanes_have_a_path: assume property (s_eventually preemption.mode == RESTORING && preemption.words != 0 || lost == 0);
`endif
    (* rank *) wire [31:0] blocks = {preemption.blocks, !preemption.is_last};
    (* rank *) wire [31:0] handed_over = preemption.save_pending;
    (* rank *) wire [31:0] transfer = {preemption.request_kind == DATA, preemption.request_kind == WORD};
    (* rank *) wire [31:0] bytes = preemption.left;
    (* rank *) wire [31:0] without_pc = `EACH(`PATHS.pc_pending);
    (* rank *) wire [31:0] to_fetch = `EACH(warp_table.needs_fetch);
    (* rank *) wire [31:0] asked = `EACH(asked);
    (* rank *) wire [31:0] loads = `EACH_WARP(scoreboard.memory_pending);
    (* rank *) wire [31:0] results = `EACH_WARP(scoreboard.pending);
    wire [4*GROUP_KINDS*`WARPS-1:0] counts;
    for (genvar at = 0; at < GROUP_KINDS * `WARPS; at++) assign counts[4*at+:4] = `EACH(async_groups.counts[at]);
    (* rank *) wire [63:0] groups = counts;
    (* rank *) wire [31:0] product = `EACH(scoreboard.product_left);
    (* rank *) wire [31:0] active = {~preemption.quiescent, !preemption.is_quiescent};

    every_save_and_restore_ends: assert property (sm.ack_is_due |-> s_eventually preemption.ctxsw_ack || !sm.ack_is_due || begins_an_image || underflows);
endmodule

bind sm sm_liveness liveness (.*);
