//! What goes wrong on Windows alone: npm's `.cmd` shims, drive letters, and files that a reader holds.

use std::fs::{self, File};
use std::os::windows::fs::OpenOptionsExt;
use std::path::{Path, PathBuf};

use serde_json::{Value, json};

use crate::support::{Running, Scratch, fake_pi, wait_until};

/// Without `FILE_SHARE_DELETE`, as an editor or a virus scanner opens a file.
const FILE_SHARE_READ: u32 = 1;

/// Like npm, writes a shell script with no extension beside the shim.
fn install_shim(scratch: &Scratch) -> PathBuf {
    scratch.write("Program Files/node js/pi", "#!/bin/sh\n");
    scratch.write("Program Files/node js/pi.cmd", format!("@ECHO off\r\n\"{}\" %*\r\n", fake_pi().display()))
}

#[test]
fn a_shim_under_a_path_with_spaces_gets_a_task_full_of_shell_syntax() {
    let scratch = Scratch::new();
    scratch.configure(json!({ "piCommand": [install_shim(&scratch)] }));
    let task = r#"a & echo b > injected | %PATH% ^ "c" !d!"#;
    assert_eq!(scratch.host(&["run", &format!("{task}<<echo>>")]).expect_code(0).body(), task);
    assert!(!scratch.path("injected").exists());
}

#[test]
fn the_shim_is_found_on_the_path_and_passes_on_a_session_path_with_spaces_and_an_ampersand() {
    let scratch = Scratch::new();
    let shim = install_shim(&scratch);
    let agent = scratch.path("Tom & Jerry/agent");
    let mut command = scratch.command(&["run", "<<state>>"]);
    command.env("PATH", shim.parent().unwrap()).env("PI_CODING_AGENT_DIR", &agent);

    let receipt = Running::start(&mut command).finish().expect_code(0);
    assert!(Path::new(receipt.session()).starts_with(agent));
    assert_eq!(serde_json::from_str::<Value>(receipt.body()).unwrap()["session"], receipt.session());
}

#[test]
fn a_pi_behind_a_shim_is_no_leftover_and_ends_with_the_host() {
    let scratch = Scratch::new();
    scratch.configure(json!({ "piCommand": [install_shim(&scratch)] }));
    assert_eq!(scratch.host(&["run", "<<stubborn>> <<mark done>>"]).expect_code(0).body(), "ok");

    let mut host = Running::start(&mut scratch.command(&["run", "<<stubborn>> <<mark running>> <<hang>>"]));
    scratch.marked("running").started();
    host.0.kill().unwrap();
    wait_until("both are gone", || !scratch.marked("done").lives() && !scratch.marked("running").lives());
}

#[test]
fn a_session_resumes_from_its_drive_letter_path_however_it_is_written() {
    let scratch = Scratch::new();
    let first = scratch.host(&["run", "start"]).expect_code(0);
    let (drive, rest) = first.session().split_at(1);
    assert!(rest.starts_with(r":\"), "{first:#?}");

    for path in [first.session().to_owned(), first.session().replace('\\', "/"), drive.to_lowercase() + rest] {
        scratch.host(&["run", "--resume", &path, "<<say again>>"]).expect_code(0);
    }
    assert_eq!(fs::read_to_string(first.session()).unwrap().matches(r#""text":"again""#).count(), 3);
}

#[test]
fn a_file_is_replaced_once_its_reader_lets_go() {
    let scratch = Scratch::new();
    let first = scratch.host(&["run", "start"]).expect_code(0);
    let metadata = format!("{}.subagent.json", first.session());
    let reader = File::options().read(true).share_mode(FILE_SHARE_READ).open(&metadata).unwrap();

    let host =
        Running::start(&mut scratch.command(&["run", "--resume", first.session(), "--label", "renamed", "more"]));
    let is_relabelled = |path: &Path| fs::read_to_string(path).is_ok_and(|text| text.contains("renamed"));
    let folder = Path::new(&metadata).parent().unwrap();
    wait_until("a draft is written", || fs::read_dir(folder).unwrap().any(|file| is_relabelled(&file.unwrap().path())));
    // Nothing shows that a rename has failed, so give the first attempts time to.
    std::thread::sleep(std::time::Duration::from_millis(300));
    assert!(!is_relabelled(Path::new(&metadata)));
    drop(reader);

    host.finish().expect_code(0);
    assert!(is_relabelled(Path::new(&metadata)));
}
