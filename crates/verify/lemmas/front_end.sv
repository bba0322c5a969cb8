// What the contexts, the runlist, the engines and the front end's model of its SMs know about each other.
// The lemmas take a pool's queue to hold one job, and there to be at most two contexts and two SMs.
module front_end_lemmas (input clk, input rst);
    default clocking @(posedge clk); endclocking
    default disable iff (rst);

    localparam int IDLE = 0, RUNNING = 1, STOPPING = 2, SAVING = 3, SWITCHING = 4, RESTORING = 5;
    localparam int NONE = 0, SAVE = 1, DISCARD = 2, RESTORE = 3, RESUME = 4;

    wire [2:0] phase = runlist.phase, opcode = runlist.ctxsw_opcode;
    wire holds_sms = phase == RUNNING || phase == STOPPING;

    // The model of the SMs hears of a command a cycle after the runlist has sent it.
    knows_the_acks: assert property (front_end.acks_pending == (opcode == NONE ? runlist.acks_pending : 0));
    knows_when_the_sms_run: assert property (
        holds_sms && opcode == NONE || phase == IDLE && runlist.dead == 0 |-> !front_end.is_stopped);
    knows_of_a_save: assert property (phase == SAVING && opcode == NONE |->
        front_end.is_stopped && front_end.is_saving && front_end.owner == runlist.current);
    knows_of_a_restore: assert property (phase == RESTORING && opcode == NONE |-> front_end.is_stopped && !front_end.is_saving);
`ifndef MIGRATES
    blocks_stay_on_their_sms: assert property (runlist.swapped_sms == 0);
`endif
    names_a_context: assert property (runlist.current < `CONTEXTS);
    a_context_that_is_on_has_no_image: assert property (holds_sms || phase == RESTORING |-> !runlist.saved[runlist.current]);
    a_context_that_leaves_has_an_image: assert property (phase == SAVING |-> runlist.saved[runlist.current]);
    nothing_is_saved_at_first: assert property (phase == IDLE && runlist.dead == 0 |-> runlist.saved == 0);

    // By SM: the current context's blocks are on it.
    wire [`SMS-1:0] is_loaded = holds_sms || phase == RESTORING && opcode == NONE ? '1 : phase == SAVING ? runlist.acks_pending : 0;
`ifdef SECOND_SM
    wire [1:0][`BLOCKS-1:0] running = {front_end.running1, front_end.running0};
    `define IMAGE(sm, c) (sm == 0 ? front_end.image0[c] : front_end.image1[c])
`else
    wire [0:0][`BLOCKS-1:0] running = front_end.running0;
    `define IMAGE(sm, c) front_end.image0[c]
`endif
    for (genvar sm = 0; sm < `SMS; sm++) begin : sms
        is_empty_between_contexts: assert property (!is_loaded[sm] |-> running[sm] == 0);
    end

    // By stream of any context: its jobs in the engine arbiter.
    localparam int STREAM_BITS = $bits(hw_context0.job_stream);
    logic [3:0] jobs [`CONTEXTS << STREAM_BITS];
    always_comb
        for (int id = 0; id < `CONTEXTS << STREAM_BITS; id++) begin
            jobs[id] = engine_arbiter.finished_valid && engine_arbiter.finished_stream == id;
            for (int pool = 0; pool < `POOLS; pool++) jobs[id] += engine_arbiter.occupied[pool] && engine_arbiter.jobs[pool] == id;
            for (int engine = 0; engine < `ENGINES; engine++) jobs[id] += engine_arbiter.busy[engine] && engine_arbiter.owners[engine] == id;
        end
    wire [`ENGINES-1:0] assigned = engine_arbiter.assigned_valid ? 1 << engine_arbiter.assigned_engine : 0;
    knows_who_works: assert property ((front_end.working & assigned) == 0
        && (front_end.working | assigned) == (engine_arbiter.busy & ~engine_arbiter.unreported));
    for (genvar pool = 0; pool < `POOLS; pool++) begin : pools
        wire [7:0] id = engine_arbiter.jobs[pool];
        knows_a_jobs_pool: assert property (engine_arbiter.occupied[pool] && id >> STREAM_BITS == front_end.context_ |->
            front_end.pools[id[STREAM_BITS-1:0]] == pool);
    end

    `define CONTEXT(c, it) if (1) begin : context``c \
        wire is_current = runlist.current == c; \
        places_only_while_it_is_on: assert property (!(is_current && holds_sms) |-> !it.block_valid \
            && !(it.block_dispatcher.kernel_cooperative && it.block_dispatcher.placed != 0 && it.block_dispatcher.active)); \
        for (genvar sm = 0; sm < `SMS; sm++) begin : sms \
            wire [`BLOCKS-1:0] blocks = it.out[runlist.swapped_sms[c] ? `SMS - 1 - sm : sm]; \
            has_its_blocks: assert property (!(is_current && opcode == RESTORE) |-> \
                blocks == (is_current && is_loaded[sm] ? running[sm] : runlist.saved[c] ? `IMAGE(sm, c) : 0)); \
        end \
        for (genvar s = 0; s < 1 << STREAM_BITS; s++) begin : stream \
            has_its_job: assert property (jobs[(c << STREAM_BITS) + s] == (s < `STREAMS && it.working[s % `STREAMS])); \
        end \
    end
    `CONTEXT(0, hw_context0)
`ifdef SECOND_CONTEXT
    `CONTEXT(1, hw_context1)
`endif
endmodule

bind front_end front_end_lemmas lemmas (.*);
