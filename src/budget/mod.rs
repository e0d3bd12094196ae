//! The one place that decides how much of a text is shown.
//!
//! [`water_fill`] divides a budget among claims, and [`Excerpt::project`] cuts one text to its
//! share. Receipts, handoffs and completion messages differ only in where the budget comes from.

mod ends;
mod excerpt;
mod projection;
mod shares;

pub use ends::{prefix, suffix};
pub use excerpt::Excerpt;
pub use projection::{Keep, MARKER_BYTES, TextLimit};
pub use shares::{Claim, water_fill, water_fill_by};

/// Lower than the usual four, because code and CJK text take more tokens than English prose.
const BYTES_PER_TOKEN: u64 = 3;

pub fn tokens_to_bytes(tokens: u64) -> usize {
    usize::try_from(tokens.saturating_mul(BYTES_PER_TOKEN)).unwrap_or(usize::MAX)
}

/// The same cases on every run, so that a failure repeats.
#[cfg(test)]
pub fn seeded() -> proptest::test_runner::Config {
    use proptest::test_runner::{Config, RngSeed};
    Config { cases: 128, rng_seed: RngSeed::Fixed(7), failure_persistence: None, ..Config::default() }
}
