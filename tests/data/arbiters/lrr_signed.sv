// Round robin by signed arithmetic, with an enum, a function, a case and an assertion.
module lrr_signed #(parameter int N = 16) (
    input logic clk, rst, accept,
    input logic [N-1:0] request,
    output logic [N-1:0] grant
);
    typedef enum logic [1:0] {FRESH = 2, RUNNING = 1} phase_t;
    phase_t phase;
    logic signed [7:0] last, pick, from;

    function automatic logic signed [7:0] wrapped(input logic signed [7:0] place);
        logic signed [7:0] rest;
        rest = place % 8'(N);
        wrapped = rest < 0 ? rest + 8'(N) : rest;
    endfunction

    always_comb begin
        case (phase)
            RUNNING: from = last;
            default: from = -8'sd4 >>> 2;
        endcase
        pick = -1;
        for (int back = 0; back > -N; back--)
            if (request[wrapped(from + 8'(back))]) pick = wrapped(from + 8'(back));
        grant = '0;
        if (pick >= 0) grant[pick] = 1'b1;
        assert (phase == FRESH || last < N);
    end

    always_ff @(posedge clk)
        if (rst) phase <= FRESH;
        else if (accept && pick != -1) {phase, last} <= {RUNNING, pick};
endmodule
