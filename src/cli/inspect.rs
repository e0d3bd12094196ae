//! `list`, `show` and `models`, which change nothing.

use std::io::{self, IsTerminal};
use std::path::PathBuf;
use std::process::ExitCode;

use serde_json::json;

use super::output::{print, print_exact, print_json};
use super::standalone::Standalone;
use crate::error::{FileContext, Result, refusal};
use crate::inspect::listing;
use crate::store::{AgentDir, expand_home, transcript};
use crate::subagent::offer::Offer;

#[derive(clap::Args)]
pub struct ListArgs {
    /// How many to list
    #[arg(long, default_value_t = listing::DEFAULT_COUNT)]
    limit: usize,
    /// Print JSON
    #[arg(long)]
    json: bool,
}

pub fn list(args: &ListArgs, agent_dir: &AgentDir) -> Result<ExitCode> {
    let sessions = listing::recent(agent_dir, args.limit);
    if args.json { print_json(&sessions) } else { print(listing::as_text(&sessions)) }.map(|()| ExitCode::SUCCESS)
}

#[derive(clap::Args)]
pub struct ShowArgs {
    /// The .jsonl path from a receipt or from `list`
    session: PathBuf,
    /// Print JSON
    #[arg(long)]
    json: bool,
}

pub fn show(args: &ShowArgs) -> Result<ExitCode> {
    let path = expand_home(&args.session)?;
    let mut answer = transcript::last_answer(&path)?
        .ok_or_else(|| refusal!("The child of {} has not answered. Resume it with `run --resume`.", path.display()))?;
    // A file or a pipe gets every byte. A terminal gets no control sequence.
    if !args.json && !io::stdout().is_terminal() {
        return print_exact(answer.reader()?).map(|()| ExitCode::SUCCESS);
    }
    let text = io::read_to_string(answer.reader()?).during("read", &path)?;
    let printed =
        if args.json { print_json(&json!({ "session": path.to_string_lossy(), "output": text })) } else { print(text) };
    printed.map(|()| ExitCode::SUCCESS)
}

#[derive(clap::Args)]
pub struct ModelsArgs {
    /// Print JSON
    #[arg(long)]
    json: bool,
}

pub async fn models(args: &ModelsArgs, standalone: &Standalone) -> Result<ExitCode> {
    let offer = Offer::new(&*standalone.call_with_models().await?);
    if args.json { print_json(&offer) } else { print(offer.render(usize::MAX)) }.map(|()| ExitCode::SUCCESS)
}
