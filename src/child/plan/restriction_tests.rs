use serde_json::{Value, json};

use super::tests::{Desk, names, request, tools_of, with_tools};
use super::*;

fn rules(list: &[(&str, &str, &str)]) -> String {
    let rule = |(action, resource, effect)| json!({ "action": action, "resource": resource, "effect": effect });
    format!("permissions: {}", Value::from_iter(list.iter().copied().map(rule)))
}

fn hook(matcher: &str) -> String {
    format!("hooks: {}", json!({ "PreToolUse": [{ "matcher": matcher }] }))
}

fn under(limit: Value) -> Desk {
    let mut desk = Desk::new();
    desk.situation.parent.env.insert(tool_limits::VARIABLE.into(), json!({ "1": limit }).to_string());
    desk
}

#[tokio::test]
async fn every_form_of_restriction_holds_against_a_call_that_asks_for_all() {
    const ALL: &str = "read bash powershell edit write find web_search mcp__db__get mcp__my_db__put subagent workflow";
    let desk = Desk::new();
    let all_but =
        |kept: &str| names(ALL).into_iter().filter(|name| !names(kept).contains(name)).collect::<Vec<_>>().join(" ");
    for (keys, lost) in [
        ("tools: {edit: false}".to_owned(), "edit write".to_owned()),
        ("tools: {write: true, patch: false}".into(), "edit write".into()),
        ("tools: {db_*: false, my-db_put: false}".into(), "mcp__db__get mcp__my_db__put".into()),
        ("tools: {'*_g?t': false, task: false}".into(), "mcp__db__get subagent workflow".into()),
        ("tools: {'*': false, read: true}".into(), all_but("read")),
        ("permission: deny".into(), ALL.into()),
        ("permission: ask".into(), ALL.into()),
        ("permission: allow".into(), "".into()),
        ("permission: {write: deny, websearch: ask, glob: deny}".into(), "edit write find web_search".into()),
        ("permission: {bash: allow, '*': deny, edit: allow}".into(), all_but("edit write")),
        ("permission: {bash: {'rm *': deny, '*': allow}, '*': allow}".into(), "bash powershell".into()),
        ("permission: {'*': ask, db_*: allow}".into(), all_but("mcp__db__get")),
        ("permission: {task: {'*': deny, explore: allow}}".into(), "subagent workflow".into()),
        ("permissions: {deny: ['Edit(src/**)', 'Read(.env)']}".into(), "read edit write find".into()),
        (rules(&[("shell", "*", "deny"), ("subagent", "*", "ask")]), "bash powershell subagent workflow".into()),
        (rules(&[("shell", "*", "deny"), ("shell", "*", "allow")]), "".into()),
        (rules(&[("shell", "*", "allow"), ("sh*", "git push *", "deny")]), "bash powershell".into()),
        (rules(&[("*", "*", "deny"), ("read", "*", "allow"), ("execute", "*", "allow")]), all_but("read")),
        (rules(&[("*", "*", "deny"), ("edit", "docs/*", "allow"), ("glob", "*", "allow")]), all_but("find")),
        ("permissionMode: dontAsk".into(), all_but("read find")),
        ("disallowedTools: mcp__*__put, Agent(Explore)".into(), "mcp__my_db__put subagent workflow".into()),
        ("disallowedTools: db/get, mcp_my.db_*".into(), "mcp__db__get mcp__my_db__put".into()),
        ("disallowedTools: my-db/*, 'mcp:db/get'".into(), "mcp__db__get mcp__my_db__put".into()),
        (hook("mcp__.*__(put|drop).*"), "mcp__my_db__put".into()),
        (hook("^(Multi)?Edit$|^[Ww]rite$"), "edit write".into()),
        (hook("Web.*|Gl.b"), "find web_search".into()),
        (hook("Bash(git *)"), "bash powershell".into()),
        (hook(".*"), all_but("read find")),
        ("hooks: {PermissionRequest: [{matcher: Write}]}".into(), "write".into()),
    ] {
        assert_eq!(all_but(&tools_of(desk.plan_agent(&keys, with_tools(ALL)).await)), lost, "{keys}");
    }
}

#[tokio::test]
async fn a_ban_on_a_server_takes_away_the_tools_that_reach_every_server() {
    let desk = Desk::new();
    for (keys, left) in [
        ("tools: {db_*: false}", "read"),
        ("disallowedTools: mcp__db", "read"),
        ("disallowedTools: db/*", "read"),
        ("disallowedTools: mcp__db__get", "read read_mcp_resource"),
        ("disallowedTools: bash", "read mcp read_mcp_resource"),
    ] {
        assert_eq!(tools_of(desk.plan_agent(keys, with_tools("read mcp read_mcp_resource")).await), left, "{keys}");
    }
}

