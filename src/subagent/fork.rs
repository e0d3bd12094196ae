//! A child that starts from a copy of another conversation.
