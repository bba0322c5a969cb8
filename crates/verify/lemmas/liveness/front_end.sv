// Every context switch ends, in whatever cycle the runlist begins it.
module front_end_liveness (input clk, input rst);
    default clocking @(posedge clk); endclocking
    default disable iff (rst);

    localparam int RUNNING = 1, STOPPING = 2;

`ifdef SECOND_SM
    `define EACH_SM(signal) {front_end.signal``1, front_end.signal``0}
`else
    `define EACH_SM(signal) front_end.signal``0
`endif
`ifdef SECOND_CONTEXT
    `define OTHER_CONTEXT hw_context1
`else
    `define OTHER_CONTEXT hw_context0
`endif

    wire [2:0] phase = runlist.phase;
    wire has_blocks = `EACH_SM(running) != 0;
    some_sm_acks: assume property (s_eventually front_end.acks_pending == 0 || front_end.ctxsw_ack != 0);
    an_awaited_block_ends: assume property (s_eventually phase != STOPPING || !has_blocks || `EACH_SM(ended) != 0);

    // `every_command_finishes` of `hw_context` shows that a context places its blocks.
    wire is_placing = runlist.current == 0 ? hw_context0.activity_is_placing : `OTHER_CONTEXT.activity_is_placing;
    wire places = hw_context0.block_valid || `OTHER_CONTEXT.block_valid;
    a_begun_kernel_is_placed: assume property (s_eventually phase != STOPPING || has_blocks || !is_placing || places);

    // A context that is stopping may place the rest of the kernels that have begun.
    `define LEFT(it, k) (it.grid_scheduler.pending[k] && it.grid_scheduler.blocks_placed[k] != 0 ? ~it.grid_scheduler.blocks_placed[k] : 32'd0)
    `define CREDITS(it) it.block_dispatcher.slots_used[0], it.block_dispatcher.slots_used[`SMS - 1]
    (* rank *) wire [63:0] later = ~phase;
    (* rank *) wire [63:0] acks = runlist.acks_pending;
    (* rank *) wire [63:0] unplaced0 = {`LEFT(hw_context0, 0), `LEFT(hw_context0, `KERNELS - 1)};
    (* rank *) wire [63:0] unplaced1 = {`LEFT(`OTHER_CONTEXT, 0), `LEFT(`OTHER_CONTEXT, `KERNELS - 1)};
    (* rank *) wire [63:0] to_end = `EACH_SM(running);
    (* rank *) wire [63:0] credits = {`CREDITS(hw_context0), `CREDITS(`OTHER_CONTEXT)};

    every_switch_ends: assert property (phase > RUNNING |-> s_eventually phase <= RUNNING);

    // No context keeps the SMs from another that is eligible. The policy then grants them anew.
    if (1) begin : turn
        wire has_rivals = (runlist.eligible & ~(`CONTEXTS'(1) << runlist.current)) != 0;
        (* rank *) wire [63:0] unstarted = !runlist.slice_running;
        every_turn_ends: assert property (phase == RUNNING && has_rivals |-> s_eventually phase != RUNNING || !has_rivals);
    end
endmodule

bind front_end front_end_liveness liveness (.*);
