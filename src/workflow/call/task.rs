//! All that a call asks of a child, and the key by which a later run knows the same call again.

use std::path::Path;

use serde_json::Value;

use crate::child::plan::PARENT;
use crate::child::{ChildRequest, Plan, Structured};
use crate::error::Result;
use crate::workflow::context::RunContext;
use crate::workflow::contract::Contract;
use crate::workflow::conversations::SessionChain;
use crate::workflow::folder::{Dialect, Digest, JournalLine};
use crate::workflow::options::{ChildOptions, Options};
use crate::workflow::refs::Upstream;
use crate::workflow::replay::Key;
use crate::workflow::sandbox::AgentCall;

pub struct CallSpec {
    pub prompt: String,
    pub dialect: Dialect,
    pub setup: ChildOptions,
    pub request: ChildRequest,
    pub contract: Contract,
    pub inputs: Vec<Upstream>,
    /// The call's `replay` option.
    pub replay: Option<bool>,
}

impl CallSpec {
    pub fn new(context: &RunContext, line: &mut JournalLine, call: AgentCall, options: Options) -> Result<Self> {
        let inputs = context.monitor.live().refs.resolve(options.inputs)?;
        // A failed input names its own call, and a call that was past the limit has no record.
        line.call.inputs =
            inputs.iter().filter_map(|input| input.id).filter(|id| (1..line.call.id).contains(id)).collect();
        line.input_digests = inputs.iter().map(Upstream::digest).collect();
        let task = Self {
            prompt: call.prompt,
            dialect: call.dialect,
            setup: options.setup,
            request: ChildRequest { label: Some(line.call.label.to_string()), ..options.request },
            contract: Contract::new(options.schema, options.acceptance)?,
            inputs,
            replay: options.replay,
        };
        task.structured().map(|_| task)
    }

    pub fn structured(&self) -> Result<Option<Structured>> {
        self.contract.tool_schema().map(Structured::new).transpose()
    }

    pub fn continue_in(&mut self, conversation: &SessionChain) -> Result<()> {
        self.request = conversation.request(&self.setup, self.request.clone())?;
        self.setup = conversation.setup.clone();
        Ok(())
    }

    /// Takes the options as given, not as resolved, so that a parent with another model or other tools can
    /// resume. The dialect is no part of it, so a run that guessed wrong is not paid for again.
    pub fn key(
        &self,
        context: &RunContext,
        plan: &Plan,
        agent: Option<&Value>,
        cwd: &Path,
        after: Option<&SessionChain>,
    ) -> Option<Digest> {
        let mut inputs: Vec<_> = self.inputs.iter().map(Upstream::digest).collect();
        inputs.sort();
        let is_parents_fork = plan.fork.is_some() && self.setup.fork.as_deref().is_none_or(|fork| fork == PARENT);
        let key = Key {
            prompt: &self.prompt,
            setup: ChildOptions { cwd: Some(cwd.to_string_lossy().into_owned()), ..self.setup.clone() },
            agent: agent.map(Digest::of),
            contract: &self.contract,
            inputs,
            gate: self.request.gate.as_deref(),
            after: match after {
                Some(conversation) => Some((&conversation.session, conversation.key.as_ref()?)),
                None => None,
            },
            forked_parent: is_parents_fork.then_some(&context.situation.parent.session_id),
        };
        context.earlier.iter().for_each(|earlier| earlier.upgrade(&key));
        Some(Digest::of(&key))
    }
}
