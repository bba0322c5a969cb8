//! The manual's commands work, and its links lead somewhere.

use std::fs;
use std::path::PathBuf;

use crate::{Finished, Folder, repository};

fn pages() -> Vec<(PathBuf, String)> {
    let files =
        ["docs", "docs/units"].into_iter().flat_map(|it| fs::read_dir(repository(it)).unwrap());
    let files =
        files.map(|it| it.unwrap().path()).chain(["README.md", "CHANGELOG.md"].map(repository));
    let pages = files.filter(|it| it.extension().is_some_and(|it| it == "md"));
    pages.map(|it| (it.clone(), fs::read_to_string(it).unwrap())).collect()
}

#[test]
fn every_link_leads_to_a_file_and_a_heading() {
    let anchor = |heading: &str| {
        let heading = heading.trim_start_matches(['#', ' ']).to_lowercase().replace(' ', "-");
        heading.replace(|it: char| !it.is_alphanumeric() && !"-_".contains(it), "")
    };
    let mut broken = Vec::new();
    for (path, text) in pages() {
        for link in text.split("](").skip(1).map(|it| it.split(')').next().unwrap()) {
            let (file, heading) = link.split_once('#').unwrap_or((link, ""));
            let target =
                if file.is_empty() { path.clone() } else { path.with_file_name("").join(file) };
            let has_heading =
                |text: String| text.lines().any(|it| it.starts_with('#') && anchor(it) == heading);
            let is_there = match heading {
                "" => target.exists(),
                _ => fs::read_to_string(target).is_ok_and(has_heading),
            };
            broken.extend(
                (!is_there && !link.starts_with("http")).then(|| (path.clone(), link.to_owned())),
            );
        }
    }
    assert_eq!(broken, []);
}

/// A line that is meant to fail says so in its comment. Other tests cover the lines left out here:
/// cargo's, GTKWave's, the whole proof, the tutorial, and the page on arbiters.
#[test]
#[ignore = "needs nvcc, Yosys, Icarus, Verilator and Graphviz"]
fn every_command_in_the_manual_works() {
    let mut count = 0;
    let has_own_test =
        |path: &PathBuf| path.ends_with("arbiters.md") || path.ends_with("tutorial.md");
    for (path, text) in pages().into_iter().filter(|it| !has_own_test(&it.0)) {
        let folder = Folder::new();
        std::os::unix::fs::symlink(repository("examples"), folder.path("examples")).unwrap();
        let blocks = text.split("```sh\n").skip(1).map(|it| it.split("```").next().unwrap());
        for line in blocks.collect::<String>().replace("\\\n", "").lines() {
            let line = line.replace("cargo run --release --", "warpwright");
            let (command, comment) = line.split_once(" # ").unwrap_or((&line, ""));
            if ["cargo ", "gtkwave "].iter().any(|it| command.contains(it))
                || command.trim() == "warpwright prove"
            {
                continue;
            }
            let Finished { code, stderr, .. } = folder.shell(command);
            assert_eq!(code, i32::from(comment.contains("deadlock")), "{path:?}: {line}: {stderr}");
            count += 1;
        }
    }
    assert!(count > 30, "{count}");
}
