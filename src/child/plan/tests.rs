use std::fs;
use std::time::Duration;

use tempfile::TempDir;

use super::offer::Offer;
use super::*;
use crate::child::Host;
use crate::child::Situation;
use crate::model::{Catalog, Model};
use crate::parent::{DEPTH_VARIABLE, Parent, ParentConversation, ParentProgram, TranscriptSource};
use crate::settings::config::Config;
use crate::settings::policy::Policy;
use crate::store::AgentDir;

pub struct Desk {
    root: TempDir,
    pub situation: Situation,
}

pub fn names(list: &str) -> Vec<String> {
    list.split_whitespace().map(str::to_owned).collect()
}

pub fn request() -> ChildRequest {
    ChildRequest { may_delegate: true, ..ChildRequest::default() }
}

pub fn with_tools(list: &str) -> ChildRequest {
    ChildRequest { tools: Some(names(list)), ..request() }
}

impl Desk {
    pub fn new() -> Self {
        let root = TempDir::new().unwrap();
        let model = |id: &str| Model { provider: "p".into(), id: id.into(), ..Model::default() };
        let parent = Parent {
            cwd: root.path().to_owned(),
            process: Some(ParentProgram::default()),
            active_tools: names("read bash edit write web_search mcp__db__get subagent workflow"),
            model: Some(model("big")),
            catalog: Catalog(vec![model("big"), model("small")]),
            ..Parent::default()
        };
        let program = std::env::current_exe().unwrap().to_string_lossy().into_owned();
        let config = Config { pi_command: Some(vec![program]), ..Config::default() };
        let host = Host::new(AgentDir::at(root.path()).unwrap(), None);
        fs::create_dir(root.path().join("agents")).unwrap();
        Self { root, situation: Situation { host, parent, config, policy: Policy::Open } }
    }

    fn add_agent(&self, name: &str, keys: &str) {
        fs::write(self.root.path().join("agents").join(format!("{name}.md")), format!("---\n{keys}\n---\nBody"))
            .unwrap();
    }

    pub async fn plan_agent(&self, keys: &str, request: ChildRequest) -> Result<Plan> {
        self.add_agent("a", keys);
        self.situation.planner().plan(ChildRequest { agent: Some("a".into()), ..request }).await
    }

    /// The path of a session that has run as the agent with these keys.
    pub async fn finished(&self, keys: &str) -> String {
        let plan = self.plan_agent(keys, request()).await.unwrap();
        plan.session.create_folder().unwrap();
        fs::write(plan.session.path(), "{\"type\":\"session\",\"version\":3}\n").unwrap();
        plan.session.save_metadata(&plan.metadata(None, None, None)).unwrap();
        plan.session.path().to_string_lossy().into_owned()
    }
}

/// The child's tools, or the refusal.
pub fn tools_of(plan: Result<Plan>) -> String {
    plan.map_or_else(|error| error.to_string(), |plan| plan.tools.active.join(" "))
}

#[tokio::test]
async fn a_list_replaces_the_inherited_tools_and_changes_amend_them() {
    let desk = Desk::new();
    assert_eq!(
        tools_of(desk.situation.planner().plan(request()).await),
        "read bash edit write web_search mcp__db__get"
    );
    for (given, expected) in [
        ("", ""),
        ("ls subagent ls", "ls subagent"),
        ("-bash +grep -write -ls -web_search -mcp__db__get", "read edit grep"),
    ] {
        assert_eq!(tools_of(desk.situation.planner().plan(with_tools(given)).await), expected);
    }
}

#[tokio::test]
async fn what_could_widen_the_set_by_mistake_is_refused() {
    let desk = Desk::new();
    for (given, expected) in [
        ("read +grep", "mixes"),
        ("read,bash", "not a tool name"),
        ("*", "not a tool name"),
        ("-bsh", "no tool \"bsh\""),
    ] {
        assert!(tools_of(desk.situation.planner().plan(with_tools(given)).await).contains(expected), "{given}");
    }
}

