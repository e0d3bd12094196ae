//! The steps that a child with a worktree takes before and after its task.
