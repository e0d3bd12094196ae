use std::fs;
use std::path::Path;

use serde_json::{Value, json};
use tempfile::TempDir;

use super::*;
use crate::error::Result;
use crate::model::Thinking;
use crate::parent::{Parent, Trust};
use crate::settings::config::Config;
use crate::store::AgentDir;
use crate::worktree::Isolation;

/// An agent folder, and a repository whose `pkg` Pi was started in.
struct Home {
    root: TempDir,
    config: Config,
    trust: Trust,
}

impl Home {
    fn with(files: &[(&str, &str)]) -> Self {
        let home = Self { root: TempDir::new().unwrap(), config: Config::default(), trust: Trust::Unasked };
        for (path, text) in [("repo/.git", ""), ("repo/pkg/a", "")].iter().chain(files) {
            home.write(path, text);
        }
        home
    }

    fn write(&self, path: &str, text: &str) {
        let path = self.root.path().join(path);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        fs::write(path, text).unwrap();
    }

    fn decide(&self, decision: bool) {
        let repository = dunce::canonicalize(self.root.path().join("repo")).unwrap();
        self.write("agent/trust.json", &json!({ repository.to_str().unwrap(): decision }).to_string());
    }

    fn adjust(&mut self, agents: Value) {
        self.config.agents = serde_json::from_value(agents).unwrap();
    }

    fn load(&self) -> Agents {
        let parent = Parent { cwd: self.root.path().join("repo").join("pkg"), trust: self.trust, ..Parent::default() };
        Agents::load(&AgentDir::at(&self.root.path().join("agent")).unwrap(), &self.config, &parent)
    }

    fn agent(&self, name: &str) -> Agent {
        self.load().choose(name).unwrap().agent
    }

    fn refusal(&self, name: &str) -> String {
        self.load().choose(name).err().unwrap().to_string()
    }
}

fn parse(text: &str) -> Result<Agent> {
    let agent = Home::with(&[("agent/agents/a.md", text)]).load().choose("a")?.agent;
    Ok(Agent { path: "a.md".into(), ..agent })
}

fn with_keys(frontmatter: &str) -> Agent {
    parse(&format!("---\n{frontmatter}\n---\nBody")).unwrap()
}

#[test]
fn lists_read_the_same_in_every_spelling() {
    let plain = with_keys("tools: [read, ls]\nexcludeTools: [bash]\nthinking: 'off'");
    assert_eq!(plain.tools, Some(vec!["read".to_owned(), "ls".to_owned()]));
    for text in [
        "\n--- \n# why\ntools: read, ls,\ndisallowed_tools:\n  - bash\nthinking: off\n---\n\nBody\n",
        "<!-- made by a tool -->\n---\ntools: read ls\ndeny-tools:\n\t- bash\neffort: none\n---\nBody",
        "---\nallowed-tools: \"read\", \"ls\"\ndisallowedTools:\n- bash\ndefault_thinking: Off\n---\nBody",
    ] {
        assert_eq!(parse(text).unwrap(), plain, "{text}");
    }
}

#[test]
fn frontmatter_is_optional_and_other_keys_are_noted() {
    assert_eq!(parse("Just a prompt").unwrap().prompt, "Just a prompt");
    let agent = parse("---\ncolor: red\nmemory: user\n---\nA\n---\nB").unwrap();
    assert_eq!(agent.ignored_keys, ["color", "memory"]);
    assert_eq!(agent.differences(), ["these keys are ignored: memory"]);
}

#[test]
fn a_description_that_is_not_yaml_loses_no_other_key() {
    for description in [
        "Checks a diff. Example: before a merge",
        "Checks a diff.\\n\\n<example>\\nContext: a merge\\nuser: \"go\"\\n</example>",
        "Checks a diff. Examples:\n\n<example>\nContext: a merge\nuser: \"go\"\ntools: bash\n</example>\n<example>\nuser: \"on\"\n</example>",
        "Checks a diff.\nExamples:\n- User: \"go\"\nuser: one\nassistant: two\nuser: three",
        "\"Checks a diff\" and more, with an open <example>",
        "\n  Checks a diff: always",
        "[Checks a diff] `now`",
    ] {
        let agent =
            with_keys(&format!("model: m\ndescription: {description}\nmemory: user\ntools:\n  - read\nmax_turns: 3"));
        assert!(agent.description.contains("Checks a diff"), "{agent:?}");
        assert_eq!(agent.models, ["m"], "{description}");
        assert_eq!(agent.tools, Some(vec!["read".to_owned()]), "{description}");
        assert_eq!(agent.settings.max_turns, Some(3), "{description}");
        assert_eq!(agent.ignored_keys, ["memory"], "{description}");
    }
}

