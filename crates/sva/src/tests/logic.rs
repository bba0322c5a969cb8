//! Expressions and helper logic.

use super::{failures, random_trace};

/// Helper logic of every kind, with assertions that say what it must do.
pub const HELPERS: &str = r#"
`define ALWAYS(name, condition = 1) name``_holds: assert property (@(posedge clk) disable iff (rst) condition) \
    else $error(`"name`");
`ifdef NEVER
    nonsense $ here
`elsif FORMAL
    localparam int BITS = $bits(x), HALF = BITS >> 1;
`else
    localparam BITS = 0;
`endif
typedef enum logic [1:0] { IDLE, BUSY = 2, DONE } phase_t;
phase_t phase;
always_ff @(posedge clk or posedge rst)
    if (rst) phase <= DONE;
    else case (phase)
        IDLE: if (a) phase <= BUSY;
        BUSY, DONE: phase <= phase_t'(phase + 1);
        default: phase <= IDLE;
    endcase
`ALWAYS(phase, $past(rst) ? phase == DONE : phase != 1 && (phase == DONE) == ($past(phase) == BUSY))

function automatic int lowest(input logic [BITS-1:0] bits);
    for (int i = 0; i < BITS; i++) if (bits[i]) return i;
    return -1;
endfunction
logic [3:0] ones, first;
always_comb begin
    ones = 0;
    first = BITS;
    for (int i = 0; i < BITS; i++) ones += x[i];
    for (int i = 0; i < BITS; i++) if (x[i]) begin first = i; break; end
end
`ALWAYS(ones, ones == $countones(x))
`ALWAYS(lowest, x == 0 ? lowest(x) < 0 : (x & -x) == 1 << lowest(x) && first == lowest(x))

wire [BITS:0] carry;
assign carry[0] = 0;
for (genvar i = 0; i < BITS; i++) begin : chain
    assign carry[i + 1] = carry[i] ^ x[i];
    if (i == HALF) begin `ALWAYS(half, carry[i] == ^x[HALF-1:0]) end
end
`ALWAYS(parity, carry[BITS] == ^x)

logic [7:0] table_of_x [4];
logic [99:0] history = '1;
always @(posedge clk) if (!rst) begin
    if (b) table_of_x[y[1:0]] <= x;
    history <= {history[98:0], c};
end
`ALWAYS(written, b |=> table_of_x[$past(y[1:0])] == $past(x))
`ALWAYS(history, $past(rst) ? &history : history[0] == $past(c) && history[99:1] == $past(history[98:0]))

logic [0:3][1:0] pairs;
logic top; logic [3:0] rest;
assign pairs = x, {top, rest} = y;
`ALWAYS(pairs, pairs[0] == x[7:6] && pairs[y[1:0]] == x[6 - 2 * y[1:0] +: 2] && pairs[1:2] == x[5 -: 4])
`ALWAYS(parts, top == (y > 15) && rest == y % 16)
logic [1:0] kind;
always @* casez (x) 8'b1???????: kind = 2; 8'b01??????: kind = 1; default: kind = 0; endcase
`ALWAYS(kind, kind == (x inside {[128:255]} ? 2 : x ==? 8'b?1??????))
"#;

#[test]
fn helper_logic_does_what_its_assertions_say() {
    let trace = random_trace(&mut fastrand::Rng::with_seed(2), 300);
    assert_eq!(failures(HELPERS, &trace), vec![Vec::<usize>::new(); 10]);
    for (right, wrong) in [
        ("phase <= DONE", "phase <= IDLE"),
        ("break;", ""),
        ("= '1", "= 1"),
        ("[0:3]", "[3:0]"),
        ("if (b)", "if (a)"),
    ] {
        let text = HELPERS.replace(right, wrong).replace("pairs[1:2]", "x[5:2]");
        assert_eq!(
            failures(&text, &trace).iter().filter(|it| !it.is_empty()).count(),
            1,
            "{wrong}"
        );
    }
}

#[test]
fn widths_and_signs_follow_the_standard() {
    // Here x is 200 and y is 25, which is -7 as a signed number.
    for condition in [
        "x + x == 400",
        "8'(x + x) == 144",
        "(x + x) >> 1 == 200 && {x + x} >> 1 == 72",
        "~y != 6 && ~y == 5'd6",
        "$signed(y) == -7 && $signed(y) + x == 225 && $signed(y) < 0 && !($signed(y) < 1'b0)",
        "$signed(y) >>> 1 == -4 && y >>> 1 == 12",
        "-7 / 2 == -3 && -7 % 2 == -1 && x / 0 == 0 && 2 ** 10 == 1024",
        "-1 < 0 && -1 > 32'd0 && 4'sb1000 == -8 && 4'(-1) == -1",
        "y == '1 - 5'd6 && {2{y[4:3]}} == 4'hf && {{0{a}}, y} == 25",
        "x[y] == 0 && x[y - 22] == 1 && x[-1 + y[0]] == 0",
        "(0 ? x[20] : 1) && (1 || x[20])",
        "$clog2(1) == 0 && $clog2(17) == 5 && $size(x) == 8 && $bits({x, y}) == 13 && `FROM_OUTSIDE == 3",
        "$onehot(x & 8) && !$onehot(x & 1) && $onehot0(x & 1) && !$onehot0(x) && ~&x && ~^y == 0",
        "(a -> b) && (a <-> b) && 130'd1 << 129 > 1 && 'hff === 255",
        "1 + 2 * 3 == 7 && (1 | 2 ^ 3 & 1) == 3 && 8 - 2 - 1 == 5 && (0 ? 1 : 0 ? 2 : 3) == 3",
    ] {
        let body = format!("assert final ({condition});\nassert final (!({condition}));");
        assert_eq!(failures(&body, &[[0, 0, 0, 200, 25]]), [vec![], vec![0]], "{condition}");
    }
}
