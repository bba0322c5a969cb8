//! Block diagrams, and those in the manual.

use std::process::Command;

use crate::{Folder, repository};

fn diagram(folder: &Folder, unit: &str) -> String {
    assert_eq!(folder.command(&format!("export {unit} -o unit.dot")).code, 0);
    std::fs::read_to_string(folder.path("unit.dot")).unwrap()
}

#[test]
fn a_diagram_has_the_netlists_instances_and_wires() {
    let folder = Folder::new();
    let partition = diagram(&folder, "partition");
    assert!(partition.contains(r#""scoreboard" -> "arbiter""#), "{partition}");
    assert!(!partition.contains(r#""arbiter" -> "arbiter""#) && !partition.contains("simt_stack"));
    assert!(diagram(&folder, "partition --chip p100").contains("simt_stack"));
    assert!(diagram(&folder, "chip --set sms=7").contains("sm × 7"));
}

/// What a picture says, wherever Graphviz's version puts it.
fn words(svg: &str) -> Vec<&str> {
    let lines = svg.lines().filter(|it| it.starts_with("<text") || it.starts_with("<title"));
    let mut words: Vec<_> = lines.map(|it| it.split(['<', '>']).nth(2).unwrap()).collect();
    words.sort_unstable();
    words
}

#[test]
#[ignore = "needs Graphviz"]
fn the_manuals_diagrams_are_of_this_netlist() {
    for unit in ["chip", "front_end", "hw_context", "sm", "partition"] {
        let (folder, path) = (Folder::new(), repository(&format!("docs/units/{unit}.svg")));
        diagram(&folder, unit);
        let drawn = folder.finish(Command::new("dot").args(["-Tsvg", "unit.dot"])).stdout;
        if std::env::var_os("UPDATE_DOCS").is_some() {
            std::fs::write(&path, &drawn).unwrap();
        }
        let kept = std::fs::read_to_string(path).unwrap();
        assert_eq!(words(&kept), words(&drawn), "run this test with UPDATE_DOCS=1");
    }
}
