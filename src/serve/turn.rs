//! What the tool calls of one parent message share: a budget, and the children started early for them.

use serde::de::DeserializeOwned;
use serde_json::Value;

use crate::config::Config;
use crate::error::{Result, refusal};
use crate::parent::Parent;
use crate::subagent::{Batch, Seat};
use crate::text::one_line;

/// The tools whose results are receipts.
const SHARING_TOOLS: [&str; 3] = ["subagent", "subagent_control", "workflow"];
const CAUSE_BYTES: usize = 400;

/// Dropping it ends the children that no call took.
#[derive(Default)]
pub struct Turn {
    batch: Option<Batch>,
}

impl Turn {
    /// A call from a script has no siblings, and its result goes to the script.
    pub fn seat(&mut self, siblings: Option<&[String]>, config: &Config, parent: &Parent) -> Seat {
        let Some(siblings) = siblings else { return Batch::new(1, config, parent).join() };
        let size = siblings.iter().filter(|tool| SHARING_TOOLS.contains(&tool.as_str())).count();
        self.batch.get_or_insert_with(|| Batch::new(size, config, parent)).join()
    }
}

/// A parameter that we do not know is refused: the model meant something by it.
pub fn arguments<T: DeserializeOwned>(args: Value) -> Result<T> {
    serde_json::from_value(args)
        .map_err(|error| refusal!("Correct the parameters: {}.", one_line(&error.to_string(), CAUSE_BYTES)))
}
