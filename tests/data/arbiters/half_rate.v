// Grants in every other cycle only.
module half_rate #(parameter N = 16, parameter THROTTLES = 1) (
    input clk, input [N-1:0] request, output [N-1:0] grant
);
    reg rests = 1;
    always @(posedge clk) rests <= !rests;
    assign grant = rests ? 0 : request & -request;
endmodule
