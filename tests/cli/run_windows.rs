//! What goes wrong on Windows alone: npm's `.cmd` shims, console windows, drive letters, and files that a reader holds.

use std::fs::{self, File};
use std::os::windows::fs::OpenOptionsExt;
use std::os::windows::process::CommandExt;
use std::path::{Path, PathBuf};

use serde_json::{Value, json};
use windows_sys::Win32::System::Threading::{CREATE_NEW_CONSOLE, DETACHED_PROCESS};

use crate::support::{Running, Scratch, fake_pi, wait_until};

/// Without `FILE_SHARE_DELETE`, as an editor or a virus scanner opens a file.
const FILE_SHARE_READ: u32 = 1;

/// Like npm, writes a shell script with no extension beside the shim.
fn install_shim(scratch: &Scratch) -> PathBuf {
    scratch.write("Program Files/node js/pi", "#!/bin/sh\n");
    scratch.write("Program Files/node js/pi.cmd", format!("@ECHO off\r\n\"{}\" %*\r\n", fake_pi().display()))
}

fn hold_metadata(session: &str) -> (String, File) {
    let path = format!("{session}.subagent.json");
    let reader = File::options().read(true).share_mode(FILE_SHARE_READ).open(&path).unwrap();
    (path, reader)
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
    assert_eq!(serde_json::from_str::<Value>(&receipt.body()).unwrap()["session"], receipt.session());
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
fn a_child_opens_no_console_window_even_when_the_host_has_no_console_to_share() {
    let scratch = Scratch::new();
    let mut with_a_window = scratch.command_of(&fake_pi(), &["--has-console-window"]);
    assert_eq!(Running::start(with_a_window.creation_flags(CREATE_NEW_CONSOLE)).finish().stdout, "true\n");

    for pi in [fake_pi(), install_shim(&scratch)] {
        scratch.configure(json!({ "piCommand": [pi] }));
        let mut host = scratch.command(&["run", "<<has-console-window>>"]);
        assert_eq!(Running::start(host.creation_flags(DETACHED_PROCESS)).finish().expect_code(0).body(), "false");
    }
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
    let (metadata, reader) = hold_metadata(first.session());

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

#[test]
fn a_file_whose_reader_never_lets_go_is_named_and_stays_whole() {
    let scratch = Scratch::new();
    let first = scratch.host(&["run", "start"]).expect_code(0);
    let (metadata, reader) = hold_metadata(first.session());
    let folder = Path::new(&metadata).parent().unwrap();
    let contents = || (fs::read_to_string(&metadata).unwrap(), fs::read_dir(folder).unwrap().count());
    let before = contents();

    let resume = || scratch.host(&["run", "--resume", first.session(), "--label", "renamed", "more"]);
    let failure = resume().expect_code(1);
    assert!(failure.body().contains(&metadata), "{failure:#?}");
    assert_eq!(contents(), before);

    drop(reader);
    resume().expect_code(0);
}
