//! Compiles the stand-ins for CUDA's libraries, which the command carries inside it.

use std::path::{Path, PathBuf};
use std::process::Command;
use std::{env, fs};

fn main() {
    println!("cargo::rerun-if-changed=shim");
    let target =
        ["OS", "ARCH"].map(|key| env::var(format!("CARGO_CFG_TARGET_{key}")).unwrap_or_default());
    if target != ["linux", "x86_64"] {
        return;
    }
    let out = PathBuf::from(env::var_os("OUT_DIR").expect("cargo sets it"));
    for list in ["driver", "runtime"] {
        let names = fs::read_to_string(format!("shim/{list}.names")).expect("the list is there");
        let forwards: String =
            names.split_whitespace().map(|name| format!("FORWARD({name})\n")).collect();
        write(&out.join(format!("{list}_names.h")), &forwards);
    }
    write(&out.join("empty.c"), "typedef int nothing;\n");

    link(&out, "libcuda.so.1", |cc| cc.args(["shim/driver.c", "-pthread", "-ldl"]));
    for major in [12, 13] {
        // A program asks for each function with a version that is spelled like the library.
        let (name, script) = (format!("libcudart.so.{major}"), out.join("versions"));
        write(&script, &format!("{name} {{ global: *; }};\n"));
        link(&out, &name, |cc| {
            cc.args([
                "shim/runtime.c",
                &format!("-DMAJOR={major}"),
                "-Xlinker",
                "--version-script",
                "-Xlinker",
            ]);
            cc.arg(&script).arg(out.join("libcuda.so.1"))
        });
    }
    // Some clients open the libraries by these names, and would find NVIDIA's.
    for (alias, library) in [("libcuda.so", "libcuda.so.1"), ("libcudart.so", "libcudart.so.13")] {
        link(&out, alias, |cc| {
            cc.arg(out.join("empty.c")).arg("-Wl,--no-as-needed").arg(out.join(library))
        });
    }
}

fn write(path: &Path, text: &str) {
    fs::write(path, text).expect("cargo's folder is writable");
}

fn link(out: &Path, name: &str, add_inputs: impl FnOnce(&mut Command) -> &mut Command) {
    let mut cc = cc::Build::new().opt_level(1).debug(false).get_compiler().to_command();
    cc.args([
        "-shared",
        "-fPIC",
        "-s",
        "-std=gnu11",
        "-Wall",
        "-Wextra",
        &format!("-Wl,-soname,{name}"),
        "-I",
    ]);
    let status = add_inputs(cc.arg(out).arg("-o").arg(out.join(name))).status();
    assert!(status.expect("the C compiler runs").success(), "{name} does not compile");
}
