//! Whatever ends a call, and whichever process dies, the child's tree goes with it and nothing else does.

use std::collections::BTreeMap;
use std::io::{BufReader, Write};
use std::process::{Command, Stdio};

use serde_json::{Value, json};

use crate::support::{Finished, Marked, Running, Scratch, fake_pi, host_program, wait_until, with_process};

/// A child that resists every polite request, with one process of each kind that is hard to find or to end.
const HARD_TREE: &str = "<<stubborn sigterms>> <<spawn child child>> <<spawn bare bare>> <<spawn daemon daemon>> \
                         <<spawn forker forker>> <<mark pi>> <<say so far>> <<hang>>";
const HARD_TREE_MARKS: [&str; 5] = ["pi", "child", "bare", "daemon", "forker"];

/// Each way that this platform can hold a tree, as the environment that selects it.
const MODES: &[&[(&str, &str)]] = &[
    &[],
    #[cfg(target_os = "linux")]
    &[("PI_SUBAGENT_FORCE_TRACKING", "1")],
];

struct Case {
    scratch: Scratch,
    mode: &'static [(&'static str, &'static str)],
}

fn in_each_mode(test: impl Fn(&Case)) {
    for mode in MODES {
        println!("With the environment {mode:?}:");
        test(&Case { scratch: Scratch::new(), mode });
    }
}

impl Case {
    fn command(&self, arguments: &[&str]) -> Command {
        let mut command = self.scratch.command(arguments);
        command.envs(self.mode.iter().copied());
        command
    }

    fn run(&self, task: &str) -> Running {
        Running::start(&mut self.command(&["run", task]))
    }

    /// Starts the host as the extension does, and calls `subagent`.
    fn serve(&self, task: &str) -> Running {
        let mut command =
            self.command(&["serve", "--extension-version", env!("CARGO_PKG_VERSION"), "--session=parent"]);
        let env: BTreeMap<_, _> =
            command.get_envs().filter_map(|(name, value)| Some((name.to_str()?, value?.to_str()?))).collect();
        let parent = json!({
            "sessionId": "parent", "mode": "print", "cwd": command.get_current_dir(), "env": env, "trust": "unasked",
            "activeTools": ["bash"], "indirectTools": [], "catalog": [], "apiKeys": {}, "keyCommands": [],
        });
        let caller = json!({ "parent": parent, "seen": { "messages": [], "results": [] }, "isSaved": false });
        let request = json!({ "method": "tool", "tool": "subagent", "args": { "task": task }, "caller": caller });
        let host = Running::start(command.stdin(Stdio::piped()));
        writeln!(host.0.stdin.as_ref().unwrap(), "{}", json!({ "id": 1, "request": request })).unwrap();
        host
    }

    fn grow_hard_tree(&self) -> Running {
        let (mut host, pi) = (self.run(HARD_TREE), self.marked("pi"));
        wait_until("the tree has grown", || !pi.pids().is_empty() || host.0.try_wait().unwrap().is_some());
        assert!(!pi.pids().is_empty(), "the host exited first: {:#?}", host.finish());
        host
    }

    fn marked(&self, name: &str) -> Marked {
        self.scratch.marked(name)
    }

    fn pi(&self) -> u32 {
        self.marked("pi").started()
    }

    #[track_caller]
    fn expect_gone(&self, marks: &[&str]) {
        for mark in marks {
            wait_until(&format!("{mark} is gone"), || !self.marked(mark).lives());
        }
    }

    /// Answers with a daemon and a helper of Pi's own running.
    fn finish_with_a_daemon(&self) -> Finished {
        self.run("<<mark pi>> <<spawn child child>> <<spawn daemon daemon>> <<say served>>").finish().expect_code(0)
    }
}

fn kill(pid: u32) {
    assert!(with_process(pid, sysinfo::Process::kill));
}

#[test]
fn killing_the_host_ends_the_tree() {
    in_each_mode(|case| {
        case.grow_hard_tree().0.kill().unwrap();
        case.expect_gone(&HARD_TREE_MARKS);
    });
}

#[test]
fn a_host_whose_parent_dies_ends_the_tree_and_exits() {
    in_each_mode(|case| {
        let mut host = case.serve(HARD_TREE);
        case.pi();
        drop((host.0.stdin.take(), host.0.stdout.take(), host.0.stderr.take()));
        host.finish().expect_code(0);
        case.expect_gone(&HARD_TREE_MARKS);
    });
}

