use std::fs;

use proptest::prelude::*;
use tempfile::TempDir;

use super::saved::{self, ScriptHome};
use super::*;
use crate::budget::seeded;
use crate::parent::{Parent, Trust};
use crate::store::AgentDir;
use crate::workflow::folder::Dialect::{Answers, Results};

const META: &str = "export const meta = { name: 'n' };\n";

fn dialect(text: &str, rule: DialectRule) -> Dialect {
    Script::new(text, None, rule).unwrap().dialect
}

#[test]
fn a_saved_script_with_meta_gives_answers_unless_its_code_uses_results() {
    for code in [
        "if (r.ok) f()",
        "r?.output",
        "`a ${`b ${r.structured}`} c`",
        "[...all.map((r) => r.ref)]",
        "agent('a', { inputs })",
        "const options = { label: 'a', 'inputs': [r] }",
        "rollup(all, 'a')",
        "/[/'`]/.test(a) && usage().cost",
        "a / b; r.ok; c / d",
    ] {
        assert_eq!(dialect(&format!("{META}{code}"), DialectRule::Saved), Results, "{code}");
    }
    for code in [
        "agent('Check the inputs, and r.ok, and usage()')",
        "// it's r.ok\n/* rollup( */ agent(`Write .output ${a} to x.ref \\` r.ok`)",
        "return /r.ok/.test(text) || { ok: true, ...output }",
        "agent(args.output + args?.ref, { schema: { properties: { inputs: { type: 'array' } } } })",
        "const inputs = [1]; r.okay; r.outputs",
        "agent('a', { agentType: 'Explore' }); states.filter((state) => state.ok)",
    ] {
        assert_eq!(dialect(&format!("{META}{code}"), DialectRule::Saved), Answers, "{code}");
    }
    assert_eq!(dialect("return agent('a')", DialectRule::Saved), Results);
}

#[test]
fn an_inline_script_gives_results_unless_it_uses_what_only_answers_have() {
    for code in [
        "return agent('a')",
        "if (!fix.ok) agent('a', { resume: 'fix' })",
        "(await agent('a', { agentType: 'Explore' })).structured",
        "const budget = { total: 5 }; return budget.total",
        "const spend = (budget) => budget.remaining",
        "agent('Set agentType: x and resume: y', { schema: { properties: { resume: {}, agentType: {} } } })",
        "const job = { agentType: 'a', resume: true }; return (await agent('a', { agent_type: job.agentType })).output",
    ] {
        assert_eq!(dialect(&format!("{META}{code}"), DialectRule::Inline), Results, "{code}");
    }
    for code in [
        "agent(`a ${f({ b })}`, { label: 'a', agentType })",
        "agent('a', { resume: 'fix' })",
        "while (budget.total && budget.remaining() > 9) f()",
        "typeof budget !== 'undefined' && budget && budget.spent()",
        "const options = { agentType: 'Explore' }; agent('a', options)",
    ] {
        assert_eq!(dialect(&format!("{META}{code}"), DialectRule::Inline), Answers, "{code}");
    }
}

#[test]
fn the_caller_decides_before_meta_and_meta_before_the_code() {
    let text = "```js\nexport const meta = { phases: [{ dialect: 1 }], \"dialect\": `answers` };\nr.ok\n```";
    assert_eq!(dialect(text, DialectRule::Inline), Answers);
    assert_eq!(Script::new(text, Some(Results), DialectRule::Given).unwrap().dialect, Results);
    for (value, expected) in [("'theirs'", "There is no dialect \"theirs\""), ("chosen", "Write it out")] {
        let error = Script::new(&format!("export const meta = {{ dialect: {value} }}"), None, DialectRule::Saved);
        assert!(error.unwrap_err().to_string().contains(expected));
    }
}

#[test]
fn saving_keeps_either_dialect_whatever_the_code_suggests() {
    for text in ["return 1", "r.ok", "export const meta = {}", "export const meta = { dialect: 'results', a: 1 }; r.ok"]
    {
        for wanted in [Results, Answers] {
            assert_eq!(dialect(&with_dialect(text, "n", wanted).unwrap(), DialectRule::Saved), wanted, "{text}");
        }
    }
    assert_eq!(with_dialect("const meta = 1", "n", Results).unwrap(), "const meta = 1");
    assert!(with_dialect("const meta = 1", "n", Answers).unwrap_err().to_string().contains("would lose its dialect"));
}

