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

/// The model that runs, with a `!` when the receipt says that it is a substitute.
fn interpret(policy: &Policy, name: &str, author: Author, models: &str) -> String {
    let model = |name: &str| {
        let (provider, id) = name.split_once('/').unwrap();
        Model { provider: provider.into(), id: id.into(), ..Model::default() }
    };
    let parent = Parent { catalog: Catalog(models.split_whitespace().map(model).collect()), ..parent() };
    let aliases = [("fable".to_owned(), "p/mine".to_owned())].into();
    let meant = policy.interpret(name, author, &aliases, &parent);
    format!("{}{}", meant.model.as_deref().unwrap_or("default"), if meant.substitution.is_some() { "!" } else { "" })
}

const CLAUDES: &str = "q/claude-3-7-sonnet-20250219 q/claude-sonnet-4-20250514 q/claude-sonnet-4-5-20250929 \
    q/claude-sonnet-4-5 r/anthropic/claude-haiku-4.5 p/claude-haiku-4.5 p/claude-haiku-3 p/octopus p/claude-fable-5";

#[test]
fn an_alias_is_the_newest_allowed_model_of_its_family() {
    let restricted = allowlist(json!({ "allowed": ["q/claude-sonnet-4-20250514", "q/claude-3-7-sonnet-20250219"] }));
    for author in [Author::Call, Author::AgentFile] {
        let open = |name| interpret(&Policy::Open, name, author, CLAUDES);
        assert_eq!(open("sonnet"), "q/claude-sonnet-4-5");
        assert_eq!(open("Haiku[1m]"), "p/claude-haiku-4.5");
        assert_eq!(open("opus"), "default!");
        assert_eq!(open("fable"), "p/mine");
        assert_eq!(open("inherit"), "default");
        assert_eq!(interpret(restricted.as_ref().unwrap(), "sonnet", author, CLAUDES), "q/claude-sonnet-4-20250514");
    }
}

#[test]
fn a_file_that_names_a_model_the_user_lacks_gets_the_nearest() {
    for (name, expected) in [
        ("q/claude-sonnet-4-20250514", "q/claude-sonnet-4-20250514"),
        ("claude-sonnet-4-20250514", "q/claude-sonnet-4-20250514"),
        ("claude-haiku-4-5-20251001", "p/claude-haiku-4.5"),
        ("anthropic/claude-haiku-4-5", "p/claude-haiku-4.5!"),
        ("claude-sonnet-9", "q/claude-sonnet-4-5!"),
        ("openai/gpt-5:high", "default!"),
        ("p/unlisted", "p/unlisted"),
        ("octo", "p/octopus"),
    ] {
        assert_eq!(interpret(&Policy::Open, name, Author::AgentFile, CLAUDES), expected, "{name}");
        assert_eq!(interpret(&Policy::Open, name, Author::Call, CLAUDES), name);
    }
}

#[test]
fn a_name_stays_with_the_parents_provider_and_profile_or_says_that_it_left() {
    const MODELS: &str = "a/claude-sonnet-4-5 r/claude-sonnet-5 r/claude-haiku-4.5 b/anthropic.claude-sonnet-4-6 \
        b/us.anthropic.claude-sonnet-4-6 b/global.anthropic.claude-sonnet-4-6 \
        b/eu.anthropic.claude-sonnet-4-5-20250929-v1:0 b/us.anthropic.claude-sonnet-4-5-20250929-v1:0 \
        b/eu.anthropic.claude-opus-4-6-v1 b/us.anthropic.claude-opus-4-6-v1 r/claude-opus-4.6";
    let model = |name: &str| {
        let (provider, id) = name.split_once('/').unwrap();
        Model { provider: provider.into(), id: id.into(), ..Model::default() }
    };
    let catalog = Catalog(MODELS.split_whitespace().map(model).collect());
    for (own, name, expected, left) in [
        ("a/gpt-5.4", "sonnet", "a/claude-sonnet-4-5", None),
        ("a/gpt-5.4", "haiku", "r/claude-haiku-4.5", Some("provider")),
        ("a/gpt-5.4", "claude-sonnet-5", "r/claude-sonnet-5", Some("provider")),
        ("a/gpt-5.4", "r/claude-haiku-4-5", "r/claude-haiku-4.5", None),
        ("b/eu.amazon.nova-pro", "sonnet", "b/eu.anthropic.claude-sonnet-4-5-20250929-v1:0", None),
        ("b/us.meta.llama4", "claude-sonnet-4-6", "b/us.anthropic.claude-sonnet-4-6", None),
        ("b/eu.amazon.nova-pro", "claude-opus-4-6", "b/eu.anthropic.claude-opus-4-6-v1", None),
        ("b/eu.amazon.nova-pro", "opus-4-6", "b/eu.anthropic.claude-opus-4-6-v1", None),
        ("a/gpt-5.4", "haiku-4", "r/claude-haiku-4.5", Some("provider")),
        ("b/eu.amazon.nova-pro", "claude-sonnet-4-5", "b/eu.anthropic.claude-sonnet-4-5-20250929-v1:0", None),
        ("b/jp.amazon.nova-pro", "sonnet", "b/global.anthropic.claude-sonnet-4-6", Some("profile")),
        ("b/amazon.nova-pro", "sonnet", "b/global.anthropic.claude-sonnet-4-6", None),
    ] {
        let parent = Parent { model: Some(model(own)), catalog: catalog.clone(), ..parent() };
        let Meant { model, detour, .. } = Policy::Open.interpret(name, Author::AgentFile, &[].into(), &parent);
        let said = detour.as_deref().and_then(|clause| clause.rsplit(' ').next());
        assert_eq!((model.as_deref(), said), (Some(expected), left), "{own} {name}");
    }
}
