//! Reads back from a session what its child's tools did to files.

use std::path::Path;

use serde::Deserialize;

use crate::error::Result;
pub use crate::events::Touch;
use crate::store::transcript;

impl Touch {
    /// Those of a session, in their order. The helper saves each as it happens, so they outlast a crash. Blocks.
    pub fn each_in(session: &Path, mut visit: impl FnMut(Self)) -> Result<()> {
        transcript::each_touch(session, |touch| Self::deserialize(touch).into_iter().for_each(&mut visit))
    }
}
