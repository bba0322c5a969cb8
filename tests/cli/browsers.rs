//! The pages under real input, in Chromium and in Firefox. `tests/browser/use_pages.py` holds the steps.

use std::process::Command;

use crate::{Folder, repository};

fn use_pages(browser: &str) {
    let folder = Folder::new();
    for command in [
        "demo matmul --set sms=2 --html run.html",
        "demo frames --html frames.html",
        "compare reduce vecadd scan --set sms=1 --html comparison.html",
        "prove arbiter --arbiter lrr --chip tiny --mutants 2 --html proofs.html",
    ] {
        let run = folder.command(command);
        assert_eq!(run.code, 0, "{command}: {}", run.stderr);
    }
    let used = folder
        .finish(Command::new("python3").arg(repository("tests/browser/use_pages.py")).arg(browser));
    assert_eq!(used.code, 0, "{}", used.stderr);

    // The script prints the command that the page offers for cycles 6,000 to 6,100.
    let run = folder.command(used.stdout.trim().strip_prefix("warpwright ").unwrap());
    assert_eq!(run.code, 0, "{}", run.stderr);
    let mut waveform = wellen::simple::read(folder.path("waves/matmul.vcd")).unwrap();
    let counts = crate::waves::changes(&mut waveform, "chip.cycle");
    assert_eq!((u64::from_str_radix(&counts[0].1, 2), counts.len()), (Ok(6000), 100));
}

#[test]
#[ignore = "needs Chromium, its driver and Selenium"]
fn chromium_follows_the_mouse_the_keys_a_finger_and_the_address() {
    use_pages("chromium");
}

#[test]
#[ignore = "needs Firefox, its driver and Selenium"]
fn firefox_follows_the_mouse_the_keys_a_finger_and_the_address() {
    use_pages("firefox");
}
