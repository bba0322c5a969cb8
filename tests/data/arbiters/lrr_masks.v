// Round robin from two priority encoders, whose words feed their own bits. Asynchronous reset.
module lowest #(parameter W = 2) (input [W-1:0] asking, output [W-1:0] first, output [W-1:0] above);
    assign above = (above | asking) << 1;
    assign first = asking & ~above;
endmodule

module lrr_masks #(parameter N = 16) (
    input clk, input rst, input [N-1:0] request, input accept, output [N-1:0] grant
);
    reg  [N-1:0] mask;
    wire [N-1:0] masked = request & mask;
    wire [N-1:0] first_masked, first_plain, above_masked, above_plain;
    lowest #(N) ahead (masked, first_masked, above_masked);
    lowest #(.W(N)) anywhere (.asking(request), .first(first_plain), .above(above_plain));
    assign grant = |masked ? first_masked : first_plain;
    always @(posedge clk or posedge rst)
        if (rst) mask <= {N{1'b1}};
        else if (accept && |request) mask <= |masked ? above_masked : above_plain;
endmodule
