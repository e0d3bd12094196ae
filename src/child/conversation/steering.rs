//! Follows each message from Pi's taking it to the request that holds it.

use std::collections::VecDeque;

use crate::runs::Actor;

#[derive(Default)]
pub struct Steering {
    /// Oldest first. Our own prompts are here with no author, since they take a place in Pi's queue too.
    taken: VecDeque<(Option<Actor>, String)>,
    /// How many messages Pi says that it is keeping for a later request.
    pub in_pis_queue: usize,
}

impl Steering {
    pub fn add(&mut self, author: Option<Actor>, message: String) {
        self.taken.push_back((author, message));
    }

    pub fn queued(&self) -> usize {
        self.taken.iter().filter(|(author, _)| author.is_some()).count()
    }

    /// The steering in a request that is being made now.
    pub fn take_held(&mut self) -> Vec<(Actor, String)> {
        let held = self.taken.len().saturating_sub(self.in_pis_queue);
        self.taken.drain(..held).filter_map(|(author, message)| Some((author?, message))).collect()
    }

    pub fn take_all(&mut self) -> Vec<(Actor, String)> {
        self.in_pis_queue = 0;
        self.take_held()
    }
}