#[test]
fn a_call_that_the_parent_cancels_is_aborted_and_its_tree_ends() {
    in_each_mode(|case| {
        let mut host = case.serve(HARD_TREE);
        case.pi();
        let cancel = json!({ "id": 2, "request": { "method": "cancel", "id": 1 } });
        writeln!(host.0.stdin.as_ref().unwrap(), "{cancel}").unwrap();

        let output = BufReader::new(host.0.stdout.as_mut().unwrap());
        let mut messages = serde_json::Deserializer::from_reader(output).into_iter::<Value>().map(Result::unwrap);
        let reply = messages.find(|message| message["id"] == 1 && message["type"] != "progress").unwrap();
        assert!(reply.to_string().contains("[status=aborted "), "{reply}");
        case.expect_gone(&HARD_TREE_MARKS);
    });
}

#[test]
fn killing_the_child_ends_its_tree_and_fails_the_call() {
    in_each_mode(|case| {
        let host =
            case.run("<<spawn child child>> <<spawn daemon daemon>> <<spawn forker forker>> <<mark pi>> <<hang>>");
        kill(case.pi());
        let cause = if cfg!(unix) { "was killed by SIGKILL" } else { "exited with code" };
        let receipt = host.finish().expect_code(1);
        assert!(receipt.body().contains(cause), "{receipt:#?}");
        case.expect_gone(&["child", "daemon", "forker"]);
    });
}

#[test]
fn a_timeout_ends_a_child_that_ignores_abort_and_sigterm() {
    in_each_mode(|case| {
        let task = "<<stubborn>> <<mark pi>> <<say so far>> <<hang>>";
        let receipt = Running::start(&mut case.command(&["run", "--timeout-ms", "3000", task])).finish();
        assert_eq!(receipt.expect_code(124).body(), "so far");
        case.expect_gone(&["pi"]);
    });
}

#[test]
fn a_child_that_has_answered_but_will_not_exit_is_ended_and_done() {
    in_each_mode(|case| {
        assert_eq!(case.run("<<stubborn>> <<mark pi>> <<say all>>").finish().expect_code(0).body(), "all");
        case.expect_gone(&["pi"]);
    });
}

#[test]
fn other_processes_and_other_trees_live_on() {
    in_each_mode(|case| {
        let _stranger = Running::start(&mut case.scratch.command_of(&fake_pi(), &["play", "child", "stranger"]));
        let sibling = case.run("<<spawn daemon sibling-daemon>> <<mark sibling>> <<wait go>> <<say unharmed>>");
        case.marked("stranger").started();
        case.marked("sibling").started();

        case.grow_hard_tree().0.kill().unwrap();
        case.expect_gone(&HARD_TREE_MARKS);

        assert!(case.marked("stranger").lives() && case.marked("sibling-daemon").lives());
        case.scratch.write("go", "");
        assert!(sibling.finish().expect_code(0).body().starts_with("unharmed"));
    });
}

#[test]
fn a_daemon_outlives_a_normal_finish_and_is_named_but_a_helper_of_pi_does_not() {
    in_each_mode(|case| {
        let receipt = case.finish_with_a_daemon();
        let (pid, name) = (case.marked("daemon").started(), fake_pi().file_name().unwrap().display().to_string());
        assert!(receipt.body().starts_with("served\n"), "{receipt:#?}");
        assert_eq!(receipt.body().lines().last().unwrap(), format!("[Left running: {pid} {name}]"));
        case.expect_gone(&["pi", "child"]);
        assert!(case.marked("daemon").lives());
    });
}

#[test]
fn kill_leftovers_ends_the_daemon_instead() {
    in_each_mode(|case| {
        case.scratch.configure(json!({ "killLeftovers": true }));
        assert_eq!(case.finish_with_a_daemon().body(), "served");
        case.expect_gone(&["pi", "child", "daemon"]);
    });
}

#[test]
fn a_daemon_that_holds_the_pipes_and_keeps_printing_does_not_hold_the_call() {
    in_each_mode(|case| {
        let receipt = case.run("<<spawn noisy noisy>> <<say the whole answer>>").finish().expect_code(0);
        assert!(receipt.body().starts_with("the whole answer\n"), "{receipt:#?}");
        assert!(case.marked("noisy").lives());

        let receipt = case.run("<<spawn noisy after-a-crash>> <<exit 7>>").finish().expect_code(1);
        assert!(receipt.body().contains("exited with code 7"), "{receipt:#?}");
        case.expect_gone(&["after-a-crash"]);
    });
}

#[test]
fn what_a_nested_host_left_running_still_belongs_to_the_outer_tree() {
    in_each_mode(|case| {
        let inner = json!([host_program(), "run", "[[spawn daemon daemon]]"]);
        let mut host = case.run(&format!("<<run {inner}>> <<mark pi>> <<hang>>"));
        case.pi();
        assert!(case.marked("daemon").lives());
        host.0.kill().unwrap();
        case.expect_gone(&["pi", "daemon"]);
    });
}