#[tokio::test]
async fn an_agent_gets_pis_tools_for_the_jobs_that_it_names_and_no_more() {
    let desk = Desk::new();
    for (keys, tools, note) in [
        ("tools: Read, Grep, Glob, LS, MultiEdit, Edit", "read grep find ls edit", ""),
        ("tools: [WebSearch, mcp__db, 'Bash(*)']", "web_search bash mcp__db__get", ""),
        ("tools: read_file, run_shell_command, mcp:db/get", "read bash mcp__db__get", ""),
        ("tools: {read: true, grep: true, bash: false}", "read grep", ""),
        ("tools: {write: false, Edit: false, 'mcp__*': false}", "read bash web_search", ""),
        ("tools: Read, Bash(git diff:*), Bash(git log:*)", "read", "Bash(git diff:*)"),
        ("tools: Bash(npm test), Bash", "bash", ""),
        ("disallowedTools: Write(*), MultiEdit, WebSearch, mcp__db", "read bash", ""),
        ("tools: Read, Bash\ndeny-tools: Bash(rm:*)", "read", "whole tool is denied"),
        ("readonly: true", "read grep find ls", ""),
        ("readonly: true\ntools: Read, Bash", "read", "withhold bash"),
        ("extensions: false", "read bash edit write", ""),
        ("extensions: false\ntools: read, web_search", "read", "withhold web_search"),
        ("extensions: [db]", "read bash edit write", "cannot be chosen"),
        (
            "permission: {edit: deny, bash: {'git *': allow, '*': ask}}",
            "read web_search mcp__db__get",
            "rules for bash",
        ),
        ("permission: {'*': deny, read: allow, glob: allow}", "read find", ""),
        ("tools: Read, Bash\nhooks: {PreToolUse: [{matcher: Bash}]}", "read", "hooks do not run"),
        ("permission: {'*': deny, read: allow, bash: {'git diff': allow}}", "read", "rules for bash"),
        ("tools: [-bash, '!Write']", "read edit web_search mcp__db__get", ""),
        ("tools: [edit/editFiles, notes/write, ext:web/web_search]", "edit notes/write web_search", ""),
        ("tools: all, -bash", "read edit write web_search mcp__db__get", ""),
        ("tools: [all, {bash: false}]", "read edit write web_search mcp__db__get", ""),
        ("tools: [read, 'db/*']", "read mcp__db__get", ""),
        ("tools: read, mcp__typo", "read", "matches mcp__typo__*"),
        ("tools: none", "", ""),
    ] {
        let plan = desk.plan_agent(keys, request()).await.unwrap();
        assert_eq!(plan.tools.active.join(" "), tools, "{keys}");
        let notes = plan.notes.concat();
        assert!(notes.contains(note) && notes.is_empty() == note.is_empty(), "{keys}: {notes}");
    }
}

#[tokio::test]
async fn a_list_that_leaves_no_tool_is_refused() {
    let desk = Desk::new();
    for keys in
        ["tools: WebFetch, TodoWrite", "tools: Bash(ls:*)", "tools: write\nreadonly: true", "tools: mcp__gone__*"]
    {
        assert!(tools_of(desk.plan_agent(keys, request()).await).contains("would have no tool"), "{keys}");
    }
    let plan = desk.plan_agent("tools: switched_off", request()).await.unwrap();
    assert_eq!(plan.tools.required, ["switched_off"], "Only the child can tell");
}

#[tokio::test]
async fn no_call_overrides_an_agents_restrictions() {
    let desk = Desk::new();
    for (keys, given, expected) in [
        ("tools: read, grep\ndisallowedTools: Bash, mcp__*", "+bash +ls", "read grep ls"),
        ("disallowedTools: Bash, mcp__*", "bash powershell mcp__db__drop edit", "edit"),
        ("readonly: true", "write ls", "ls"),
    ] {
        let plan = desk.plan_agent(keys, with_tools(given)).await.unwrap();
        assert!(plan.notes[0].contains("withhold"));
        assert_eq!(plan.tools.active.join(" "), expected);
    }
}

#[tokio::test]
async fn a_childs_restrictions_pass_to_its_own_children() {
    let mut desk = Desk::new();
    let child = desk.finished("disallowedTools: Bash\nextensions: false\ninheritProjectContext: false").await;
    let transcript = TranscriptSource::File(child.into());
    desk.situation.parent.conversation =
        Some(ParentConversation { transcript, is_saved: true, leaf: None, tokens: None, system_prompt: None });
    desk.situation.parent.env.insert(DEPTH_VARIABLE.into(), "1".into());
    let plan = desk.situation.planner().plan(with_tools("bash web_search read")).await.unwrap();
    assert_eq!(plan.tools.active, ["read"]);
    assert!(plan.prompt.hides_context_files);
    assert_eq!(plan.notes, ["[Note: your own restrictions withhold bash, web_search.]"]);
}

