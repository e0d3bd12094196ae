use std::fs;

use serde_json::{Value, json};

use crate::support::{Finished, Scratch};

const SETTINGS: &str = "agent/settings.json";
const FEATHER: &str = "npm:pi-subagent-feather";
const UPSTREAM: &str = "npm:@eggmasonvalue/pi-subagent";
const OURS: &str = "npm:pi-subagent-host";

fn with_settings(settings: impl AsRef<[u8]>) -> Scratch {
    let scratch = Scratch::new();
    scratch.write(SETTINGS, settings);
    scratch
}

fn with_packages(packages: Value) -> Scratch {
    with_settings(format!("{:#}", json!({ "packages": packages })))
}

fn switch(scratch: &Scratch) -> Finished {
    scratch.host(&["switch", "--to", OURS]).expect_code(0)
}

fn revert(scratch: &Scratch) -> Finished {
    scratch.host(&["switch", "--revert"]).expect_code(0)
}

fn bytes(scratch: &Scratch) -> Vec<u8> {
    fs::read(scratch.path(SETTINGS)).unwrap()
}

fn packages(scratch: &Scratch) -> Value {
    serde_json::from_slice::<Value>(&bytes(scratch)).unwrap()["packages"].take()
}

fn backups(scratch: &Scratch) -> Vec<Vec<u8>> {
    let paths = fs::read_dir(scratch.path("agent")).unwrap().map(|entry| entry.unwrap().path());
    paths.filter(|path| path.extension().is_some_and(|end| end == "bak")).map(|path| fs::read(path).unwrap()).collect()
}

#[test]
fn only_the_source_changes_however_the_file_was_saved() {
    let encodings: [fn(&str) -> Vec<u8>; 4] = [
        |text| text.into(),
        |text| format!("\u{feff}{text}").into(),
        |text| format!("\u{feff}{text}").encode_utf16().flat_map(u16::to_le_bytes).collect(),
        |text| format!("\u{feff}{text}").encode_utf16().flat_map(u16::to_be_bytes).collect(),
    ];
    let text = "// 设置\r\n{\r\n\t\"z\": 1.50, \"packages\": [\"a\",\r\n  { \"skills\":[ ],\r\n\"source\" : \"SOURCE\" }, /* why */ \"b\",],\n}";
    for encode in encodings {
        let original = encode(&text.replace("SOURCE", FEATHER));
        let scratch = with_settings(&original);
        assert!(switch(&scratch).stdout.contains("Pi cannot read"));
        assert_eq!(bytes(&scratch), encode(&text.replace("SOURCE", OURS)));
        assert_eq!(backups(&scratch), [original.as_slice()]);
        revert(&scratch);
        assert_eq!(bytes(&scratch), original);
    }
}

