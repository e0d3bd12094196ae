//! The one gate that every child passes before it starts.

mod spending;

pub use spending::Spending;
