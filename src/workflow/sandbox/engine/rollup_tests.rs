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
