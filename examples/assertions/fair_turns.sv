// Liveness under assumptions. Try: warpwright prove --props fair_turns.sv --arbiter lrr
module fair_turns #(parameter N = 16) (
    input clk, input rst, input accept, input [N-1:0] request, input [N-1:0] grant
);
    default clocking @(posedge clk); endclocking
    default disable iff (rst);

    wire is_served = grant[1] && accept;

    keeps_asking:   assume property (request[1] && !is_served |=> request[1]);
    accepts_at_last: assume property (s_eventually accept);
    is_served_at_last: assert property (request[1] |-> s_eventually is_served);

    // The grants that others have had while warp 1 waits.
    logic [$clog2(N):0] overtaken;
    always_ff @(posedge clk)
        if (rst || !request[1] || is_served) overtaken <= 0;
        else if (accept) overtaken <= overtaken + 1;

    waits_one_round: assert property (overtaken < N);
endmodule

bind arbiter fair_turns turns (.*);
