//! What a person is shown of stored runs: the lists, and each child's conversation. Everything here blocks.

pub mod history;
pub mod listing;
pub mod pages;
pub mod plain;
mod session;
#[cfg(test)]
mod tests;

pub use session::StoredChild;
