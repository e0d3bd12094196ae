use serde_json::json;

use super::tests::{assert_fails, returned};

#[test]
fn rollup_gives_each_leaf_the_worst_status_on_its_way_up() {
    let script = "const leaves = await parallel(Array.from({ length: 15 }, (_, n) => () => agent(n ? 'a' : 'fail')));
        const { coverage, output } = await rollup([...leaves, null], 'Merge', { groupSize: 4 });
        return [coverage, output, usage().limits.callsUsed];";
    // By group: failed, included, partial, omitted; a failed report; a partial report; an omitted report.
    let coverage = json!({ "leaves": 16, "included": 1, "partial": 4, "omitted": 9, "failed": 2 });
    let prompt = "Merge\n\nThe inputs are reports on 16 results, of which 2 failed and 6 were omitted on the way. \
        Say so in your report.";
    assert_eq!(returned(script), json!([coverage, prompt, 20]));
    assert_eq!(returned("return (await rollup([], 'Merge')).ok"), false);
    assert_fails("await rollup(['r'], 'Merge', { groupSize: 1 })", "from 2 to 64");
}

#[test]
fn rollup_without_a_prompt_fails_at_once() {
    for prompt in ["undefined", "' '", "{ prompt: 'Merge' }", "(group) => 'Merge'"] {
        assert_fails(&format!("await rollup(Array(9).fill('r'), {prompt})"), "as a string in its second argument");
    }
}

#[test]
fn a_spoiled_report_is_tried_once_more_and_is_no_coverage() {
    for (says, included, partial, calls) in [("fine", 2, 0, 1), (" ", 0, 0, 2), ("[end 0a1b2c]", 0, 2, 2)] {
        let script = format!(
            "const {{ coverage }} = await rollup(['r', 'r'], 'Merge', {{ groupSize: 2, model: 'says:{says}' }});
            return [coverage.included, coverage.partial, usage().limits.callsUsed];"
        );
        assert_eq!(returned(&script), json!([included, partial, calls]), "{says}");
    }
}

#[test]
fn findings_are_lines_bullets_or_elements_and_agents_only_number_them() {
    let script = r#"const one = await agent("- a leak\n  in open()\n- b\n\n---", { label: "one" });
        const two = await agent('{"bugs": ["b", {"at": "c", "severity": "HIGH"}]}', { schema: {}, label: "two" });
        const inputs = [{ ...one, label: "one" }, { ok: true, label: "two", structured: two.structured }, null];
        return mergeFindings(inputs, { model: "says:**Same**: 1, 2, 99\nlow: 1\ncritical: 2\nAlso d is broken." });"#;
    let object = json!({ "at": "c", "severity": "HIGH" });
    let findings = json!([
        { "text": "a leak\n  in open()", "sources": ["one", "two"], "severity": "critical", "duplicates": ["b"] },
        { "text": object.to_string(), "sources": ["two"], "severity": "high", "duplicates": [], "value": object },
    ]);
    let coverage = json!({ "leaves": 3, "included": 2, "partial": 0, "omitted": 0, "failed": 1 });
    assert_eq!(returned(script), json!({ "findings": findings, "coverage": coverage }));
}

#[test]
fn sets_on_one_line_stay_apart_and_one_with_more_wordings_than_results_is_not_believed() {
    for (says, sizes) in [
        ("same: 1 3 5", json!([3, 1, 1, 1])),
        ("same: 1, 3; 2, 4", json!([2, 2, 1, 1])),
        ("same: (1, 3), (2, 4)", json!([2, 2, 1, 1])),
        ("same: 1 3 high: 2 4", json!([2, 1, 1, 1, 1])),
        ("same: 1 2 3 4 5", json!([1, 1, 1, 1, 1, 1])),
    ] {
        let script = format!(
            "const {{ findings }} = await mergeFindings([['a', 'b'], ['c', 'd'], ['e', 'f']], {{ model: 'says:{says}' }});
            return findings.map(({{ duplicates }}) => 1 + duplicates.length).sort().reverse();"
        );
        assert_eq!(returned(&script), sizes, "{says}");
    }
}

#[test]
fn no_answer_and_no_lack_of_calls_loses_a_finding() {
    for (says, count, is_noted) in
        [("same: 1 2 3 4 5 6", 30, true), ("same: 1 2", 500, true), ("1 2 3", 500, true), ("low: 1", 9000, true)]
    {
        let script = format!(
            "const texts = Array.from({{ length: {count} }}, (_, n) => `finding ${{n}} of the long list`);
            const {{ findings, notes }} = await mergeFindings([texts], {{ model: 'says:{says}' }});
            const kept = findings.flatMap(({{ text, duplicates }}) => [text, ...duplicates]);
            return [kept.sort().join() === texts.sort().join(), Boolean(notes), usage().limits.callsUsed <= 100];"
        );
        assert_eq!(returned(&script), json!([true, is_noted, true]), "{says}");
    }
}

#[test]
fn null_ends_a_pipeline_item_only_where_it_means_a_failed_call() {
    for (dialect, expected) in [("answers", json!([null])), ("results", json!(["went on"]))] {
        let script = format!(
            "export const meta = {{ dialect: '{dialect}' }}; return pipeline([1], () => null, () => 'went on');"
        );
        assert_eq!(returned(&script), expected);
    }
}