#[test]
fn each_kind_of_entry_is_replaced_in_place_and_comes_back() {
    let filtered = |source, filter| json!({ "source": source, "extensions": filter, "themes": [] });
    for (before, after) in [
        (
            json!(["a", "git:github.com/eggmasonvalue/pi-subagent@v3", "npm:pi-subagents"]),
            json!(["a", OURS, "npm:pi-subagents"]),
        ),
        (json!([7, "../my copy", null]), json!([7, OURS, null])),
        (json!([UPSTREAM, "a", FEATHER, { "source": UPSTREAM }]), json!([OURS, "a"])),
        (json!([FEATHER, "a", OURS]), json!(["a", OURS])),
        (json!([FEATHER, "a", "npm:pi-subagent-host@0.0.1"]), json!([OURS, "a"])),
        (json!([filtered(FEATHER, json!(["src/*.ts"]))]), json!([filtered(OURS, json!(["extension/index.ts"]))])),
        (json!([filtered(FEATHER, json!(["!old.ts"]))]), json!([filtered(OURS, json!(["!old.ts"]))])),
    ] {
        let scratch = with_packages(before.clone());
        scratch.write("my copy/package.json", r#"{"name":"pi-subagent-feather"}"#);
        switch(&scratch);
        assert_eq!(packages(&scratch), after);
        revert(&scratch);
        assert_eq!(packages(&scratch), before);
    }
}

#[test]
fn repeating_a_switch_or_a_revert_changes_nothing() {
    let scratch = with_packages(json!([FEATHER]));
    // Until Pi has cloned it, nothing in this address says that it is our package.
    let fork = "git:localhost/me/fork";
    for _ in 0..2 {
        scratch.host(&["switch", "--to", fork]).expect_code(0);
        assert_eq!((packages(&scratch), backups(&scratch).len()), (json!([fork]), 1));
    }
    switch(&scratch);
    for _ in 0..2 {
        revert(&scratch);
        assert_eq!(packages(&scratch), json!([FEATHER]));
    }
}

#[test]
fn a_revert_keeps_later_edits() {
    for (edited, reverted) in [
        (json!(["new", "a", OURS]), json!(["new", "a", FEATHER])),
        (json!(["a", "npm:pi-subagent-host@0.2.0"]), json!(["a", FEATHER])),
        (json!([]), json!([FEATHER])),
        (json!([OURS, FEATHER]), json!([FEATHER])),
    ] {
        let scratch = with_packages(json!(["a", FEATHER]));
        switch(&scratch);
        scratch.write(SETTINGS, json!({ "theme": "light", "packages": edited }).to_string());
        revert(&scratch);
        let settings: Value = serde_json::from_slice(&bytes(&scratch)).unwrap();
        assert_eq!(settings, json!({ "theme": "light", "packages": reverted }));
    }
}

#[test]
fn a_version_1_record_reverts() {
    let scratch = with_packages(json!([OURS]));
    let record = include_str!("../../fixtures/switch/version-1.json");
    scratch.write(
        "agent/pi-subagent-host/switch.json",
        record.replace("\"SETTINGS\"", &json!(scratch.path(SETTINGS)).to_string()),
    );
    revert(&scratch);
    assert_eq!(packages(&scratch), json!([{ "source": FEATHER, "extensions": [] }, UPSTREAM]));
}

#[test]
fn the_defaults_that_differ_depend_on_the_old_package() {
    for (old, named, unnamed) in [(FEATHER, "resultKeep", "resultLines"), (UPSTREAM, "resultLines", "resultKeep")] {
        let Finished { stdout, .. } = switch(&with_packages(json!([old])));
        assert!(stdout.contains(named) && stdout.contains("answerFiles") && !stdout.contains(unnamed), "{stdout}");
    }
}

#[test]
fn a_folder_or_a_tarball_becomes_a_source_that_pi_loads() {
    for (to, prefix) in [("新 package", ""), ("host.tgz", "npm:pi-subagent-host@file:")] {
        let scratch = with_packages(json!([FEATHER]));
        scratch.write("新 package/package.json", r#"{"name":"pi-subagent-host"}"#);
        scratch.write("host.tgz", "");
        scratch.host(&["switch", "--to", to]).expect_code(0);
        assert_eq!(packages(&scratch), json!([format!("{prefix}{}", scratch.path(to).display())]));
    }
}

#[test]
fn local_switches_the_projects_settings_alone() {
    let scratch = with_packages(json!([FEATHER]));
    let project = scratch.write(".pi/settings.json", json!({ "packages": [UPSTREAM] }).to_string());
    scratch.host(&["switch", "--local", "--to", OURS]).expect_code(0);
    assert_eq!(fs::read_to_string(project).unwrap(), json!({ "packages": [OURS] }).to_string());
    assert_eq!(packages(&scratch), json!([FEATHER]));
}

#[test]
fn a_refusal_names_its_cause_and_changes_nothing() {
    let old = json!({ "packages": [FEATHER] }).to_string();
    for (settings, to, cause) in [
        (r#"{"packages": ["npm:pi-subagent-feather""#, OURS, "not valid JSON"),
        (r#"{"packages": "npm:pi-subagent-feather"}"#, OURS, "is a list"),
        ("[]", OURS, "must hold an object"),
        ("", OURS, "pi install"),
        (r#"{"packages": ["npm:pi-subagents"]}"#, OURS, "pi install"),
        (&old, UPSTREAM, "is not pi-subagent-host"),
        (&old, "npm:other", "is not pi-subagent-host"),
        (&old, "missing/pi-subagent-host", "is not pi-subagent-host"),
        (&old, "missing.tgz", "missing.tgz"),
    ] {
        let scratch = with_settings(settings);
        let refused = scratch.host(&["switch", "--to", to]).expect_code(2);
        assert!(refused.stderr.contains(cause), "{refused:?}");
        assert_eq!((bytes(&scratch), backups(&scratch).len()), (settings.into(), 0));
        assert!(!scratch.path("agent/settings.json.lock").exists());
    }
}

#[cfg(unix)]
#[test]
fn a_link_stays_a_link_and_its_file_keeps_its_mode() {
    use std::os::unix::fs::{PermissionsExt, symlink};

    let scratch = Scratch::new();
    let real = scratch.write("dotfiles/pi.json", json!({ "packages": [FEATHER] }).to_string());
    fs::set_permissions(&real, PermissionsExt::from_mode(0o640)).unwrap();
    symlink("../dotfiles/pi.json", scratch.path(SETTINGS)).unwrap();
    switch(&scratch);
    assert!(scratch.path(SETTINGS).is_symlink());
    assert_eq!(packages(&scratch), json!([OURS]));
    assert_eq!(real.metadata().unwrap().permissions().mode() & 0o777, 0o640);
}

#[cfg(unix)]
#[test]
fn the_lock_of_a_pi_that_died_is_taken_over() {
    let scratch = with_packages(json!([FEATHER]));
    let lock = scratch.path("agent/settings.json.lock");
    fs::create_dir(&lock).unwrap();
    fs::File::open(&lock).unwrap().set_modified(std::time::UNIX_EPOCH).unwrap();
    switch(&scratch);
    assert!(!lock.exists());
}
