use serde_json::{Value, json};

use super::*;

fn parent() -> Parent {
    let model = |id: &str, reasoning| Model { provider: "p".into(), id: id.into(), reasoning, ..Model::default() };
    let catalog = Catalog(vec![model("a", true), model("b", true), model("plain", false)]);
    Parent { model: Some(model("a", true)), thinking: Some(Thinking::Low), catalog, ..Parent::default() }
}

/// `model:level`, or the refusal.
fn choose(policy: Result<Policy>, model: Option<&str>, thinking: Option<Thinking>) -> String {
    match policy.and_then(|policy| policy.choose(model, thinking, &parent())) {
        Ok(choice) => format!("{}:{}", choice.model.unwrap(), choice.thinking.map_or("-".into(), |l| l.to_string())),
        Err(error) => error.to_string(),
    }
}

fn allowlist(json: Value) -> Result<Policy> {
    parse::allowlist(&json, "the file".into())
}

#[test]
fn with_no_policy_the_parents_level_goes_with_its_model_alone() {
    assert_eq!(choose(Ok(Policy::Open), None, None), "p/a:low");
    assert_eq!(choose(Ok(Policy::Open), Some("p/b"), None), "p/b:-");
    assert!(choose(Ok(Policy::Open), Some("--approve"), None).contains("not a model name"));
}

#[test]
fn both_formats_give_the_same_choices() {
    let old = json!({ "default": "p/b", "defaultThinking": "high", "allowed": [
        "p/plain", "p/gone", { "id": "p/a", "levels": { "low": {}, "medium": {} } },
        { "id": "p/b", "levels": { "low": { "score": 1 } } }] });
    let new = json!({ "defaultModel": "p/b", "defaultThinking": "high", "models": {
        "p/plain": {}, "p/gone": {}, "p/a": { "thinking": ["low", "medium"] },
        "p/b": { "thinking": ["low"] }, "p/withdrawn": null } });
    for (model, thinking, expected) in [
        (None, None, "p/b:low"),
        (Some("p/plain"), None, "p/plain:-"),
        (Some("p/a"), Some(Thinking::Medium), "p/a:medium"),
        (Some("p/a"), None, "one of: low, medium"),
        (Some("p/a"), Some(Thinking::High), "does not allow thinking high"),
        (Some("p/plain"), Some(Thinking::High), "does not support thinking high"),
        (Some("p/gone"), None, "Pi does not know p/gone"),
        (Some("p/withdrawn"), None, "does not allow"),
        (Some("a"), None, "does not allow"),
    ] {
        for policy in [allowlist(old.clone()), parse::settings(&new, "the file".into())] {
            let actual = choose(policy, model, thinking);
            assert!(actual.contains(expected), "{model:?} {thinking:?}: {actual}");
        }
    }
}

#[test]
fn a_malformed_policy_refuses_every_call() {
    for json in [
        json!(null),
        json!({ "allowed": [] }),
        json!({ "allowed": "p/a" }),
        json!({ "enabled": "false", "allowed": ["p/a"] }),
        json!({ "default": "p/b", "allowed": ["p/a"] }),
        json!({ "defaultThinking": "lots", "allowed": ["p/a"] }),
    ] {
        assert!(choose(allowlist(json.clone()), Some("p/a"), None).contains("not usable"), "{json}");
    }
}

#[test]
fn a_bad_entry_blocks_itself_alone() {
    let json = json!({ "allowed": ["p/a", 7, { "id": "p/b", "levels": { "lots": {} } }] });
    assert_eq!(choose(allowlist(json.clone()), None, None), "p/a:low");
    assert!(choose(allowlist(json.clone()), Some("p/b"), None).contains("\"lots\""));
    assert_eq!(allowlist(json).unwrap().problems(&parent().catalog).len(), 2);
}
