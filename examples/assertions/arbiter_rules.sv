// Rules for the warp arbiter. Try: warpwright prove --props arbiter_rules.sv
module arbiter_rules #(parameter N = 16) (
    input clk, input rst, input accept, input [N-1:0] request, input [N-1:0] launch, input [N-1:0] grant
);
    default clocking @(posedge clk); endclocking
    default disable iff (rst);

    only_requesters: assert property ((grant & ~request) == 0);
    never_idle:      assert property (request != 0 |-> $onehot(grant));
    both_ask:        cover  property (request[0] && request[1]);

    // The default arbiter is greedy. With `--arbiter lrr` this is refuted.
    stays_with_its_warp: assert property (
        grant[0] && accept ##1 request[0] |-> grant[0]
    );
endmodule

bind arbiter arbiter_rules rules (.*);