#[cfg(unix)]
mod unix {
    use std::fs;
    use std::os::unix::process::CommandExt;

    use rustix::process::{self, Signal};

    use super::*;

    fn to_pid(pid: u32) -> process::Pid {
        process::Pid::from_raw(pid.cast_signed()).unwrap()
    }

    fn signal(pid: u32, signal: Signal) {
        process::kill_process(to_pid(pid), signal).unwrap();
    }

    fn parent_of(pid: u32) -> u32 {
        with_process(pid, |process| process.parent().unwrap().as_u32())
    }

    fn keeper(case: &Case) -> u32 {
        parent_of(case.pi())
    }

    #[test]
    fn a_signal_to_the_host_aborts_the_call_and_ends_the_tree() {
        for sent in [Signal::INT, Signal::TERM, Signal::HUP] {
            in_each_mode(|case| {
                let host = case.grow_hard_tree();
                signal(host.0.id(), sent);
                assert!(host.finish().expect_code(130).stdout.starts_with("[status=aborted "));
                case.expect_gone(&HARD_TREE_MARKS);
            });
        }
    }

    #[test]
    fn killing_the_whole_group_of_the_host_ends_the_tree_after_one_sigterm() {
        in_each_mode(|case| {
            let host = Running::start(case.command(&["run", HARD_TREE]).process_group(0));
            case.pi();
            process::kill_process_group(to_pid(host.0.id()), Signal::KILL).unwrap();
            case.expect_gone(&HARD_TREE_MARKS);
            assert_eq!(fs::read_to_string(case.scratch.path("sigterms")).unwrap(), "SIGTERM\n");
        });
    }

    #[test]
    fn killing_the_keeper_ends_the_tree_and_fails_the_call() {
        in_each_mode(|case| {
            let host = case.grow_hard_tree();
            kill(keeper(case));
            let receipt = host.finish().expect_code(1);
            assert!(receipt.body().contains("its keeper process was killed"), "{receipt:#?}");
            case.expect_gone(&HARD_TREE_MARKS);
        });
    }

    #[test]
    fn a_keeper_that_is_asked_to_end_needs_no_host_to_end_its_tree() {
        in_each_mode(|case| {
            let host = case.grow_hard_tree();
            signal(host.0.id(), Signal::STOP);
            signal(keeper(case), Signal::TERM);
            case.expect_gone(&HARD_TREE_MARKS);
        });
    }

    #[test]
    fn the_keeper_refuses_to_be_started_by_hand() {
        let refusal = Scratch::new().host(&["keep", "--", "true"]).expect_code(1);
        assert!(refusal.stderr.contains("only the host can start one"), "{refusal:#?}");
    }

    /// Otherwise the subreaper could be passing the tests of tracking.
    #[cfg(target_os = "linux")]
    #[test]
    fn a_keeper_adopts_orphans_unless_it_is_made_to_track() {
        in_each_mode(|case| {
            let _host = case.run("<<spawn daemon daemon>> <<mark pi>> <<hang>>");
            let keeper = keeper(case);
            assert_eq!(parent_of(case.marked("daemon").started()) == keeper, case.mode.is_empty());
        });
    }

    #[cfg(target_os = "linux")]
    #[test]
    fn a_process_that_keeps_changing_its_pid_does_not_outrun_the_subreaper() {
        let case = Case { scratch: Scratch::new(), mode: MODES[0] };
        let mut host = case.run("<<spawn hopper hopper>> <<mark pi>> <<hang>>");
        case.pi();
        assert!(case.marked("hopper").lives());
        host.0.kill().unwrap();
        case.expect_gone(&["hopper"]);
    }

    #[cfg(target_os = "linux")]
    #[test]
    fn children_start_after_the_program_on_disk_was_replaced() {
        let scratch = Scratch::new();
        // A copy could not be started while another test's fork still had it open for writing.
        let directory = tempfile::tempdir_in(env!("CARGO_TARGET_TMPDIR")).unwrap();
        let program = directory.path().join("host");
        fs::hard_link(host_program(), &program).unwrap();
        let mut host = Running::start(scratch.command_of(&program, &["run", "-"]).stdin(Stdio::piped()));
        fs::remove_file(&program).unwrap();
        fs::write(&program, "half a build").unwrap();
        host.0.stdin.take().unwrap().write_all(b"<<say started>>").unwrap();
        assert_eq!(host.finish().expect_code(0).body(), "started");
    }
}
