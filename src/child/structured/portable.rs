//! A schema in a form that every provider takes as a tool's parameters.
//!
//! Providers disagree about references, and refuse or drop a union at the root. So references are
//! replaced by what they name, and the root becomes a plain object. The result may accept more than
//! the schema does, but never less. Answers are still judged by the schema itself.

use serde_json::{Map, Value, json};

/// Definitions that use each other twice double in size at each level.
const MAX_INLINED_BYTES: usize = 64 * 1024;
/// A chain of references may be longer than any JSON is deep.
const MAX_OPEN_REFERENCES: usize = 16;

const DEFINITIONS: [&str; 2] = ["$defs", "definitions"];
const REFERENCES: [&str; 3] = ["$ref", "$dynamicRef", "$recursiveRef"];
const SCHEMAS_BY_NAME: [&str; 4] = ["properties", "patternProperties", "dependentSchemas", "dependencies"];
/// Their values are data, in which `$ref` means nothing.
const DATA: [&str; 5] = ["const", "enum", "default", "examples", "dependentRequired"];
/// Where a looser part makes a stricter whole.
const NEGATIONS: [&str; 2] = ["not", "if"];
/// All of a root that reaches every provider.
const PLAIN_ROOT: [&str; 5] = ["type", "properties", "required", "additionalProperties", "$schema"];
const ANNOTATIONS: [&str; 3] = ["title", "description", "$comment"];

type Fields = Map<String, Value>;

pub struct Portable {
    pub parameters: Value,
    /// Whether a rule of the schema is missing from the parameters.
    pub says_less: bool,
}

impl Portable {
    pub fn of(schema: &Value) -> Self {
        let mut inliner = Inliner { open: vec![schema], bytes_left: MAX_INLINED_BYTES, cuts: 0 };
        let inlined = inliner.schema(schema, schema);
        let is_plain = |name: &String| PLAIN_ROOT.contains(&name.as_str()) || ANNOTATIONS.contains(&name.as_str());
        if inlined.as_object().is_some_and(|root| root.keys().all(is_plain)) {
            return Self { parameters: inlined, says_less: inliner.cuts > 0 };
        }
        Self { parameters: plain_root(&inlined), says_less: true }
    }
}

struct Inliner<'a> {
    /// The schemas that are being inlined. A reference to one of them is recursion.
    open: Vec<&'a Value>,
    bytes_left: usize,
    /// How many references were left out.
    cuts: usize,
}

impl<'a> Inliner<'a> {
    /// `base` is the schema that pointers start from.
    fn schema(&mut self, schema: &'a Value, base: &'a Value) -> Value {
        let fields = match schema {
            Value::Object(fields) => fields,
            Value::Array(list) => return list.iter().map(|schema| self.schema(schema, base)).collect(),
            other => return other.clone(),
        };
        let base = if schema["$id"].as_str().is_some_and(|id| !id.starts_with('#')) { schema } else { base };
        let mut inlined = Fields::new();
        for (name, value) in fields {
            self.keyword(&mut inlined, name, value, base);
        }
        match REFERENCES.iter().find_map(|name| fields.get(*name)?.as_str()) {
            Some(reference) => both(self.reference(reference, base), inlined),
            None => inlined.into(),
        }
    }

    fn keyword(&mut self, inlined: &mut Fields, name: &str, value: &'a Value, base: &'a Value) {
        if DEFINITIONS.contains(&name) || REFERENCES.contains(&name) || ["$id", "$anchor"].contains(&name) {
            return;
        }
        let earlier_cuts = self.cuts;
        let value = match value {
            Value::Object(named) if SCHEMAS_BY_NAME.contains(&name) => {
                named.iter().map(|(name, schema)| (name.clone(), self.schema(schema, base))).collect()
            }
            data if DATA.contains(&name) => data.clone(),
            schema => self.schema(schema, base),
        };
        let is_looser = self.cuts > earlier_cuts;
        if is_looser && NEGATIONS.contains(&name) {
            return;
        }
        // A value may now match two branches.
        let name = if is_looser && name == "oneOf" { "anyOf" } else { name };
        inlined.insert(name.to_owned(), value);
    }

    fn reference(&mut self, reference: &str, base: &'a Value) -> Value {
        let target = reference.strip_prefix('#').and_then(|pointer| base.pointer(pointer));
        let Some(target) = target.filter(|target| self.has_room_for(target)) else {
            self.cuts += 1;
            let mut outline = json!({ "description": format!("As {reference} of the full schema") });
            if let Some(kind) = target.and_then(|target| target.get("type")) {
                outline["type"] = kind.clone();
            }
            return outline;
        };
        self.open.push(target);
        let inlined = self.schema(target, base);
        self.open.pop();
        inlined
    }

    fn has_room_for(&mut self, target: &Value) -> bool {
        let is_recursion = self.open.iter().any(|open| std::ptr::eq(*open, target));
        if is_recursion || self.open.len() > MAX_OPEN_REFERENCES || self.bytes_left == 0 {
            return false;
        }
        self.bytes_left = self.bytes_left.saturating_sub(target.to_string().len());
        true
    }
}

/// A referenced schema, together with the keywords that stood beside the reference.
fn both(target: Value, mut beside: Fields) -> Value {
    let agrees = |target: &Fields, (name, value): (&String, &Value)| {
        ANNOTATIONS.contains(&name.as_str()) || name == "$schema" || target.get(name) == Some(value)
    };
    match target {
        Value::Object(mut target) if beside.iter().all(|keyword| agrees(&target, keyword)) => {
            target.append(&mut beside);
            target.into()
        }
        target => json!({ "allOf": [target, beside] }),
    }
}

