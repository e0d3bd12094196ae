//! Whether the processes of one shell command are working, or waiting for something that may still come.

#[cfg(target_os = "linux")]
mod connections;
#[cfg(target_os = "linux")]
mod linux;

use std::time::Duration;

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Effort {
    /// Parents first: a shell that saw its command end before it got the same signal would start the next one.
    pub pids: Vec<u32>,
    /// Since they started, with that of the children that they have waited for.
    pub cpu_time: Duration,
    /// They wait for a disk or on a connection that they opened, or they have a time limit of their own.
    pub has_reason_to_wait: bool,
}

/// Of these descendants of ours, and of all that they started. `None` where any of it cannot be measured. Blocks.
pub fn of(roots: &[u32]) -> Option<Effort> {
    #[cfg(target_os = "linux")]
    return linux::effort(roots);
    #[cfg(not(target_os = "linux"))]
    roots.first().and(None)
}
