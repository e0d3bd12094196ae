//! What a call demands of its child's final `structured_output` call: a `schema`, `acceptance`, or both.
//!
//! A tool's arguments are an object. An object schema on its own is used as it is. Anything else
//! goes in an envelope with `value` (or `answer`, when there is no schema) and `acceptance`.

use std::collections::HashSet;
use std::fmt::Write;

use serde::{Deserialize, Serialize};
use serde_json::{Map, Value, json};

use super::folder::CallOutput;
use crate::error::{Result, refuse};
use crate::store::Answer;
use crate::text::some_of;

const MAX_CRITERIA: usize = 64;
const LISTED_CRITERIA: usize = 8;

#[derive(Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Acceptance {
    criteria: Vec<Criterion>,
}

#[derive(Serialize, Deserialize)]
#[serde(deny_unknown_fields, rename_all = "camelCase")]
struct Criterion {
    id: String,
    description: String,
    required_evidence: Option<Evidence>,
}

#[derive(Serialize, Deserialize)]
#[serde(untagged, expecting = "requiredEvidence must be a string or a list of strings")]
enum Evidence {
    One(String),
    Several(Vec<String>),
}

/// From best to worst: the worst criterion decides.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
enum Standing {
    Accepted,
    Missing,
    Rejected,
}

#[derive(Clone, Serialize, Deserialize)]
struct Assertion {
    id: String,
    status: Standing,
    evidence: Vec<String>,
}

#[derive(Serialize)]
pub struct Contract {
    schema: Option<Value>,
    acceptance: Option<Acceptance>,
}

impl Contract {
    pub fn new(schema: Option<Value>, acceptance: Option<Acceptance>) -> Result<Self> {
        if schema.as_ref().is_some_and(|schema| !schema.is_object()) {
            refuse!(Invalid, "The option `schema` must be a JSON Schema object.");
        }
        if let Some(Acceptance { criteria }) = &acceptance {
            let ids: HashSet<_> = criteria.iter().map(|criterion| &criterion.id).collect();
            if ids.len() != criteria.len() || !(1..=MAX_CRITERIA).contains(&ids.len()) {
                refuse!(Invalid, "The option `acceptance` needs 1 to {MAX_CRITERIA} criteria, each with its own id.");
            }
        }
        Ok(Self { schema, acceptance })
    }

    fn has_envelope(&self) -> bool {
        self.acceptance.is_some() || self.schema.as_ref().is_some_and(|schema| schema["type"] != "object")
    }

    /// The parameters of the child's final tool, if it gets one.
    pub fn tool_schema(&self) -> Option<Value> {
        if !self.has_envelope() {
            return self.schema.clone();
        }
        let mut envelope = json!({ "type": "object" });
        let mut properties = Map::new();
        if let Some(mut schema) = self.schema.clone() {
            if let Some(dialect) = schema.as_object_mut().and_then(|schema| schema.remove("$schema")) {
                envelope["$schema"] = dialect;
            }
            move_references(&mut schema, "#/properties/value");
            properties.insert("value".to_owned(), schema);
        } else {
            properties.insert("answer".to_owned(), json!({ "type": "string", "description": "Your whole answer" }));
        }
        properties.extend(self.acceptance.as_ref().map(|acceptance| ("acceptance".to_owned(), acceptance.schema())));
        envelope["required"] = properties.keys().cloned().collect();
        envelope["properties"] = properties.into();
        Some(envelope)
    }

    /// Follows the prompt.
    pub fn instructions(&self) -> String {
        self.acceptance.as_ref().map(Acceptance::instructions).unwrap_or_default()
    }

    /// Takes the tool's checked arguments apart. The second value is why the work is not accepted.
    pub fn read(&self, answer: Answer, arguments: Option<Value>) -> (CallOutput, Option<String>) {
        if !self.has_envelope() {
            return (CallOutput { answer, structured: arguments, acceptance: None }, None);
        }
        let mut field = {
            let mut arguments = arguments.unwrap_or_default();
            move |name: &str| arguments.get_mut(name).map(Value::take)
        };
        let stated = field("answer").filter(|_| self.schema.is_none());
        let answer = stated.as_ref().and_then(Value::as_str).map_or(answer, Answer::from);
        let claims: Vec<_> = field("acceptance").and_then(|list| serde_json::from_value(list).ok()).unwrap_or_default();
        let (acceptance, objection) = self.acceptance.as_ref().map(|acceptance| acceptance.judge(&claims)).unzip();
        let structured = field("value").filter(|_| self.schema.is_some());
        (CallOutput { answer, structured, acceptance }, objection.flatten())
    }
}

/// Keeps a schema's pointers into itself right when it is placed at `root` in another.
fn move_references(schema: &mut Value, root: &str) {
    match schema {
        // An `$id` is a base of its own, which moves with its schema.
        Value::Object(fields) if !fields.get("$id").is_some_and(Value::is_string) => {
            for (name, value) in fields {
                match value {
                    Value::String(target) if name == "$ref" && (target == "#" || target.starts_with("#/")) => {
                        target.replace_range(..1, root);
                    }
                    value => move_references(value, root),
                }
            }
        }
        Value::Array(items) => items.iter_mut().for_each(|item| move_references(item, root)),
        _ => {}
    }
}

