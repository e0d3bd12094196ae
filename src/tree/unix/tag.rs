//! Tells apart the processes of sessions that share one tree.
//!
//! A command can clear its environment, leave its session and outlive its parent, but it still passes its
//! resource limits on. Linux has one that it has ignored since 2.4, on file locks. A tag is a random value of
//! that limit. A worker starts each process of a session through `tag`, which sets it and becomes the program.

use std::fs;

use serde::{Deserialize, Serialize};
use sysinfo::Pid;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Tag(pub u64);

impl Tag {
    pub fn is_on(self, pid: Pid) -> bool {
        let limits = fs::read_to_string(format!("/proc/{pid}/limits")).unwrap_or_default();
        let soft = limits.lines().find_map(|line| line.strip_prefix("Max file locks")?.split_whitespace().next());
        soft.is_some_and(|soft| soft.parse() == Ok(self.0))
    }
}
