//! Everything that this process is running, and a handle for each.
