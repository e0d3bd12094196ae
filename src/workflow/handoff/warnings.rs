//! What a completion says about handoffs that showed much less than they were given.

use crate::text::Label;
use crate::workflow::folder::{Fallback, Grouping, HandoffReport};

/// A short sentence for each kind of loss. Each report comes with the label of the call that received it.
pub fn warnings<'a>(reports: impl IntoIterator<Item = (&'a Label, &'a HandoffReport)>) -> Vec<String> {
    let (fallbacks, others): (Vec<_>, Vec<_>) = reports.into_iter().partition(|(_, report)| fallback(report).is_some());
    let thin: Vec<_> = others.into_iter().filter(|(_, report)| percent_shown(report) < 50).collect();

    let fell_back = thinnest(&fallbacks).and_then(|(label, report)| {
        Some(format!("Handoff to {label} showed {}% of its inputs: {}.", percent_shown(report), fallback(report)?))
    });
    let under_half = thinnest(&thin).map(|(label, report)| {
        let more = if thin.len() > 1 { format!(", and so did {} more", thin.len() - 1) } else { String::new() };
        format!(
            "Handoff to {label} showed under half of its inputs' bytes ({}%){more}. \
             rollup() without groupSize shows them all.",
            percent_shown(report)
        )
    });
    fell_back.into_iter().chain(under_half).collect()
}

fn thinnest<'a>(reports: &[(&'a Label, &'a HandoffReport)]) -> Option<(&'a Label, &'a HandoffReport)> {
    reports.iter().copied().min_by_key(|(_, report)| percent_shown(report))
}

fn fallback(report: &HandoffReport) -> Option<Fallback> {
    match report.rollup {
        Some(Grouping::FairShares(fallback)) => Some(fallback),
        _ => None,
    }
}

fn percent_shown(report: &HandoffReport) -> usize {
    let shares = || report.refs.iter().map(|share| share.budget_bytes.min(share.original_bytes)).sum();
    (report.shown_bytes.unwrap_or_else(shares) * 100).checked_div(report.original_bytes).unwrap_or(100)
}
