//! Shows a run on stderr while a command waits for it.

use std::collections::HashMap;
use std::convert::Infallible;
use std::io::{self, Write};
use std::time::Duration;

use indicatif::{MultiProgress, ProgressBar, ProgressStyle};
use tokio::time::{Instant, sleep, timeout};
use tokio_util::sync::CancellationToken;

use crate::run_result::RunResult;
use crate::runs::{Handle, PROGRESS_INTERVAL, Phase, Registry, State, Stats, Tally};
use crate::text::one_line;
use crate::tools::PendingRun;

/// Some CI systems end a job that prints nothing.
const LONGEST_SILENCE: Duration = Duration::from_secs(30);
const LINE_BYTES: usize = 200;

#[derive(clap::Args)]
#[group(skip)]
pub struct Args {
    /// Write progress to stderr as plain lines, for a log
    #[arg(long)]
    progress: bool,
}

/// Carries the work out, and stops it if `cancel` is cancelled.
pub async fn follow(work: PendingRun, cancel: &CancellationToken, args: &Args) -> RunResult {
    let (run, registry) = (work.handle(), work.registry());
    let mut log = Log::default();
    let showing = async {
        match run.is_workflow() {
            _ if args.progress => log.follow(&registry).await,
            true => draw_bars(&run).await,
            false => draw_spinner(&run).await,
        }
    };
    let report = tokio::select! {
        biased;
        never = showing => match never {},
        report = work.wait(cancel) => report,
    };
    log.write_changes();
    report
}

/// A line whenever a run changes its state, and now and then while it does not.
#[derive(Default)]
struct Log {
    /// By id: the state that was written last, and when.
    written: HashMap<String, (Handle, State, Instant)>,
}

impl Log {
    async fn follow(&mut self, registry: &Registry) -> Infallible {
        loop {
            // Each run is noted as it joins, so that a quick one is not missed.
            let noting = registry.until(|running| {
                self.add(running);
                false
            });
            let _ = timeout(PROGRESS_INTERVAL, noting).await;
            self.write_changes();
        }
    }

    fn add(&mut self, running: &[Handle]) {
        for run in running {
            self.written.entry(run.id().to_owned()).or_insert_with(|| (run.clone(), State::Queued, Instant::now()));
        }
    }

    fn write_changes(&mut self) {
        self.written.retain(|_, (run, written, at)| {
            let state = run.live_state().state;
            if state != *written || state != State::Queued && at.elapsed() >= LONGEST_SILENCE {
                let _ = writeln!(io::stderr(), "{}", line(run, state));
                *written = state;
                *at = Instant::now();
            }
            !matches!(state, State::Ended(_))
        });
    }
}

fn line(run: &Handle, state: State) -> String {
    let word = match state {
        State::Queued => "queued",
        State::Starting => "starting",
        State::Working => "working",
        State::BackingOff => "backing off",
        State::WrappingUp => "wrapping up",
        State::Ended(outcome) => &outcome.status().to_string(),
    };
    let run = run.record();
    one_line(&format!("[{word}] {} {}: {}", run.id, run.name, figures(&run.stats())), LINE_BYTES)
}

fn figures(stats: &Stats) -> String {
    let elapsed = humantime::format_duration(Duration::from_secs(stats.elapsed_ms / 1000));
    let calls = if stats.tool_calls > 0 { format!(", {} tool calls", stats.tool_calls) } else { String::new() };
    let doing = stats.retry.as_ref().or(stats.tool.as_ref()).map(|doing| format!(", {doing}")).unwrap_or_default();
    format!("{elapsed}{calls}, {} tokens, ${:.4}{doing}", stats.tokens, stats.cost)
}

/// It draws only on a terminal, and goes when this is dropped. So do the bars.
async fn draw_spinner(run: &Handle) -> Infallible {
    let spinner = ProgressBar::new_spinner();
    loop {
        sleep(PROGRESS_INTERVAL).await;
        spinner.set_message(figures(&run.record().stats()));
        spinner.tick();
    }
}

/// One for each phase.
async fn draw_bars(run: &Handle) -> Infallible {
    let screen = MultiProgress::new();
    if screen.is_hidden() {
        return std::future::pending().await;
    }
    let style = ProgressStyle::with_template("{prefix:16!} {bar:24} {wide_msg}");
    let style = style.expect("the template is valid");
    let mut bars = Vec::new();
    loop {
        let phases = run.record().phases.unwrap_or_default();
        bars.resize_with(phases.len(), || screen.add(ProgressBar::new(0).with_style(style.clone())));
        for (bar, phase) in bars.iter().zip(phases) {
            let total = phase.calls.total();
            let Phase { title, calls: Tally { running, ok, failed, stopped, .. }, tool, cost, .. } = phase;
            bar.set_prefix(title);
            // A bar with no length is drawn full.
            bar.set_length(total.max(1) as u64);
            bar.set_position((ok + failed) as u64);
            let counts = format!("{:>4}/{total:<4} {running} running, {failed} failed, {stopped} stopped", ok + failed);
            bar.set_message(format!("{counts}, ${cost:.2} {}", tool.unwrap_or_default()));
        }
        sleep(PROGRESS_INTERVAL).await;
    }
}
