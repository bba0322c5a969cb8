// What the front end and each SM know about each other, across the link between them.
// An SM's own output would be read at the far end of its link, so they name the register behind it.
// The lemmas take a link to be one cycle long, and there to be one context and at most two SMs.
module chip_lemmas (input clk, input rst);
    default clocking @(posedge clk); endclocking
    default disable iff (rst);

    localparam int NONE = 0, SAVE = 1, RESTORE = 3, RESUME = 4;

    an_image_stops_the_sms: assert property (front_end.runlist.saved != 0 && front_end.runlist.ctxsw_opcode == NONE |->
        front_end.is_stopped && front_end.is_saving);

    `define RESOURCES(it, at) {it``_threads[at], it``_registers[at], it``_shared[at], it``_warps_per_partition[at]}
    `define SM(i, it) if (1) begin : sms``i \
        wire has_a_command = it.ctxsw_opcode != NONE; \
        wire [`BLOCKS-1:0] coming = it.block_valid ? 1 << it.block_slot : 0; \
        wire [`BLOCKS-1:0] there = it.slots_used[0], going = front_end.ended``i; \
        wire is_restoring = it.ctxsw_opcode == RESTORE || it.ack_is_due && !it.is_saving && !it.preemption.ctxsw_ack; \
        wire has_saved = it.is_saving && (!it.ack_is_due || it.preemption.ctxsw_ack) && !has_a_command; \
        wire [7:0] place = front_end.runlist.swapped_sms[0] ? `SMS - 1 - i : i; \
        wire [`BLOCKS-1:0] agree; \
        for (genvar b = 0; b < `BLOCKS; b++) begin : block \
            assign agree[b] = `RESOURCES(it.shares, b) \
                == `RESOURCES(front_end.hw_context0.block_dispatcher.block_resources, place * `BLOCKS + b); \
        end \
        wire has_the_blocks = front_end.running``i == (coming | there | going) \
            && (coming & there | coming & going | there & going) == 0 && (there & ~agree) == 0; \
        owes_an_ack: assert property (front_end.acks_pending[i] \
            == (has_a_command && it.ctxsw_opcode != RESUME) + it.ack_is_due + 2'(front_end.ctxsw_ack[i])); \
        has_had_the_last_command: assert property (!has_a_command |-> \
            front_end.is_stopped == it.is_stopped && front_end.is_saving == it.is_saving); \
        has_the_blocks_that_were_sent: assert property (!is_restoring && !has_saved |-> has_the_blocks); \
        a_restore_gives_back_the_contexts_blocks: assume property (it.preemption.ctxsw_ack && !it.is_saving |-> has_the_blocks); \
    end
    `SM(0, sm0)
`ifdef SECOND_SM
    `SM(1, sm1)
`endif
endmodule

bind chip chip_lemmas lemmas (.*);

// Each block of a kernel starts on one SM, once, and has ended there when the kernel finishes.
// The chip has one slot for a kernel.
module end_to_end (input clk, input rst);
    default clocking @(posedge clk); endclocking
    default disable iff (rst);

    `define GRIDS front_end.hw_context0.grid_scheduler
    `define DISPATCHER front_end.hw_context0.block_dispatcher
`ifdef SECOND_SM
    `define ON_EACH_SM(signal) {sm1.signal, sm0.signal}
    wire [31:0] index = sm0.started_valid ? sm0.started_index : sm1.started_index;
    wire [7:0] ends_on_the_way = $countones({front_end.ended0, front_end.ended1, `DISPATCHER.ends_pending[0], `DISPATCHER.ends_pending[1]});
`else
    `define ON_EACH_SM(signal) sm0.signal
    wire [31:0] index = sm0.started_index;
    wire [7:0] ends_on_the_way = $countones({front_end.ended0, `DISPATCHER.ends_pending[0]});
`endif
    wire [`SMS-1:0] starts = `ON_EACH_SM(started_valid);
    wire [31:0] blocks = `GRIDS.kernels_blocks[0];
    logic [32:0] started, ended;
    always_ff @(posedge clk)
        if (rst || `GRIDS.finished_valid) {started, ended} <= 0;
        else {started, ended} <= {started + 33'(starts != 0), ended + 33'($countones(`ON_EACH_SM(allocator.ended)))};

    blocks_start_once_each_in_order: assert property (starts != 0 |-> $onehot(starts) && index == started && started < blocks);
    a_kernel_finishes_when_all_its_blocks_have_ended: assert property (`GRIDS.finished_valid |-> started == blocks && ended == blocks);

    if (1) begin : lemmas
        wire is_under_way = `GRIDS.resident[0] || `GRIDS.finished_valid;
        counts_the_starts: assert property (started + 34'($countones({starts, `ON_EACH_SM(block_valid)}))
            == (is_under_way ? `GRIDS.blocks_placed[0] : 0));
        counts_the_ends: assert property (ended == (is_under_way ? `GRIDS.blocks_ended[0] : 0) + 34'(`DISPATCHER.done_valid) + ends_on_the_way);
    end
endmodule

bind chip end_to_end end_to_end (.*);
