// Greedy, then oldest, with each slot's rank in an array and a generate loop.
module gto_ranks #(parameter N = 16) (
    input clk, input rst, input [N-1:0] request, input [N-1:0] launch, input accept,
    output [N-1:0] grant
);
    reg [6:0] rank [0:N-1];
    reg [N-1:0] last;
    reg [6:0] launched, least;
    reg [99:0] history;  // Only for the waveform.
    integer i, j;

    always @* begin
        launched = 0;
        least = N;
        for (i = 0; i < N; i = i + 1) begin
            if (launch[i]) launched = i;
            if (request[i] && rank[i] < least) least = rank[i];
        end
    end

    wire [N-1:0] oldest;
    genvar g;
    generate for (g = 0; g < N; g = g + 1) begin : slot
        wire is_oldest = rank[g] == least;
        assign oldest[g] = request[g] & is_oldest;
    end endgenerate
    assign grant = |(request & last) ? last : oldest;

    always @(posedge clk)
        if (rst) begin
            for (j = 0; j < N; j = j + 1) rank[j] <= j;
            last <= 0;
            history <= {1'b1, 99'b0};
        end else begin
            last <= accept && |grant ? grant : last & ~launch;
            history <= {history[98:0], ^grant};
            if (|launch) begin
                for (j = 0; j < N; j = j + 1) if (rank[j] > rank[launched]) rank[j] <= rank[j] - 1;
                rank[launched] <= N - 1;
            end
        end
endmodule