#[tokio::test]
async fn a_limit_is_the_calls_or_the_agents_or_the_configs() {
    let mut desk = Desk::new();
    desk.situation.config.default_max_turns = Some(30);
    desk.situation.config.default_max_cost = Some(3.0);
    let plan = desk.plan_agent("max_turns: 5\ntimeoutMs: 2000", ChildRequest { max_turns: Some(2), ..request() }).await;
    let timeout = Some(Duration::from_secs(2));
    assert_eq!(
        plan.unwrap().limits,
        ChildLimits {
            timeout,
            max_turns: Some(2),
            max_cost: Some(3.0),
            stop_loops: true,
            stall: Config::default().stall
        }
    );
    assert!(
        tools_of(desk.situation.planner().plan(ChildRequest { max_cost: Some(0.0), ..request() }).await)
            .contains("`maxCost`")
    );
}

#[tokio::test]
async fn a_resume_keeps_the_agent_without_its_file_and_may_repeat_its_name() {
    let desk = Desk::new();
    let resume = Some(desk.finished("tools: ls\nskills: tidy\nprompt_mode: replace\nmaxTurns: 4").await);
    fs::remove_dir_all(desk.root.path().join("agents")).unwrap();
    let again = |agent: &str| ChildRequest { resume: resume.clone(), agent: Some(agent.into()), ..with_tools("") };

    assert!(tools_of(desk.situation.planner().plan(again("explorer")).await).contains("`agent` cannot be changed"));
    let forked = ChildRequest { fork: Some("parent".into()), ..again("a") };
    assert!(tools_of(desk.situation.planner().plan(forked).await).contains("only one of them"));
    let plan = desk.situation.planner().plan(again("a")).await.unwrap();
    assert_eq!((plan.tools.active, plan.prompt.skills), (names("ls"), names("tidy")));
    assert_eq!((plan.prompt.replaces, plan.limits.max_turns), (true, Some(4)));
}

#[tokio::test]
async fn a_fork_of_a_child_may_change_all_but_its_agents_restrictions() {
    let desk = Desk::new();
    let fork = Some(desk.finished("model: p/small\ntools: read\ndisallowedTools: bash").await);
    let same = desk.situation.planner().plan(ChildRequest { fork: fork.clone(), ..request() }).await.unwrap();
    assert_eq!((same.choice.model.unwrap(), same.agent_prompt.unwrap()), ("p/small".into(), "Body".into()));
    let moved = desk
        .situation
        .planner()
        .plan(ChildRequest { fork, model: Some("p/big".into()), ..with_tools("+ls +bash") })
        .await
        .unwrap();
    assert!(moved.fork.is_some());
    assert_eq!((moved.choice.model.unwrap(), moved.tools.active), ("p/big".into(), names("read ls")));
}

#[tokio::test]
async fn a_gate_needs_a_parent_with_a_shell() {
    let mut desk = Desk::new();
    let gated = || ChildRequest { gate: Some("npm test".into()), ..with_tools("read") };
    let plan = desk.situation.planner().plan(gated()).await.unwrap();
    assert!(plan.launch.tools.contains(&"bash".to_owned()) && !plan.tools.has("bash"));
    desk.situation.parent.active_tools = names("read");
    assert!(tools_of(desk.situation.planner().plan(gated()).await).contains("no shell"));
}

#[tokio::test]
async fn every_name_is_listed_and_a_query_gives_descriptions() {
    let desk = Desk::new();
    for number in 0..400 {
        let subject = if number == 177 { "Postgres" } else { "others" };
        desk.add_agent(
            &format!("helper-with-a-long-name-{number}"),
            &format!("description: {}Tunes {subject}", "Works. ".repeat(30)),
        );
    }
    let (all, found) = (
        Offer::load(&desk.situation.planner(), None).await,
        Offer::load(&desk.situation.planner(), Some("postgres")).await,
    );
    let (all, found) = (all.render(8192), found.render(8192));
    assert_eq!(all.matches("helper-").count(), 400);
    assert!(all.contains("p/small") && !all.contains("Works"));
    assert!(found.contains("name-177: Works") && found.matches("helper-").count() == 1);
}
