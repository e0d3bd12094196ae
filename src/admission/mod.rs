//! The one gate that every child passes before it starts.
