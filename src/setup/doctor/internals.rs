//! Whether Pi still has the private parts that `extension/pi-internals/` uses.

use super::report::{Check, Level};
use crate::error::Result;
use crate::events::{Lack, Without};

const TOPIC: &str = "probes";
const REMEDY: &str = "Update pi-subagent-host, or go back to a Pi that it was tested with.";

pub fn check(lacks: Result<Vec<Lack>>) -> Vec<Check> {
    match lacks.as_deref() {
        Ok([]) => vec![Check::new(TOPIC, Level::Ok, "Pi has all the internals that this package uses.")],
        Ok(lacks) => lacks.iter().map(finding).collect(),
        Err(error) => vec![Check::new(TOPIC, Level::Warning, error).fix(REMEDY)],
    }
}

fn finding(Lack { name, without }: &Lack) -> Check {
    let (level, effect) = match without {
        Without::Refuses(calls) => (Level::Problem, format!("Refused: {calls}")),
        Without::TurnsOff(feature) => (Level::Warning, format!("Turned off: {feature}")),
    };
    Check::new(TOPIC, level, format!("This Pi has changed {name}. {effect}.")).fix(REMEDY)
}