#[test]
fn a_broken_file_says_what_to_correct() {
    for (text, expected) in [
        ("---\nname: a\n", "no closing"),
        ("---\ntools: [read\n---\n", "not valid YAML"),
        ("---\ntools: read\ntools: bash\n---\n", "not valid YAML"),
        ("---\ndisallowedTools: 3\n---\n", "`disallowedTools` must be a list"),
        ("---\ndeny-tools: Bash(rm, Write\n---\n", "each ( has its )"),
        ("---\nisolation: worktre\n---\n", "worktree or none"),
        ("---\nreadonly: mostly\n---\n", "true or false"),
        ("---\nmax_turns: -1\n---\n", "`max_turns` must be a number"),
    ] {
        let message = parse(text).unwrap_err().to_string();
        assert!(message.contains(expected) && message.contains("a.md"), "{message}");
    }
}

#[test]
fn each_spelling_of_a_setting_sets_it() {
    type Holds = fn(&Agent) -> bool;
    let cases: [(&[&str], Holds); 11] = [
        (&["prompt_mode: replace", "systemPromptMode: replace", "system-prompt: replace"], |a| {
            a.settings.prompt.replaces
        }),
        (&["skills: a, b", "skills: [a, b]", "skills: a\nskill: b"], |a| a.settings.prompt.skills == ["a", "b"]),
        (&["skills: false", "skills: none", "inheritSkills: false", "isolated: true"], |a| {
            a.settings.prompt.hides_skill_list
        }),
        (&["inheritProjectContext: false", "no-context-files: true"], |a| a.settings.prompt.hides_context_files),
        (&["extensions: false", "extensions: []", "extensions:"], |a| {
            a.settings.extension_tools == ExtensionTools::None
        }),
        (&["readonly: true", "read_only: 'true'", "permissionMode: plan"], |a| a.settings.is_read_only),
        (&["inherit_context: true", "defaultContext: fork"], |a| a.forks_parent),
        (&["default_model: m", "model: m\ndefault_model: n"], |a| a.models == ["m"]),
        (&["model: [m, n]", "model: m, n", "model: m\nfallbackModels: n"], |a| a.models == ["m", "n"]),
        (&["effort: high", "default_thinking: high", "thinking: high\neffort: low"], |a| {
            a.thinking == Some(Thinking::High)
        }),
        (&["isolation: snapshot"], |a| a.isolation == Some(Isolation::Snapshot)),
    ];
    for (spellings, holds) in cases {
        assert!(!holds(&with_keys("")), "{spellings:?}");
        assert!(spellings.iter().all(|keys| holds(&with_keys(keys))), "{spellings:?}");
    }
}

#[test]
fn an_agent_that_is_off_or_another_programs_is_not_offered() {
    for (keys, reason) in [
        ("enabled: false", "disabled"),
        ("cli: claude", "run by claude"),
        ("runner:\n  type: external-cli\n  command: codex", "run by codex"),
    ] {
        let home = Home::with(&[("agent/agents/a.md", &format!("---\n{keys}\n---\nBody"))]);
        assert!(home.refusal("a").contains(reason), "{keys}");
        assert!(home.load().usable().all(|(name, _)| name != "a"));
    }
    assert_eq!(with_keys("runner: {type: pi}\ncli: pi"), with_keys(""));
}

#[test]
fn files_are_found_in_subfolders_and_up_to_the_projects_root() {
    let mut home = Home::with(&[
        ("agent/agents/team/deep.md", "Deep."),
        ("agent/agents/team/README.md", "No agent."),
        ("agent/agents/.old/hidden.md", "No agent."),
        ("claude/added.md", "Added."),
        ("repo/.agents/agents/shared.md", "Shared."),
        ("repo/.claude/agents/relative.md", "Relative."),
        ("repo/.pi/agents/near.md", "Root."),
        ("repo/pkg/.pi/agents/near.md", "Nearest."),
        (".pi/agents/outside.md", "Above the repository."),
    ]);
    home.config.agent_folders = vec![home.root.path().join("claude"), ".claude/agents".into()];
    let agents = home.load();
    assert!(["deep", "added", "shared", "relative"].iter().all(|name| agents.knows(name)));
    assert!(!["README", "hidden", "outside"].iter().any(|name| agents.knows(name)));
    assert_eq!(home.agent("near").prompt, "Nearest.");
    assert_eq!(agents.problems(), [""; 0]);
}