impl Acceptance {
    fn schema(&self) -> Value {
        let ids: Vec<_> = self.criteria.iter().map(|criterion| &criterion.id).collect();
        let properties = json!({
            "id": { "type": "string", "enum": ids },
            "status": { "type": "string", "enum": ["accepted", "rejected"] },
            "evidence": { "type": "array", "items": { "type": "string" } },
        });
        let claim = json!({ "type": "object", "properties": properties, "required": ["id", "status", "evidence"] });
        json!({ "type": "array", "items": claim })
    }

    fn instructions(&self) -> String {
        let mut text = "\n\nIn `acceptance`, report on each of these criteria, with the evidence that you saw. \
            Mark one `rejected` if it is not met."
            .to_owned();
        for criterion in &self.criteria {
            let _ = write!(text, "\n- {}: {}", criterion.id, criterion.description);
            if !criterion.required().is_empty() {
                let _ = write!(text, " (one entry of evidence for each of: {})", criterion.required().join("; "));
            }
        }
        text
    }

    fn judge(&self, claims: &[Assertion]) -> (Value, Option<String>) {
        let criteria: Vec<_> = self.criteria.iter().map(|criterion| criterion.judge(claims)).collect();
        let status = criteria.iter().map(|claim| claim.status).max().unwrap_or(Standing::Missing);
        let worst = criteria.iter().filter(|claim| claim.status == status).map(|claim| &claim.id);
        let worst = some_of(worst, LISTED_CRITERIA);
        let objection = match status {
            Standing::Accepted => None,
            Standing::Missing => Some(format!("Acceptance is missing: the child gave no evidence for {worst}.")),
            Standing::Rejected => Some(format!("Acceptance is rejected: the child says that it did not meet {worst}.")),
        };
        (json!({ "status": status, "criteria": criteria, "claimedBy": "child" }), objection)
    }
}

impl Criterion {
    fn required(&self) -> &[String] {
        match &self.required_evidence {
            Some(Evidence::One(kind)) => std::slice::from_ref(kind),
            Some(Evidence::Several(kinds)) => kinds,
            None => &[],
        }
    }

    /// A claim of success counts only with its evidence.
    fn judge(&self, claims: &[Assertion]) -> Assertion {
        let claim = claims.iter().filter(|claim| claim.id == self.id).max_by_key(|claim| claim.status).cloned();
        let mut claim =
            claim.unwrap_or(Assertion { id: self.id.clone(), status: Standing::Missing, evidence: Vec::new() });
        claim.evidence.retain(|entry| !entry.trim().is_empty());
        if claim.evidence.len() < self.required().len().max(1) {
            claim.status = claim.status.max(Standing::Missing);
        }
        claim
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn criteria() -> Option<Acceptance> {
        let tests = json!({ "id": "tests", "description": "They pass", "requiredEvidence": ["command", "output"] });
        serde_json::from_value(json!({ "criteria": [tests, { "id": "docs", "description": "Updated" }] })).unwrap()
    }

    #[test]
    fn a_schema_that_is_not_an_object_keeps_its_references_in_the_envelope() {
        let item = json!({ "anyOf": [{ "type": "integer" }, { "$ref": "#" }] });
        let schema = json!({ "type": "array", "items": { "$ref": "#/$defs/item" }, "$defs": { "item": item } });
        let contract = Contract::new(Some(schema), None).unwrap();
        let tool = jsonschema::validator_for(&contract.tool_schema().unwrap()).unwrap();
        assert!(tool.is_valid(&json!({ "value": [1, [2]] })));
        assert!(!tool.is_valid(&json!({ "value": [1, ["two"]] })));
        assert_eq!(contract.read("".into(), Some(json!({ "value": [1] }))).0.structured, Some(json!([1])));
    }

    #[test]
    fn the_worst_criterion_decides_and_a_claim_needs_its_evidence() {
        let claim = |id, status, evidence: &[&str]| json!({ "id": id, "status": status, "evidence": evidence });
        let (tests, docs) = (claim("tests", "accepted", &["cargo test", "ok"]), claim("docs", "accepted", &["diff"]));
        for (claims, expected) in [
            (json!([tests, docs]), "accepted"),
            (json!([tests]), "missing"),
            (json!([claim("tests", "accepted", &["cargo test", " "]), docs]), "missing"),
            (json!([claim("docs", "rejected", &[])]), "rejected"),
            (json!([tests, docs, claim("docs", "rejected", &["on second thought"])]), "rejected"),
            (Value::Null, "missing"),
        ] {
            let arguments = json!({ "answer": "Done", "acceptance": claims });
            let (output, objection) = Contract::new(None, criteria()).unwrap().read("".into(), Some(arguments));
            assert_eq!(output.acceptance.unwrap()["status"], expected);
            assert_eq!(objection.is_none(), expected == "accepted");
        }
    }
}
