//! What Verilator needs in order to compile a module once for all of its instances.
//!
//! It merges the code of two instances only where that comes out identical. So their inputs must
//! stay variables of their own, and they may call no function, since each call gets its own number.

const SHARED: [&str; 2] = ["sm", "partition"];

/// A configuration file, for use with `-fno-dfg`.
pub fn configuration(verilog: &str) -> String {
    let mut text = String::from("`verilator_config\n");
    for module in SHARED {
        text += &format!("no_inline -module \"{module}\"\n");
        let (_, rest) = verilog.split_once(&format!("module {module} (")).expect("such a module");
        let ports = rest.lines().map(str::trim).take_while(|&it| it != ");");
        for port in ports.filter(|it| it.starts_with("input ")) {
            let declaration = port.split([',', '/']).next().expect("a first part");
            let name = declaration.split_whitespace().last().expect("a name");
            if name != "clk" {
                text += &format!("public_flat_rd -module \"{module}\" -var \"{name}\"\n");
            }
        }
    }
    text
}

/// The width of a declaration such as `[4:0] name`, and the name.
fn sized(declaration: &str) -> (u32, &str) {
    match declaration.strip_prefix('[').and_then(|it| it.split_once(":0] ")) {
        Some((top, name)) => (top.parse::<u32>().expect("a number") + 1, name),
        None => (1, declaration),
    }
}

/// Turns each function into a macro around `$countones`, which is also quicker than its loop.
pub fn without_functions(verilog: &str) -> String {
    let (mut text, mut names, mut lines) = (String::new(), Vec::new(), verilog.lines());
    while let Some(line) = lines.next() {
        if let Some(head) = line.trim().strip_prefix("function ") {
            let (result, argument) = head.split_once("(input ").expect("an argument");
            let ((result_width, name), (width, _)) = (sized(result), sized(argument));
            let bits = if name.contains("count_ones") { "(b)" } else { "~(b) & ((b) - 1'b1)" };
            let count = format!("{result_width}'($countones({width}'({bits})))");
            text += &format!("`undef {name}\n`define {name}(b) {count}\n");
            names.push(format!("{name}("));
            lines.find(|it| it.trim() == "endfunction");
            continue;
        }
        if line == "endmodule" {
            names.clear();
        }
        text += &names.iter().fold(line.to_owned(), |line, it| line.replace(it, &format!("`{it}")));
        text.push('\n');
    }
    text
}