/// An object with the properties of every branch of `root`, of which it requires those that are always required.
fn plain_root(root: &Value) -> Value {
    let mut properties = Fields::new();
    for name in property_names(root) {
        properties.entry(name).or_insert_with(|| property(root, name).unwrap_or_else(|| json!({})));
    }
    let required: Vec<_> = properties.keys().filter(|name| is_required(root, name)).cloned().collect();
    let mut plain = json!({ "type": "object", "properties": properties, "required": required });
    if let Some(dialect) = root.get("$schema") {
        plain["$schema"] = dialect.clone();
    }
    plain
}

fn branches<'a>(schema: &'a Value, keywords: &'static [&str]) -> impl Iterator<Item = &'a Value> {
    keywords.iter().filter_map(|keyword| schema[keyword].as_array()).flatten()
}

fn property_names(schema: &Value) -> Vec<&str> {
    let own = schema["properties"].as_object().into_iter().flat_map(Fields::keys).map(String::as_str);
    own.chain(branches(schema, &["allOf", "anyOf", "oneOf"]).flat_map(property_names)).collect()
}

/// What holds for the property in every case, or else what the branches that have it allow.
fn property(schema: &Value, name: &str) -> Option<Value> {
    let always = schema["properties"].get(name).cloned();
    always.or_else(|| branches(schema, &["allOf"]).find_map(|branch| property(branch, name))).or_else(|| {
        let mut choices = Vec::new();
        for choice in branches(schema, &["anyOf", "oneOf"]).filter_map(|branch| property(branch, name)) {
            if !choices.contains(&choice) {
                choices.push(choice);
            }
        }
        if choices.len() > 1 { Some(json!({ "anyOf": choices })) } else { choices.pop() }
    })
}

fn is_required(schema: &Value, name: &str) -> bool {
    let in_every_branch = |keyword: &str| {
        schema[keyword].as_array().is_some_and(|list| list.iter().all(|branch| is_required(branch, name)))
    };
    schema["required"].as_array().is_some_and(|names| names.iter().any(|required| required == name))
        || branches(schema, &["allOf"]).any(|branch| is_required(branch, name))
        || in_every_branch("anyOf")
        || in_every_branch("oneOf")
}

#[cfg(test)]
mod tests {
    use super::*;

    fn object(properties: Value) -> Value {
        let required: Vec<_> = properties.as_object().unwrap().keys().cloned().collect();
        json!({ "type": "object", "properties": properties, "required": required })
    }

    fn with(mut schema: Value, name: &str, value: Value) -> Value {
        schema[name] = value;
        schema
    }

    #[test]
    fn a_plain_schema_is_sent_as_it_is() {
        let schema = object(json!({ "$ref": { "const": { "$ref": "#" } }, "definitions": { "type": "string" } }));
        let portable = Portable::of(&schema);
        assert_eq!((portable.parameters.to_string(), portable.says_less), (schema.to_string(), false));
    }

    #[test]
    fn references_are_replaced_by_what_they_name() {
        let uses = object(
            json!({ "a": { "$ref": "#/definitions/n", "description": "A" }, "b": { "$ref": "#/properties/a" } }),
        );
        let portable = Portable::of(&with(uses, "definitions", json!({ "n": { "type": "integer" } })));
        let number = json!({ "type": "integer", "description": "A" });
        assert_eq!((portable.parameters, portable.says_less), (object(json!({ "a": number, "b": number })), false));

        let inner =
            json!({ "$id": "urn:list", "items": { "$ref": "#/$defs/n" }, "$defs": { "n": { "type": "integer" } } });
        let portable = Portable::of(&object(json!({ "value": inner })));
        assert_eq!(portable.parameters["properties"]["value"], json!({ "items": { "type": "integer" } }));
    }

    #[test]
    fn a_root_union_becomes_one_object() {
        let bug = object(json!({ "kind": { "const": "bug" }, "line": { "type": "integer" } }));
        let clean = object(json!({ "kind": { "const": "clean" } }));
        let schema = json!({ "type": "object", "oneOf": [{ "$ref": "#/$defs/bug" }, clean], "$defs": { "bug": bug } });
        let kind = json!({ "anyOf": [{ "const": "bug" }, { "const": "clean" }] });
        let expected =
            with(object(json!({ "kind": kind, "line": { "type": "integer" } })), "required", json!(["kind"]));
        let portable = Portable::of(&schema);
        assert_eq!((portable.parameters, portable.says_less), (expected, true));
    }

    #[test]
    fn recursion_is_cut_and_rejects_no_valid_answer() {
        let leaf = object(json!({ "leaf": { "type": "integer" } }));
        let schema = object(json!({ "next": { "oneOf": [{ "$ref": "#" }, leaf], "not": { "$ref": "#/$defs/none" } } }));
        let schema = with(schema, "$defs", json!({ "none": { "type": "array", "items": { "$ref": "#" } } }));
        let portable = Portable::of(&schema);
        assert!(portable.says_less && !portable.parameters.to_string().contains("$ref"));
        for answer in [json!({ "next": { "leaf": 1 } }), json!({ "next": { "next": { "leaf": 1 } } })] {
            assert!(jsonschema::is_valid(&schema, &answer) && jsonschema::is_valid(&portable.parameters, &answer));
        }
    }

    #[test]
    fn definitions_that_double_at_each_level_stay_small() {
        let next = |level: usize| json!({ "$ref": format!("#/$defs/{}", level + 1) });
        let levels = (0..60).map(|level| (level.to_string(), object(json!({ "a": next(level), "b": next(level) }))));
        let portable = Portable::of(&with(object(json!({ "top": next(0) })), "$defs", levels.collect()));
        assert!(portable.says_less && portable.parameters.to_string().len() < 2 * MAX_INLINED_BYTES);
    }
}
