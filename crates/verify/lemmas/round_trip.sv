// Preemption is transparent: whenever a save of context 0 begins, a later restore that reads the saved words in
// reverse gives every warp and every block its state back. The SM's logic never reads a context's number.
module round_trip (input clk, input rst);
    default clocking @(posedge clk); endclocking
    default disable iff (rst);

    localparam int DRAINING = 1, SAVING = 2, RESTORING = 4, SAVE = 1, RESTORE = 3, WORD = 2;
    localparam int BLOCK_ITEM = 1, WARP_ITEM = 2, ENTRY_ITEM = 3;
    localparam int PC = $bits(sm.block_entry), L = `LANES, SLOT = $bits(sm.block_slot), NAMED = $bits(preemption.saved0_barrier);

    wire is_watched = preemption.last_ctxsw_opcode == SAVE && preemption.last_ctxsw_context == 0;
    wire is_saving = is_watched && preemption.mode == SAVING, is_restoring = preemption.mode == RESTORING;
    wire moves_a_word = preemption.ready && preemption.request_kind == WORD;
    wire is_restored = preemption.ctxsw_ack && !sm.is_saving;

    // The image and the snapshots are of a save that has begun.
    logic has_image;
    wire forgets = rst || is_watched && preemption.mode == DRAINING, snaps = is_saving && !has_image;
    always_ff @(posedge clk) has_image <= !forgets && (has_image || is_saving);

    // A warp's context entry is {barrier, returned, live, join, lanes, pc, flag, slot, is_stack_entry}.
    localparam int PAYLOAD = NAMED + 3 * L + 2 * PC + 1, ENTRY = PAYLOAD + SLOT + 1;
    `define ENTRY_OF(word) {preemption.word``_payload[PAYLOAD-1:0], preemption.word``_slot, preemption.word``_item == ENTRY_ITEM}
    `define IS_OF(word, p, w) (preemption.word``_item >= WARP_ITEM && preemption.word``_partition == p && preemption.word``_warp == w)

    // A warp's state is {its paths, slot, named barrier, at_barrier}, or zero if it has no live lane.
`ifdef STACK
    localparam int PATH = 2 * PC + L, MOST = `STACK_DEPTH + 1;
    localparam int PATHS = `STACK_DEPTH * (PATH + 1) + 4 + PATH + 2 * L;
    `define PATHS_OF(unit, w) \
        logic [`STACK_DEPTH-1:0][PATH:0] entries; \
        always_comb for (int i = 0; i < `STACK_DEPTH; i++) entries[i] = i >= unit.depth[w] ? 0 : {unit.is_call[w*`STACK_DEPTH + i], \
            unit.entries_join[w*`STACK_DEPTH + i], unit.entries_lanes[w*`STACK_DEPTH + i], unit.entries_pc[w*`STACK_DEPTH + i]}; \
        wire [PATHS-1:0] paths = {entries, 4'(unit.depth[w]), unit.running_join[w], unit.running_lanes[w], unit.running_pc[w], \
            unit.returned[w], unit.live[w]}; \
        wire [7:0] entries_left = unit.depth[w];

    function automatic [PATHS-1:0] pushed(input [PATHS-1:0] paths, input is_stack_entry, flag,
            input [PC-1:0] pc, joins_at, input [L-1:0] lanes, live, returned);
        logic [`STACK_DEPTH-1:0][PATH:0] entries;
        logic [3:0] depth;
        logic [PATH+2*L-1:0] rest;
        {entries, depth, rest} = paths;
        entries[depth] = {flag, joins_at, lanes, pc};
        pushed = is_stack_entry ? {entries, depth + 4'd1, rest} : {joins_at, lanes, pc, returned, live};
    endfunction
`else
    localparam int MOST = `BARRIERS + L;
    localparam int PATHS = `BARRIERS * (PC + L) + 4 + L * PC + 5 * L + 2 * PC;
    `define BITS5(unit, a, b, c, d, e, at) {unit.address_bit``a at, unit.address_bit``b at, unit.address_bit``c at, \
        unit.address_bit``d at, unit.address_bit``e at}
    `define PATHS_OF(unit, w) \
        logic [`BARRIERS-1:0][PC+L-1:0] barriers; \
        always_comb for (int i = 0; i < `BARRIERS; i++) barriers[i] = i >= unit.depth[w] ? 0 \
            : i + 1 == unit.depth[w] ? {unit.innermost_join[w], unit.innermost_members[w]} \
            : {unit.outer_join[w*`BARRIERS + (i + 1) % `BARRIERS], unit.outer_members[w*`BARRIERS + (i + 1) % `BARRIERS]}; \
        logic [L-1:0][PC-1:0] addresses; \
        always_comb for (int i = 0; i < L; i++) addresses[i] = !unit.inactive[w][i] ? 0 : {`BITS5(unit, 19, 18, 17, 16, 15, [w][i]), \
            `BITS5(unit, 14, 13, 12, 11, 10, [w][i]), `BITS5(unit, 9, 8, 7, 6, 5, [w][i]), `BITS5(unit, 4, 3, 2, 1, 0, [w][i])}; \
        wire [PATHS-1:0] paths = {barriers, 4'(unit.depth[w]), addresses, unit.inactive[w], unit.syncing[w], unit.blocked[w], \
            PC'(unit.rr_ptr[w]), unit.running[w], unit.pc[w], unit.live[w]}; \
        wire [7:0] entries_left = unit.depth[w] + $countones(unit.inactive[w]);

    function automatic [PATHS-1:0] pushed(input [PATHS-1:0] paths, input is_stack_entry, flag,
            input [PC-1:0] pc, joins_at, input [L-1:0] lanes, live, returned);
        logic [`BARRIERS-1:0][PC+L-1:0] barriers;
        logic [3:0] depth;
        logic [L-1:0][PC-1:0] addresses;
        logic [L-1:0] inactive, syncing, blocked;
        logic [2*PC+2*L-1:0] rest;
        {barriers, depth, addresses, inactive, syncing, blocked, rest} = paths;
        if (flag) begin
            barriers[depth] = {pc, lanes};
            depth += 1;
        end else begin
            for (int i = 0; i < L; i++) if (lanes[i]) addresses[i] = pc;
            {inactive, syncing, blocked} = {inactive | lanes, syncing | live, blocked | returned};
        end
        pushed = is_stack_entry ? {barriers, depth, addresses, inactive, syncing, blocked, rest} : {joins_at, lanes, pc, live};
    endfunction
