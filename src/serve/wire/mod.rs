//! What the extension and the host say to each other. `extension/wire.ts` is generated from here.
//!
//! Both sides ship together and refuse another version, so none of this is a public format.
//! The exception is the `Details` of a tool's reply, which Pi stores in the parent's session.

mod replies;
mod requests;
#[cfg(test)]
mod typescript;

pub use replies::*;
pub use requests::*;
