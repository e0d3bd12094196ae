use serde_json::json;

use super::tests::{assert_fails, play, play_by, returned, said};
use crate::workflow::folder::DialectRule;

const ANSWERS: &str = "export const meta = { dialect: 'answers' };\n";
const ONE_FAULT: &str = r#"await agent('{"faults":[1]}', { schema: { properties: { faults: {}, risk: {} } } })"#;

/// Why the host was told to end the run. The `try` shows that a script cannot keep it from hearing.
fn misuse(opening: &str, code: &str, rule: DialectRule) -> String {
    let messages = play_by(&format!("{opening}try {{\n{code}\n}} catch {{}}"), rule).unwrap();
    said(&messages, "wrongDialect").first().map(|reason| reason.as_str().unwrap().to_owned()).unwrap_or_default()
}

#[test]
fn answers_are_the_text_the_value_or_null() {
    let calls =
        format!("[await agent('text'), {ONE_FAULT}, await agent('false', {{ schema: {{}} }}), await agent('fail')]");
    assert_eq!(returned(&format!("{ANSWERS}return {calls}")), json!(["text", { "faults": [1] }, false, null]));
    let budget = "await agent('a'); return [budget.total, budget.remaining() === Infinity, budget.spent()]";
    assert_eq!(returned(budget), json!([null, true, 7]));
}

#[test]
fn a_result_that_is_taken_for_its_answer_ends_the_run_with_the_remedy() {
    for (code, expected) in [
        ("`${r}`", "into text"),
        ("'a' + r", "into text"),
        ("[r].join()", "into text"),
        ("JSON.parse(r)", "into text"),
        ("`${await rollup([r], 'Merge', { groupSize: 2 })}`", "into text"),
        ("await agent(r)", "as a prompt"),
        ("r.length", ".length"),
        ("r.split('a')", ".split"),
        ("r.filter(Boolean)", ".filter"),
        ("[...r]", "as a list"),
        ("r[0]", "as a list"),
        ("r?.faults ?? []", ".faults"),
        ("const { risk } = r", ".risk"),
        ("'faults' in r", ".faults"),
        ("(await agent('fail', { schema: { properties: { risk: {} } } })).risk", ".risk"),
    ] {
        let reason = misuse(&format!("const r = {ONE_FAULT};\n"), code, DialectRule::Inline);
        assert!(reason.contains(expected) && reason.contains("dialect: \"answers\""), "{code}: {reason}");
        assert!(reason.contains(if code.starts_with("const") { "at line" } else { "at line 3" }), "{code}: {reason}");
    }
}

#[test]
fn a_result_still_serves_as_plain_data() {
    let script = format!(
        "const r = {ONE_FAULT}; log(r); r.file = 'a';
        return [{{ ...r }}.structured, JSON.parse(JSON.stringify(r)).ok, r.notes, r.other, r.hasOwnProperty('file')];"
    );
    assert_eq!(returned(&script), json!([{ "faults": [1] }, true, null, null, true]));
    assert!(said(&play(&script).unwrap(), "wrongDialect").is_empty());
}

#[test]
fn an_answer_that_is_taken_for_a_result_ends_the_run_with_the_remedy() {
    let structured = format!("({ONE_FAULT}).structured");
    for code in ["(await agent('a')).ok", "const { output } = await agent('a')", &structured, "await rollup([], 'a')"] {
        assert!(misuse(ANSWERS, code, DialectRule::Inline).contains("dialect: \"results\""), "{code}");
    }
    let own = format!("await agent('a'); 'other'.output; const v = {ONE_FAULT}; v.ok ??= 1; return v");
    assert_eq!(misuse(ANSWERS, &own, DialectRule::Inline), "");
    assert_eq!(returned(&format!("{ANSWERS}{own}")), json!({ "faults": [1], "ok": 1 }));
    assert!(misuse("budget.total;", &format!("({ONE_FAULT}).ok"), DialectRule::Inline).contains("no such field"));
}

#[test]
fn what_has_a_meaning_in_both_dialects_fails_a_script_whose_dialect_is_a_guess() {
    let opening = r#"const r = await agent('{"ok":false}', { schema: {} });"#;
    for code in ["return r.ok", "return { ...r }.ok"] {
        for rule in [DialectRule::Saved, DialectRule::Inline] {
            assert!(misuse(opening, code, rule).contains("dialect: \"answers\""), "{code}");
        }
        assert_eq!(returned(&format!("export const meta = {{ dialect: 'results' }}; {opening}{code}")), true);
        assert_eq!(misuse(opening, &format!("r.structured; {code}"), DialectRule::Saved), "");
    }
    assert_eq!(misuse(opening, "return [r]", DialectRule::Saved), "");
}

#[test]
fn a_nested_script_has_its_own_dialect_arguments_and_phases_and_shares_the_calls() {
    let script = r#"phase("Outer");
        const inner = await workflow("export const meta = {}; phase('In'); return agent(args.word) //x/inner.js", { word: "hi" });
        return [inner, (await agent("a")).output, args.n, usage().agents];"#;
    assert_eq!(returned(script), json!(["hi", "a", 2, 2]));
    let messages = play(script).unwrap();
    let phases: Vec<_> = said(&messages, "agent").iter().map(|call| call["phase"].clone()).collect();
    assert_eq!(phases, ["inner: In", "Outer"]);
    assert!(said(&messages, "meta").is_empty());
}

#[test]
fn a_nested_script_that_cannot_run_throws_into_its_caller() {
    assert_eq!(returned("return workflow({ name: 'absent' }).catch((error) => error.message)"), "There is none.");
    assert_fails("await workflow('await workflow(`a`)')", "one level deep");
    assert_fails("await workflow('\\n\\nlet a = ;')", "at line 3, column 9: let a = ;");
    assert_fails("await workflow('\\nmissing()')", "missing is not defined, at line 2, column 1");
    assert_fails("for (;;) await workflow('1')", "at most 256 workflows");
}