#[test]
fn a_project_above_gives_agents_only_if_pi_would_trust_it() {
    let mut home = Home::with(&[("repo/.pi/agents/ours.md", "Ours.")]);
    assert!(home.load().knows("ours"));
    home.write("repo/.pi/settings.json", "{}");
    assert!(!home.load().knows("ours"), "Pi would ask");
    home.decide(true);
    for (trust, is_found) in [(Trust::Unasked, true), (Trust::Unknown, true), (Trust::Declined, false)] {
        home.trust = trust;
        assert_eq!(home.load().knows("ours"), is_found, "{trust:?}");
    }
    home.decide(false);
    home.trust = Trust::Approved;
    assert!(!home.load().knows("ours"));
}

#[test]
fn a_name_used_twice_is_reported() {
    let home = Home::with(&[("agent/agents/x.md", "Top."), ("agent/agents/z/other.md", "---\nname: x\n---\nDeep.")]);
    assert_eq!(home.agent("x").prompt, "Top.");
    assert!(home.agent("x").differences()[0].contains("other.md"));
    assert!(home.load().problems()[0].contains("used twice"));
}

#[test]
fn a_broken_file_does_not_fall_back_on_the_agent_that_it_replaces() {
    let home =
        Home::with(&[("agent/agents/mine.md", "---\nname: implementer\ndisallowedTools: [bash\n---\nNo shell.")]);
    assert!(home.refusal("implementer").contains("mine.md"));
}

#[test]
fn a_file_with_no_body_or_the_config_adjusts_a_built_in_agent() {
    let built_in = Home::with(&[]).agent("explorer");
    let mut home = Home::with(&[("agent/agents/explorer.md", "---\nmodel: p/small\n---\n")]);
    home.adjust(json!({ "explorer": { "maxTurns": 5 }, "advisor": { "modle": "m" }, "nobody": {} }));
    let adjusted = home.agent("explorer");
    assert_eq!((adjusted.models.concat().as_str(), adjusted.settings.max_turns), ("p/small", Some(5)));
    assert_eq!((adjusted.tools, adjusted.prompt), (built_in.tools, built_in.prompt));
    assert!(home.refusal("advisor").contains("nearest key is `model`"));
    assert!(home.load().problems().iter().any(|problem| problem.contains("nobody")));
}

#[test]
fn other_programs_names_lead_to_ours_unless_a_file_has_them() {
    let agents =
        Home::with(&[("agent/agents/Plan.md", "Mine."), ("agent/agents/db.md", "---\naliases: sql\n---\nA")]).load();
    for (given, name) in [
        ("general-purpose", "implementer"),
        ("Explore", "explorer"),
        ("feature-dev:code-reviewer", "reviewer"),
        ("tools:db", "db"),
        ("sql", "db"),
        ("Plan", "Plan"),
    ] {
        assert_eq!(agents.resolve(given), Some(name));
    }
    assert_eq!(agents.resolve("tools:unknown"), None);
    assert!(agents.knows("general-purpose") && !agents.knows("Explore"), "A task may begin with that word");
}

#[test]
fn the_declaration_grows_by_at_most_600_bytes() {
    const BUILT_IN: &str = "advisor, explorer, implementer, reviewer";
    let home = Home::with(&[]);
    assert_eq!(home.load().declaration(), BUILT_IN);
    home.write("agent/agents/db.md", "---\ndescription: Writes migrations\n---\nA");
    assert_eq!(home.load().declaration(), format!("{BUILT_IN}, db (Writes migrations)"));
    for number in 0..200 {
        home.write(&format!("agent/agents/{number}.md"), &format!("---\nname: '\"助手\" {number}'\n---\nA"));
    }
    let declaration = home.load().declaration();
    assert!(declaration.ends_with("more in subagent_models"));
    assert!((560..=600).contains(&(json!(declaration).to_string().len() - json!(BUILT_IN).to_string().len())));
}

