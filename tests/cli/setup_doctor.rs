use serde_json::{Value, json};

use crate::support::{Running, Scratch};

/// Asserts the exit code, and that each expected level and topic has a check that holds those words.
#[track_caller]
fn assert_finds(scratch: &Scratch, code: i32, expected: &[(&str, &str, &str)]) {
    let report = scratch.host(&["doctor", "--json"]).expect_code(code).json();
    assert_eq!(report["healthy"], code == 0);
    for &(level, topic, words) in expected {
        let matches =
            |check: &Value| check["level"] == level && check["topic"] == topic && check.to_string().contains(words);
        assert!(report["checks"].as_array().unwrap().iter().any(matches), "no {level} {topic} {words:?} in {report:#}");
    }
}

fn install(scratch: &Scratch, version: &str, entry: Value) {
    scratch.write("agent/ours/package.json", json!({ "name": "pi-subagent-host", "version": version }).to_string());
    scratch.write("agent/settings.json", json!({ "packages": [entry] }).to_string());
}

#[test]
fn a_sound_installation_is_healthy() {
    let scratch = Scratch::new();
    install(&scratch, env!("CARGO_PKG_VERSION"), json!("ours"));
    assert_finds(&scratch, 0, &[("ok", "pi", "1.10.0"), ("ok", "package", "ours"), ("ok", "folders", "written")]);
    assert_finds(&scratch, 0, &[("ok", "sharing", "process")]);
    assert!(scratch.host(&["doctor"]).expect_code(0).stdout.ends_with("Ready to delegate.\n"));
}

#[test]
fn every_fault_is_reported_in_one_run() {
    let scratch = Scratch::with_config(json!({ "resultByte": 1 }));
    scratch.write("agent/pi-subagent/models-allowlist.json", "{");
    scratch.write("agent/agents/broken.md", "---\ntools: [\n---\n");
    scratch.write("agent/agents/painter.md", "---\ncolor: red\n---\nPaint.");
    scratch.write("agent/sessions", "not a folder");
    scratch.write(
        "agent/settings.json",
        r#"{"packages": ["npm:pi-subagent-feather"], /* why */ "extensions": ["extensions/old"]}"#,
    );
    scratch.write("agent/extensions/old/package.json", r#"{"name":"@eggmasonvalue/pi-subagent"}"#);
    scratch.write(".pi/settings.json", r#"{"packages": ["npm:@eggmasonvalue/pi-subagent"]}"#);
    let mut command = scratch.command(&["doctor"]);
    let text = Running::start(command.env("PATH", "")).finish().expect_code(1).stdout;

    for (start, words) in [
        ("problem  pi ", "no `pi` on PATH"),
        ("warning  node ", "no program `node`"),
        ("problem  config ", "resultBytes"),
        ("problem  policy ", "models-allowlist.json"),
        ("warning  agents ", "broken.md"),
        ("warning  agents ", "ignored: color"),
        ("problem  folders ", "sessions"),
        ("problem  package ", "Pi cannot read"),
        ("problem  package ", "npm:pi-subagent-feather"),
        ("problem  package ", "`extensions` in"),
        ("problem  package ", "holds an old package"),
        ("warning  package ", "does not list"),
        (" ", "switch --local"),
    ] {
        assert!(
            text.lines().any(|line| line.starts_with(start) && line.contains(words)),
            "no {start}{words} in\n{text}"
        );
    }
}

#[test]
fn each_agent_that_will_not_behave_as_written_is_named() {
    let scratch = Scratch::new();
    scratch.write("agent/agents/sound.md", "---\ntools: Read, Glob\nmax_turns: 9\n---\nWork.");
    scratch
        .write("agent/agents/web.md", "---\ntools: Read, WebFetch, Bash(ls:*)\nmodel: opus\nmemory: user\n---\nWork.");
    scratch.write("agent/agents/other.md", "---\ncli: codex\n---\nWork.");
    scratch.write(".claude/agents/theirs.md", "Work.");
    let expected = ["WebFetch", "Bash(ls:*)", "no model matches opus", "memory", "run by codex", "agentFolders"];
    assert_finds(&scratch, 0, &expected.map(|words| ("warning", "agents", words)));
    assert!(!scratch.host(&["doctor"]).stdout.contains("sound.md"));
}

#[test]
fn a_pi_command_that_does_not_run_is_a_problem() {
    let scratch = Scratch::with_config(json!({ "piCommand": ["no-such-pi"] }));
    assert_finds(&scratch, 1, &[("problem", "pi", "no-such-pi")]);
}

#[cfg(unix)]
#[test]
fn a_pi_that_is_too_old_or_starts_no_child_is_a_problem() {
    for (script, words) in [
        ("echo 0.98.7", "older than any tested Pi: 0.99.1 or later"),
        ("echo SyntaxError >&2; exit 1", "SyntaxError"),
        (r#"[ "$0" = --version ] && echo 1.10.0 || { echo bad extension >&2; exit 1; }"#, "bad extension"),
    ] {
        assert_finds(
            &Scratch::with_config(json!({ "piCommand": ["sh", "-c", script] })),
            1,
            &[("problem", "pi", words)],
        );
    }
}

#[cfg(unix)]
#[test]
fn a_pi_that_is_newer_than_any_tested_is_named_also_if_it_starts_no_child() {
    for (version, is_newer) in [("0.99.1", false), ("1.9.0", false), ("1.100.0", true), ("20.0.0-beta", true)] {
        let scratch = Scratch::with_config(json!({ "piCommand": ["sh", "-c", format!("echo {version}")] }));
        assert_eq!(scratch.host(&["doctor"]).stdout.contains("is newer than any tested Pi"), is_newer, "{version}");
    }
}

#[test]
fn a_child_that_runs_no_probe_does_not_pass_them() {
    assert_finds(&Scratch::new(), 0, &[("warning", "probes", "made no report")]);
}

#[test]
fn what_only_some_calls_would_meet_is_a_warning() {
    let scratch = Scratch::new();
    scratch.write("agent/pi-subagent/models-allowlist.json", r#"{"allowed": ["no/such"]}"#);
    install(&scratch, "0.0.1", json!("ours"));
    assert_finds(&scratch, 0, &[("warning", "package", "version 0.0.1"), ("warning", "policy", "no/such")]);
    install(&scratch, env!("CARGO_PKG_VERSION"), json!({ "source": "ours", "extensions": [] }));
    assert_finds(&scratch, 0, &[("warning", "package", "may hide")]);
}
