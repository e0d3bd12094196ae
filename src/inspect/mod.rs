//! What a person is shown of runs, past and present.

pub mod listing;