#[test]
fn any_text_can_be_examined() {
    let piece = "export const meta = \\{|dialect:|'answers'|[`'\"/*\\\\{}\\[\\]$.+,\n]|\\$\\{|漢|budget|agent\\(";
    proptest!(seeded(), |(pieces in prop::collection::vec(piece, 0..24))| {
        if let Ok(saved) = with_dialect(&pieces.concat(), "n", Answers)
            && let Ok(script) = Script::new(&saved, None, DialectRule::Saved)
        {
            prop_assert_eq!(script.dialect, Answers);
        }
    });
}

struct Home {
    root: TempDir,
    agent_dir: AgentDir,
    parent: Parent,
}

impl Home {
    fn with(files: &[(&str, &str)]) -> Self {
        let root = TempDir::new().unwrap();
        for (path, text) in files {
            let path = root.path().join(path);
            fs::create_dir_all(path.parent().unwrap()).unwrap();
            fs::write(path, text).unwrap();
        }
        let agent_dir = AgentDir::at(&root.path().join("agent")).unwrap();
        let env = [("CLAUDE_CONFIG_DIR".to_owned(), root.path().join("claude").display().to_string())].into();
        let parent = Parent { cwd: root.path().join("project"), env, trust: Trust::Approved, ..Parent::default() };
        Self { root, agent_dir, parent }
    }

    fn read(&self, name: &str) -> String {
        saved::read(&self.agent_dir, &self.parent, name).map_or_else(|error| error.to_string(), |found| found.text)
    }
}

#[test]
fn names_come_from_a_trusted_project_and_then_from_the_user() {
    let described =
        "\u{feff}export const meta = {\r\n name: 'pr-review', description: 'It\\'s \"two\" '\r\n + `parts` }";
    let mut home = Home::with(&[
        ("project/.pi/workflows/a.js", "pi"),
        ("project/.agents/workflows/a.js", "agents"),
        ("project/.agents/workflows/b.mjs", "agents"),
        ("project/.claude/workflows/b.js", "claude"),
        ("project/.claude/workflows/c.js", described),
        ("project/.claude/workflows/README.md", "no script"),
        ("project/.claude/workflows/._c.js", "left by macOS"),
        ("project/scripts/d.js", "by path"),
        ("agent/workflows/a.js", "user"),
        ("claude/workflows/review.js", "own"),
    ]);
    let listing = saved::listing(&saved::list(&home.agent_dir, &home.parent), 1000);
    assert_eq!(listing.lines().skip(1).take(3).collect::<Vec<_>>(), ["- a", "- b", "- c: It's \"two\" parts"]);
    assert!(saved::listing(&saved::list(&home.agent_dir, &home.parent), 80).ends_with("- b\n- and 4 more"));
    assert_eq!(["a", "a.js", "b", "scripts/d.js"].map(|name| home.read(name)), ["pi", "pi", "agents", "by path"]);
    assert_eq!(home.read("pr-review"), home.read("c"));
    assert!(home.read(".claude/workflows/README.md").contains("Saved workflows: a, b, c, review, audit, best-of."));
    assert!(home.read("review") == "own" && home.read("audit").starts_with("export const meta"));

    home.parent.trust = Trust::Declined;
    assert_eq!(home.read("a"), "user");
    assert!(home.read("c").contains("its project is not trusted. Start Pi with --approve"));
}

#[test]
fn saving_replaces_and_hides_no_other_script() {
    const RUN: &str = "wf_000000000001";
    let run = |file| format!("agent/pi-subagent-host/workflows/{RUN}/{file}");
    let home = Home::with(&[
        (&run("workflow.json"), include_str!("../../../fixtures/workflow-1/workflow.json")),
        (&run("script.js"), "export const meta = { name: 'n' };"),
        ("agent/workflows/taken.js", "mine"),
    ]);
    let save = |name| saved::save(&home.agent_dir, &home.parent, RUN, name, ScriptHome::Project);
    assert_eq!(save("audit").unwrap(), home.root.path().join("project/.pi/workflows/audit.js"));
    assert_eq!(home.read("audit"), "export const meta = { dialect: \"results\", name: 'n' };");
    assert_eq!(save("audit.js").unwrap(), save("audit").unwrap());
    assert!(save("taken").unwrap_err().to_string().contains("already has another script"));
    assert!(save("../up").unwrap_err().to_string().contains("A name starts with"));
}
