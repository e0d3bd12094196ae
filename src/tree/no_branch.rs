//! Stands in for `branch` where processes cannot be tagged. No value of this type exists.

use super::{Process, Tree};

#[derive(Clone, Copy, Debug)]
pub enum Branch {}

impl Branch {
    pub fn is_possible() -> bool {
        false
    }

    pub fn of(_tree: &Tree) -> Option<Self> {
        None
    }

    pub fn sibling(self) -> Self {
        match self {}
    }

    pub fn command_prefix(self) -> Vec<String> {
        match self {}
    }

    pub async fn leftovers(self) -> Vec<Process> {
        match self {}
    }

    pub async fn end(self, _spared: Vec<Process>) {
        match self {}
    }

    pub async fn release_from(self, _tree: &mut Tree) {
        match self {}
    }
}