#[test]
fn a_replay_key_changes_only_with_the_meaning() {
    let same = with_keys(
        "model: sonnet\nthinking: low\ntools: read, WebFetch\ndisallowedTools: Bash\nisolation: worktree\nmax_turns: 3\ncolor: red",
    );
    assert_eq!(same.identity().to_string(), r#"["Body","sonnet","low",["read","WebFetch"],["Bash"],true]"#);
    assert_eq!(Home::with(&[]).agent("reviewer").identity()[3], json!(["read", "grep", "find", "ls"]));
    for keys in ["tools: Read", "disallowedTools: Write(*)", "readonly: true", "skills: a", "inherit_context: true"] {
        assert!(with_keys(keys).identity().get(6).is_some(), "{keys}");
    }
}

#[test]
fn every_way_of_saving_a_file_gives_the_same_agent() {
    let text = fs::read_to_string(Path::new(env!("CARGO_MANIFEST_DIR")).join("fixtures/agents/auditor.md")).unwrap();
    let home = Home::with(&[("agent/agents/a.md", &text)]);
    let (clean, marked) = (home.agent("auditor"), format!("\u{feff}{}", text.replace('\n', "\r\n")));
    let utf16 = marked.encode_utf16().flat_map(u16::to_le_bytes).collect();
    for bytes in [text.replace('\n', "\r").into_bytes(), marked.into_bytes(), utf16] {
        fs::write(&clean.path, bytes).unwrap();
        assert_eq!(home.agent("auditor"), clean);
    }
}

#[test]
fn a_dozen_agents_share_the_room_for_descriptions() {
    let home = Home::with(&[("agent/agents/short.md", "---\ndescription: To be brief\n---\nA")]);
    for number in 0..12 {
        let text = format!("Use this agent when you need to audit area {number}. {}", "It \"knows\" more. ".repeat(20));
        home.write(&format!("agent/agents/auditor-{number}.md"), &format!("---\ndescription: {text}\n---\nA"));
    }
    let declaration = home.load().declaration();
    assert!((0..12).all(|number| declaration.contains(&format!("auditor-{number} (audit area {number}."))));
    assert!(declaration.ends_with("short (To be brief)"), "{declaration}");
}

#[test]
fn a_list_of_tools_may_hold_switches() {
    for (list, tools, denied, is_closed) in [
        ("[{'*': false}, read, grep]", Some("read grep"), "", true),
        ("[read, {'*': true}, {'*': false}]", Some("read"), "", true),
        ("[grep, {ls: true, bash: off}]", Some("grep ls"), "bash", false),
        ("[{bash: false}, -find]", None, "bash find", false),
        ("['*', {bash: false}]", None, "bash", false),
    ] {
        let agent = with_keys(&format!("tools: {list}"));
        assert_eq!(agent.tools.map(|tools| tools.join(" ")).as_deref(), tools, "{list}");
        assert_eq!((agent.denied_tools.join(" ").as_str(), agent.denies_unlisted_tools), (denied, is_closed), "{list}");
    }
    assert!(parse("---\ntools: [read, {bash: ask}]\n---\nBody").is_err());
}

#[test]
fn a_plugins_folder_is_filled_in_or_noted() {
    const TEXT: &str = "---\n---\n${CLAUDE_PLUGIN_ROOT}/a $CLAUDE_PLUGIN_ROOT/b";
    let mut home = Home::with(&[
        ("one/.claude-plugin/plugin.json", "{}"),
        ("one/agents/deep/one.md", TEXT),
        ("market/.claude-plugin/marketplace.json", "{}"),
        ("market/two/agents/two.md", TEXT),
        ("agent/agents/loose.md", TEXT),
        ("agent/agents/other.md", "---\n---\n${CLAUDE_PLUGIN_DATA}"),
    ]);
    let root = dunce::canonicalize(home.root.path()).unwrap();
    for (name, plugin) in [("one", root.join("one")), ("two", root.join("market").join("two"))] {
        home.config.agent_folders = vec![plugin.join("agents")];
        let (agent, plugin) = (home.agent(name), plugin.display());
        assert_eq!((agent.prompt, agent.caveats), (format!("{plugin}/a {plugin}/b"), Vec::new()));
    }
    assert!(home.agent("loose").caveats[0].contains("CLAUDE_PLUGIN_ROOT is not filled"));
    assert!(home.agent("other").caveats[0].contains("CLAUDE_PLUGIN_DATA"));
}