#[tokio::test]
async fn a_restriction_that_is_not_understood_refuses_the_agent() {
    let desk = Desk::new();
    let unknown = [
        "blockedTools: bash",
        "disalowedTools: bash",
        "permisions: {edit: deny}",
        "allowed_paths: [src]",
        "sandbox: true",
        "bash: false",
        "security: {network: none}",
        "description: Use it: often\nForbiddenCommands: rm",
        "permissionMode: strict",
        "permission: {external_directory: deny}",
        "permissions: [{tool: bash, effect: deny}]",
        "hooks: {PreToolUse: guard.sh}",
    ];
    for keys in unknown.map(str::to_owned).into_iter().chain([hook("^(?!Read)")]) {
        assert!(tools_of(desk.plan_agent(&keys, request()).await).contains("a.md is broken"), "{keys}");
    }
    for keys in
        ["temperature: 0.2", "disable-model-invocation: false", "mcpServers: [db]", "toolBudget: 9", "hidden: true"]
    {
        assert!(desk.plan_agent(keys, request()).await.is_ok(), "{keys}");
    }
}

#[tokio::test]
async fn a_note_names_only_the_tools_that_a_hook_took_away() {
    let desk = Desk::new();
    for (matcher, end) in [("mcp__.*__get|Notebook.*", "are denied: mcp__db__get.]"), ("NotebookEdit", "do not run.]")]
    {
        let note = desk.plan_agent(&hook(matcher), request()).await.unwrap().notes.concat();
        assert!(note.ends_with(end), "{note}");
    }
}

#[tokio::test]
async fn a_list_past_its_bound_is_refused() {
    let desk = Desk::new();
    let many = |count: usize, entry: fn(usize) -> String| (0..count).map(entry).collect::<Vec<_>>().join(", ");
    assert!(desk.plan_agent(&format!("tools: {}", many(256, |n| format!("t{n}"))), request()).await.is_ok());
    for (keys, limit) in [
        (format!("tools: {}", many(257, |n| format!("t{n}"))), "256"),
        (format!("tools: {{{}}}", many(257, |n| format!("t{n}: false"))), "256"),
        (format!("permission: {{bash: {{{}}}}}", many(1025, |n| format!("c{n}: deny"))), "1024"),
        (format!("disallowedTools: {}", "a".repeat(1025)), "1024 bytes"),
        (hook(&"(aa|bb)".repeat(40)), "1024"),
        ("a: b\n".repeat(5000), "4096 lines"),
    ] {
        assert!(tools_of(desk.plan_agent(&keys, request()).await).contains(limit), "{limit}");
    }
}

#[tokio::test]
async fn a_fork_as_another_agent_keeps_the_first_ones_restrictions() {
    let desk = Desk::new();
    for keys in ["disallowedTools: bash", "permission: {'*': deny, read: allow}"] {
        let fork = Some(desk.finished(keys).await);
        let asked = ChildRequest { fork, agent: Some("implementer".into()), ..with_tools("read bash") };
        assert_eq!(tools_of(desk.situation.planner().plan(asked).await), "read");
    }
}

#[tokio::test]
async fn what_the_users_pi_denies_no_call_agent_resume_or_fork_gives_back() {
    let desk = under(json!({ "only": null, "never": ["ba*"] }));
    let earlier = Desk::new();
    let session = Some(earlier.finished("tools: bash, grep").await);
    for plan in [
        desk.situation.planner().plan(with_tools("bash grep")).await,
        desk.plan_agent("tools: Bash, Grep", request()).await,
        desk.situation.planner().plan(ChildRequest { resume: session.clone(), ..request() }).await,
        desk.situation.planner().plan(ChildRequest { fork: session.clone(), ..request() }).await,
    ] {
        let plan = plan.unwrap();
        assert_eq!(plan.launch.tools, ["grep", "structured_output"]);
        assert!(plan.notes[0].contains("does not allow bash."));
    }
}

#[tokio::test]
async fn a_pattern_is_narrowed_to_what_the_users_pi_allows() {
    let desk = under(json!({ "only": ["read", "mcp__db__*", "mcp__web__get"], "never": ["mcp__db__drop"] }));
    let tools = desk.plan_agent("tools: read, mcp__*, b*", request()).await.unwrap().tools;
    assert_eq!((tools.indirect, tools.denied), (names("mcp__db__* mcp__web__get"), names("mcp__db__drop")));
    assert_eq!(tools.active, ["read", "mcp__db__get"]);
}
