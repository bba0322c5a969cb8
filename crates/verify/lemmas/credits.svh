// The credits that `it` counts for SM `i` are the sum of what the blocks in its memory `blocks` hold.
// The lemma takes there to be at most two partitions.
`ifdef SECOND_PARTITION
    `define SECOND_CREDITS(it, i) && it.warps1_used[i] == warps[1] && it.registers1_used[i] == registers[1]
`else
    `define SECOND_CREDITS(it, i)
`endif
`define CREDITS(it, blocks, i) if (1) begin : credits_of_``it \
    localparam int SHARE_BITS = $bits(it.blocks``_warps_per_partition[0]) / `PARTITIONS; \
    logic [7:0] threads, shared, share, warps [2], registers [2]; \
    always_comb begin \
        {threads, shared, share} = 0; \
        for (int p = 0; p < 2; p++) {warps[p], registers[p]} = 0; \
        for (int b = 0; b < `BLOCKS; b++) if (it.slots_used[i][b]) begin \
            threads += it.blocks``_threads[i * `BLOCKS + b]; \
            shared += it.blocks``_shared[i * `BLOCKS + b]; \
            for (int p = 0; p < `PARTITIONS; p++) begin \
                share = it.blocks``_warps_per_partition[i * `BLOCKS + b][p * SHARE_BITS +: SHARE_BITS]; \
                warps[p] += share; \
                registers[p] += share * it.blocks``_registers[i * `BLOCKS + b]; \
            end \
        end \
    end \
    add_up: assert property (it.threads_used[i] == threads && it.shared_used[i] == shared \
        && it.warps0_used[i] == warps[0] && it.registers0_used[i] == registers[0] `SECOND_CREDITS(it, i)); \
end
