//! `collect`: times the collector on a recorded event stream, for the benchmarks.

use std::num::NonZeroUsize;
use std::path::PathBuf;
use std::process::ExitCode;
use std::time::Instant;

use serde_json::json;

use super::output::print;
use crate::error::{FileContext, Result};
use crate::events::{Collector, Signal};
use crate::settings::config::Config;
use crate::store::Answer;

/// What one read of a full pipe gives.
const CHUNK_BYTES: usize = 64 * 1024;

#[derive(clap::Args)]
pub struct Args {
    /// What a Pi printed in JSON or RPC mode
    file: PathBuf,
    /// How many times to read it
    #[arg(long, value_name = "N", default_value = "1")]
    rounds: NonZeroUsize,
}

pub fn run(Args { file, rounds }: Args) -> Result<ExitCode> {
    let stream = std::fs::read(&file).during("read", &file)?;
    // This round also warms the caches.
    let answer_bytes = last_answer(&stream).excerpt(0)?.bytes();
    let start = Instant::now();
    for _ in 0..rounds.get() {
        std::hint::black_box(last_answer(&stream));
    }
    let seconds = start.elapsed().as_secs_f64();
    print(json!({ "bytes": stream.len() * rounds.get(), "seconds": seconds, "answerBytes": answer_bytes }))?;
    Ok(ExitCode::SUCCESS)
}

/// With the settings and the store of a real run, so a long answer goes to a temporary file.
fn last_answer(stream: &[u8]) -> Answer {
    let config = Config::default();
    let mut collector = Collector::default();
    collector.begin(config.event_bytes, config.progress_bytes);
    let mut answer = Answer::default();
    for chunk in stream.chunks(CHUNK_BYTES) {
        collector.feed(chunk);
        for signal in collector.signals.drain(..) {
            if let Signal::Replied(reply) = signal {
                answer = reply.text;
            }
        }
    }
    answer
}
