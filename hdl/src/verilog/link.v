// One direction of a link: `arrived` is what `sent` was LATENCY cycles ago.
module LINK #(
  parameter WIDTH = 1,
  parameter LATENCY = 1,
  parameter [WIDTH-1:0] RESET = 0
) (
  input  wire             clk,
  input  wire             rst,
  input  wire [WIDTH-1:0] sent,
  output wire [WIDTH-1:0] arrived
);
  reg  [WIDTH*LATENCY-1:0] stages;
  wire [WIDTH*LATENCY-1:0] shifted;
  assign {arrived, shifted} = {stages, sent};

  always @(posedge clk) stages <= rst ? {LATENCY{RESET}} : shifted;
endmodule
