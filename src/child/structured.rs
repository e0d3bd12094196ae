//! An answer that must match a JSON Schema, and how many tries a child gets at it.

mod portable;

use serde_json::Value;

use self::portable::Portable;
use crate::error::{Result, refusal};
use crate::events::STRUCTURED_TOOL;
use crate::text::{one_line, some_of};

const MAX_ATTEMPTS: u32 = 3;
const FAULTS_SHOWN: usize = 3;
const FAULT_BYTES: usize = 200;

#[derive(Debug)]
pub struct Structured {
    /// The tool's parameters, in a form that every provider takes.
    pub(super) parameters: Value,
    /// The schema as it was given, when the parameters say less.
    fuller_schema: Option<Value>,
    validator: jsonschema::Validator,
    pub(super) value: Option<Value>,
    bad_attempts: u32,
    /// A fault that Pi let through, so that the child has not heard of it.
    untold_fault: Option<String>,
    /// What Pi told the child when it rejected the last call.
    rejection: Option<String>,
    was_reminded: bool,
}

impl Structured {
    /// The schema is the parameters of a tool, so it must describe an object.
    pub fn new(schema: Value) -> Result<Self> {
        let validator = jsonschema::validator_for(&schema).map_err(|fault| {
            refusal!(Invalid, "`schema` is not a valid JSON Schema: {}.", one_line(&fault.to_string(), FAULT_BYTES))
        })?;
        let Portable { parameters, says_less } = Portable::of(&schema);
        Ok(Self {
            parameters,
            fuller_schema: says_less.then_some(schema),
            validator,
            value: None,
            bad_attempts: 0,
            untold_fault: None,
            rejection: None,
            was_reminded: false,
        })
    }

    /// For the child's prompt.
    pub(super) fn instructions(&self) -> String {
        let rest = self.fuller_schema.as_ref().map(|schema| format!(" Its arguments must match this schema: {schema}"));
        format!("Submit your answer by calling {STRUCTURED_TOOL}.{}", rest.unwrap_or_default())
    }

    pub(super) fn is_awaited(&self) -> bool {
        self.value.is_none()
    }

    /// Pi's reason comes just before the submission that it rejected.
    pub(super) fn note_rejection(&mut self, reason: &str) {
        self.rejection = Some(one_line(reason, FAULTS_SHOWN * FAULT_BYTES));
    }

    /// `None` is a call that Pi itself rejected. The error is the cause for giving up.
    pub(super) fn submit(&mut self, json: Option<&str>) -> Result<(), String> {
        let fault = match json.map(|json| self.check(json)) {
            Some(Ok(value)) => {
                self.value = Some(value);
                return Ok(());
            }
            Some(Err(fault)) => self.untold_fault.insert(fault).clone(),
            None => match self.rejection.take() {
                Some(reason) => format!("Pi rejected the call: {}", reason.trim_end_matches('.')),
                None => "its arguments did not match the schema".to_owned(),
            },
        };
        self.bad_attempts += 1;
        if self.value.is_none() && self.bad_attempts >= MAX_ATTEMPTS {
            return Err(format!(
                "The child made {MAX_ATTEMPTS} bad attempts at {STRUCTURED_TOOL}. In the last, {fault}."
            ));
        }
        Ok(())
    }

    fn check(&self, json: &str) -> Result<Value, String> {
        // The collector cuts a string at half of `eventBytes`.
        let value =
            serde_json::from_str(json).map_err(|_| "the value was too large or too deep to be read".to_owned())?;
        let describe =
            |fault: jsonschema::ValidationError| one_line(&format!("{} {fault}", fault.instance_path()), FAULT_BYTES);
        let faults = some_of(self.validator.iter_errors(&value).map(describe), FAULTS_SHOWN);
        if faults.is_empty() { Ok(value) } else { Err(format!("the value did not match the schema: {faults}")) }
    }

    /// What to tell a child that settled without a value. The error is the cause for giving up.
    pub(super) fn next_prompt(&mut self) -> Result<String, String> {
        if let Some(fault) = self.untold_fault.take() {
            return Ok(format!("Your {STRUCTURED_TOOL} call was rejected: {fault}. Call it again, corrected."));
        }
        if std::mem::replace(&mut self.was_reminded, true) {
            return Err(format!("The child gave no valid {STRUCTURED_TOOL} call, even after a reminder."));
        }
        Ok(format!("You have not submitted your answer. Call {STRUCTURED_TOOL} with it now."))
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn one_of_two() -> Structured {
        let branch = |name: &str| json!({ "properties": { name: { "type": "boolean" } }, "required": [name] });
        Structured::new(json!({ "type": "object", "oneOf": [branch("bug"), branch("clean")] })).unwrap()
    }

    #[test]
    fn an_answer_is_judged_by_the_whole_schema_which_the_child_is_shown() {
        let mut structured = one_of_two();
        assert!(structured.instructions().contains("oneOf") && structured.parameters.get("oneOf").is_none());
        structured.submit(Some(r#"{"bug":true,"clean":true}"#)).unwrap();
        assert!(structured.value.is_none() && structured.next_prompt().unwrap().contains("more than one"));
        structured.submit(Some(r#"{"clean":true}"#)).unwrap();
        assert_eq!(structured.value, Some(json!({ "clean": true })));
    }

    #[test]
    fn giving_up_names_the_fault_that_pi_found() {
        let mut structured = one_of_two();
        structured.submit(None).unwrap();
        structured.submit(None).unwrap();
        structured.note_rejection("Validation failed:\n  - bug: must be boolean");
        assert!(structured.submit(None).unwrap_err().ends_with("bug: must be boolean."));
    }
}
