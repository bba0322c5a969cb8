// Every command that the host has submitted finishes, so every kernel ends, whatever the policies choose.
module hw_context_liveness (input clk, input rst);
    default clocking @(posedge clk); endclocking
    default disable iff (rst);

    localparam int KERNEL = 1;

    wire [`SMS-1:0] has_blocks, ends;
    wire [`STREAMS-1:0] has_job;
    for (genvar sm = 0; sm < `SMS; sm++) assign has_blocks[sm] = hw_context.out[sm] != 0;
    for (genvar s = 0; s < `STREAMS; s++) assign has_job[s] = hw_context.working[s];
`ifdef SECOND_SM
    assign ends = {hw_context.ended1 != 0, hw_context.ended0 != 0};
`else
    assign ends = hw_context.ended0 != 0;
`endif

    the_context_is_let_run: assume property (s_eventually hw_context.may_begin && hw_context.may_continue
        && !hw_context.is_dead && hw_context.full_pools == 0 && hw_context.flushing == 0);
    some_block_ends: assume property (s_eventually has_blocks == 0 || ends != 0);
    a_job_is_taken: assume property (s_eventually !hw_context.job_valid || hw_context.job_ready);
    some_job_finishes: assume property (s_eventually has_job == 0 || hw_context.job_finished_valid);

    // The driver refuses a kernel that would not fit on an empty chip.
    wire [`KERNELS-1:0] is_too_large;
    for (genvar k = 0; k < `KERNELS; k++) begin : slot
        wire [7:0] threads = grid_scheduler.kernels_threads[k], warps = (threads + `LANES - 1) / `LANES;
        wire [7:0] cluster = grid_scheduler.kernels_cluster[k], sms = $countones(`SMS'(~grid_scheduler.kernels_excluded_sms[k]));
        wire [31:0] blocks = grid_scheduler.kernels_blocks[k];
        logic [7:0] warp_room, room;
        always_comb begin
            {warp_room, room} = 0;
            for (int n = 1; n <= `WARPS; n++) if (n * grid_scheduler.kernels_registers[k] <= `REGISTERS) warp_room = n * `PARTITIONS;
            for (int n = 1; n <= `BLOCKS; n++)
                if (n * warps <= warp_room && n * threads <= `THREADS && n * grid_scheduler.kernels_shared[k] <= `SHARED) room = n;
        end
        assign is_too_large[k] = grid_scheduler.resident[k]
            && (room == 0 || sms == 0 || sms < cluster || grid_scheduler.kernels_cooperative[k] && blocks > room * sms);
    end

`ifdef CHILDREN
    // The order of child grids is in memory, which is a model.
    wire has_children = child_scheduler.tracked != 0 || child_scheduler.live_parents != 0;
`else
    wire has_children = 0;
`endif
    wire has_work = hw_queue.occupied != 0 || hw_context.job_valid || has_job != 0 || grid_scheduler.resident != 0;

    // The ranking, from its first level. Each level can only fall while those before it are constant.
    (* rank *) wire [63:0] queued = hw_queue.occupied;
    (* rank *) wire [63:0] offered = hw_context.job_valid;
    (* rank *) wire [63:0] jobs = has_job;
    (* rank *) wire [63:0] kernels = grid_scheduler.resident;
    (* rank *) wire [63:0] to_place = ~{grid_scheduler.blocks_placed[`KERNELS - 1], grid_scheduler.blocks_placed[0]};
    (* rank *) wire [63:0] to_end = {block_dispatcher.slots_used[`SMS - 1], block_dispatcher.slots_used[0]};
    (* rank *) wire [63:0] retry = grid_scheduler.retry_bypassed;
    (* rank *) wire [63:0] untried = ~{grid_scheduler.bypassed, grid_scheduler.reserved_sms};
    (* rank *) wire [63:0] stale = block_dispatcher.stale;

    // A host submits finitely many commands, so the context falls idle after the last.
    every_command_finishes: assert property (has_work |->
        s_eventually !has_work || hw_context.taken_valid || is_too_large != 0 || has_children);

    if (1) begin : lemmas
        wire [`SMS-1:0] reserved = grid_scheduler.reserved_sms;
        wire will_retry = grid_scheduler.retry_bypassed || block_dispatcher.done_valid
            || {block_dispatcher.slots_used[`SMS - 1], block_dispatcher.slots_used[0]} != 0;
        a_bypassed_kernel_is_retried: assert property (reserved != 0 || grid_scheduler.bypassed != 0 |-> will_retry || is_too_large != 0);

        // No two commands wait for each other, since each waits only for earlier ones.
        wire [`QUEUES-1:0] awaits_a_queue;
        for (genvar q = 0; q < `QUEUES; q++) begin : queue
            localparam int OTHER = `QUEUES - 1 - q;
            wire [7:0] after = hw_queue.commands_after[q];
            wire [32:0] dispatched = events.counts[after] + 33'(events.busy[after]);
            assign awaits_a_queue[q] = hw_queue.occupied[q] && hw_queue.commands_count[q] > dispatched;
            awaits_the_other_queue: assert property (awaits_a_queue[q] |-> OTHER != q && !awaits_a_queue[OTHER]
                && hw_queue.occupied[OTHER] && hw_queue.commands_stream[OTHER] == after && hw_queue.commands_count[q] == dispatched + 1);
        end
    end
endmodule

bind hw_context hw_context_liveness liveness (.*);
