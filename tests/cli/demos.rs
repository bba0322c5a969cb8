//! The built-in examples, and the rest of a first minute with the command.

use std::process::{Command, Stdio};

use crate::{Finished, Folder, number};

fn names() -> Vec<String> {
    let list = Folder::new().command("demo --json").json();
    let demos = list["demos"].as_array().unwrap().iter();
    demos.map(|it| it["name"].as_str().unwrap().into()).collect()
}

#[test]
fn every_demo_runs_in_an_empty_folder_as_its_written_files_do() {
    let list = Folder::new().command("demo").stdout;
    for name in names() {
        let folder = Folder::new();
        let built_in = folder.command(&format!("demo {name} --json"));
        assert_eq!(built_in.code, 0, "{name}: {}", built_in.stderr);
        let question = built_in.stderr.trim().lines().next().unwrap();
        assert!(question.ends_with('?') && list.contains(question), "{question}");

        let said = folder.command(&format!("demo {name} --write mine")).stdout;
        let workload = said.split_whitespace().last().unwrap();
        assert_eq!(folder.run_file(workload, "--json").stdout, built_in.stdout, "{name}");
        assert_eq!(folder.command(&format!("demo {name} --write mine")).code, 2);
    }
}

#[test]
#[ignore = "takes a minute; `.ci/run` runs it"]
fn every_command_that_a_demo_suggests_works() {
    for name in names() {
        let folder = Folder::new();
        let said = folder.command(&format!("demo {name}")).stdout;
        let commands: Vec<_> =
            said.lines().filter_map(|it| it.split_once(": warpwright ")).collect();
        assert_eq!(commands.len(), 2, "{said}");
        for (_, words) in commands {
            let Finished { code, stderr, .. } = folder.shell(&format!("warpwright {words}"));
            assert_eq!(code, i32::from(words == "demo spinlock --chip p100"), "{words}: {stderr}");
            assert!(!stderr.contains("never came"), "{words}: {stderr}");
        }
        assert!(folder.path(&format!("waves/{name}.gtkw")).exists(), "{name}");
    }
}

#[test]
fn every_command_has_examples_and_completions() {
    let folder = Folder::new();
    let help = folder.command("--help").stdout;
    let lines = help.lines().skip_while(|&it| it != "Commands:").skip(1);
    let commands: Vec<_> = lines.map_while(|it| it.split_whitespace().next()).collect();
    assert!(commands.len() > 10 && !help.contains('\x1b'));
    let script = folder.command("completions bash").stdout;
    for command in commands.into_iter().filter(|&it| it != "help") {
        let help = folder.command(&format!("{command} --help")).stdout;
        assert!(help.split_once("Examples:").unwrap().1.contains(command), "{command}");
        assert!(script.contains(&format!("warpwright,{command})")), "{command}");
    }
    let complete = "source <(warpwright completions bash); COMP_WORDS=(warpwright demo hy); \
                    COMP_CWORD=2; _warpwright warpwright hy demo; echo $COMPREPLY";
    assert_eq!(folder.shell(complete).stdout, "hyper_q\n");
}

#[test]
fn errors_have_colour_only_where_it_is_wanted() {
    let folder = Folder::new();
    let mut command = folder.invocation(&["run", "absent.toml"]);
    assert!(folder.finish(command.env_remove("NO_COLOR")).stderr.starts_with("error: cannot read"));
    assert!(folder.finish(command.env("CLICOLOR_FORCE", "1")).stderr.starts_with('\x1b'));
}

#[test]
fn a_closed_pipe_ends_a_command_quietly() {
    for words in
        ["demo", "demo hyper_q", "list", "completions zsh", "occupancy --block 64", "--help"]
    {
        let (folder, (reader, writer)) = (Folder::new(), std::io::pipe().unwrap());
        drop(reader);
        let mut command = folder.invocation(&words.split(' ').collect::<Vec<_>>());
        let Finished { code, stderr, .. } = folder.finish(command.stdout(writer));
        assert_eq!((code, &*stderr), (0, ""), "{words}");
    }
}

#[test]
fn ctrl_c_leaves_a_readable_waveform_and_the_report_so_far() {
    let endless = "again: atom.global.add.u32 %r0, [%out], 1; bra again;";
    let folder = Folder::with_kernel("grid = 1, block = 32", endless);
    let mut run = folder.invocation(&["run", "w.toml", "--json", "--waves", "--html", "w.html"]);
    let run = run.current_dir(&folder.0).stdout(Stdio::piped()).stderr(Stdio::null());
    let run = run.spawn().unwrap();
    crate::outputs::wait_for_a_part(&folder, "waves", 1_000_000);
    folder.finish(Command::new("bash").args(["-c", &format!("kill -INT {}", run.id())]));
    let output = run.wait_with_output().unwrap();
    let report: serde_json::Value = serde_json::from_slice(&output.stdout).unwrap();
    assert_eq!((output.status.code(), &report["status"]), (Some(130), &"limit".into()));
    assert!(report["diagnosis"].as_str().unwrap().contains("interrupted"));
    assert!(number(&report["warp_instructions"]) > 0.0);
    let waveform = wellen::simple::read(folder.path("waves/w.vcd")).unwrap();
    assert!(waveform.time_table().len() > 100);
    assert!(folder.path("waves/w.gtkw").exists() && folder.path("w.html").exists());
}

#[test]
fn occupancy_plots_each_range_with_its_limit() {
    let plots = Folder::new().command("occupancy --block 256 --registers 40 --shared 16384");
    insta::assert_snapshot!(plots.stdout);
}
