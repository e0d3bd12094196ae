//! Content hashes. They are kept in journals, so how one is computed is part of the folder's format.

use std::fmt;
use std::io::{self, Read};

use serde::{Deserialize, Serialize};
use sha2::{Digest as _, Sha256};

/// SHA-256, in hex.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct Digest(String);

impl Digest {
    /// Of a value's compact JSON.
    pub fn of(value: &(impl Serialize + ?Sized)) -> Self {
        let mut hasher = Sha256::new();
        serde_json::to_writer(&mut hasher, value).expect("hashed values are plain data");
        Self::finish(hasher)
    }

    pub fn read(mut source: impl Read) -> io::Result<Self> {
        let mut hasher = Sha256::new();
        io::copy(&mut source, &mut hasher)?;
        Ok(Self::finish(hasher))
    }

    pub fn from_hex(hex: String) -> Self {
        Self(hex)
    }

    fn finish(hasher: Sha256) -> Self {
        Self(format!("{:x}", hasher.finalize()))
    }
}

impl fmt::Display for Digest {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(&self.0)
    }
}