`endif
    localparam int STATE = PATHS + SLOT + NAMED + 1;

    // What a restore of `entry` should make of `state`. Only the lemmas use this.
    function automatic [STATE-1:0] with_entry(input [STATE-1:0] state, input [ENTRY-1:0] entry);
        logic [NAMED-1:0] barrier;
        logic [L-1:0] returned, live, lanes;
        logic [PC-1:0] joins_at, pc;
        logic [SLOT-1:0] slot;
        logic flag, is_stack_entry;
        {barrier, returned, live, joins_at, lanes, pc, flag, slot, is_stack_entry} = entry;
        with_entry = {pushed(state[STATE-1 -: PATHS], is_stack_entry, flag, pc, joins_at, lanes, live, returned),
            is_stack_entry ? state[SLOT+NAMED:0] : {slot, barrier, flag}};
    endfunction

    // Snapshot i is the warp once i of its words have been written.
    `define WARPS_OF(p, it) for (genvar w = 0; w < `WARPS; w++) begin : it``_warp \
        `PATHS_OF(it.`PATHS, w) \
        wire is_live = it.`PATHS.live[w] != 0; \
        wire [NAMED-1:0] barrier = named_barriers.waiting``p[w] ? named_barriers.barriers``p[w] + 1 : 0; \
        wire [STATE-1:0] state = is_live ? {paths, it.warp_table.slot[w], barrier, it.warp_table.at_barrier[w]} : 0; \
        logic [MOST:0][STATE-1:0] snapshots; \
        logic [MOST-1:0][ENTRY-1:0] image; \
        logic [3:0] written, unread; \
        logic is_faithful; \
        always_ff @(posedge clk) begin \
            if (snaps) snapshots[0] <= state; \
            if (forgets) written <= 0; \
            else if (is_saving && moves_a_word && `IS_OF(word, p, w)) begin \
                image[written] <= `ENTRY_OF(word); \
                snapshots[written + 1] <= state; \
                written <= written + 1; \
            end \
            if (sm.ctxsw_opcode == RESTORE) {is_faithful, unread} <= {has_image, written}; \
            else if (is_restoring && moves_a_word && `IS_OF(loaded, p, w)) begin \
                is_faithful <= is_faithful && unread != 0 && `ENTRY_OF(loaded) == image[unread - 1]; \
                unread <= unread - 1; \
            end \
        end \
        gets_its_state_back: assert property (is_restored && is_faithful && unread == 0 |-> state == snapshots[0]); \
        if (1) begin : lemmas \
            wire is_handed_over = preemption.save_pending[p] && preemption.saved``p``_warp == w; \
            wire is_in_the_word = `IS_OF(word, p, w) && (is_saving ? preemption.request_kind != 0 : preemption.word_valid); \
            wire [STATE-1:0] whole = is_in_the_word ? with_entry(state, `ENTRY_OF(word)) : !is_handed_over ? state \
                : with_entry(state, {preemption.saved``p``_barrier, it.saved_returned, it.saved_live, it.saved_join, it.saved_lanes, \
                    it.saved_pc, it.saved_flag, it.saved_slot, it.saved_is_stack_entry}); \
            wire [7:0] unwritten = is_in_the_word + is_handed_over + (is_live ? entries_left + 1 : 0); \
            the_image_has_room: assert property (has_image |-> written + (is_saving ? unwritten : 0) <= MOST); \
            for (genvar i = 0; i < MOST; i++) begin : word \
                undoes_its_save: assert property (has_image && i < written |-> with_entry(snapshots[i + 1], image[i]) == snapshots[i]); \
            end \
            for (genvar i = 0; i <= MOST; i++) begin : after \
                a_save_has_come_so_far: assert property (has_image && written == i |-> (is_saving ? whole : 0) == snapshots[i]); \
                a_restore_has_come_so_far: assert property (is_restoring && is_faithful && unread == i |-> whole == snapshots[i]); \
            end \
            a_restore_stays_in_the_image: assert property (is_restoring && is_faithful |-> has_image && unread <= written); \
        end \
    end
    `WARPS_OF(0, partition0)
`ifdef SECOND_PARTITION
    `WARPS_OF(1, partition1)
`endif

    for (genvar b = 0; b < `BLOCKS; b++) begin : block
        localparam int COUNT = $bits(sm.block_threads);
        `define FIELDS {block_timer.armed[b] ? block_timer.held[b] : 1'b0, named_barriers.arrived[b], \
            barrier.complete[b] ? barrier.missing[b] : barrier.waiting[b], COUNT'(barrier.missing[b] + barrier.waiting[b]), \
            preemption.records_warps_per_partition[b], preemption.records_shared[b], preemption.records_registers[b], \
            preemption.records_threads[b], preemption.records_index[b], preemption.records_kernel[b]}
        localparam int FIELDS = $bits(`FIELDS);
        wire [FIELDS:0] state = preemption.blocks[b] ? {1'b1, `FIELDS} : 0;
        wire is_the_word = preemption.word_item == BLOCK_ITEM && preemption.word_slot == b;
        wire [FIELDS:0] word = {1'b1, preemption.word_payload[FIELDS-1:0]};
        logic [FIELDS:0] snapshot, image;
        logic is_faithful, is_unread;
        always_ff @(posedge clk) begin
            if (snaps) snapshot <= state;
            if (forgets) image <= 0;
            else if (is_saving && moves_a_word && is_the_word) image <= word;
            if (sm.ctxsw_opcode == RESTORE) {is_faithful, is_unread} <= {has_image, image[FIELDS]};
            else if (is_restoring && moves_a_word && preemption.loaded_item == BLOCK_ITEM && preemption.loaded_slot == b)
                {is_faithful, is_unread} <= {is_faithful && is_unread && preemption.loaded_payload[FIELDS-1:0] == image[FIELDS-1:0], 1'b0};
        end
        gets_its_state_back: assert property (is_restored && is_faithful && !is_unread |-> state == snapshot);
        if (1) begin : lemmas
            wire is_in_the_word = is_the_word && (is_saving ? preemption.request_kind != 0 : preemption.word_valid);
            wire [FIELDS:0] whole = is_in_the_word ? word : state;
            leaves_once: assert property (is_saving |-> $onehot0({state[FIELDS], is_in_the_word, image[FIELDS]}));
            the_image_has_what_has_left: assert property (has_image |-> (is_saving && !image[FIELDS] ? whole : image) == snapshot);
            the_image_has_what_is_to_come: assert property (is_restoring && is_faithful |->
                has_image && (is_unread ? image : whole) == snapshot && (is_unread -> image[FIELDS]));
            is_written_whole: assert property (has_image && !image[FIELDS] |-> image == 0);
        end
    end
endmodule

bind sm round_trip round_trip (.*);
