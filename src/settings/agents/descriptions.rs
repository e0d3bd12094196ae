//! Shares the room for a list of agents among their descriptions.

use crate::budget::{prefix, water_fill_by};

/// With less for each, a description says no more than a name.
const LEAST_BYTES: usize = 12;
/// How many descriptions begin. It would use up a short share, and tell nothing.
#[rustfmt::skip]
const LEAD_INS: [&str; 13] = [
    "must be used ", "use this agent ", "use this subagent ", "use proactively ", "proactively ", "this agent ",
    "should be used ", "when you need ", "when the user ", "wants ", "needs ", "to ", "for ",
];

/// An entry for each name and description, which together cost at most `budget`. `None` if the room is too small.
pub fn described_within(
    agents: &[(&str, &str)],
    budget: usize,
    entry: impl Fn(&str, &str) -> String,
    cost: impl Fn(&str) -> usize,
) -> Option<Vec<String>> {
    let at = |index: usize, bytes| {
        let (name, description) = agents[index];
        match shortened(description, bytes) {
            "" => name.to_owned(),
            description => entry(name, description),
        }
    };
    let all_at = |bytes| (0..agents.len()).map(move |index| at(index, bytes));
    let fits = |bytes| all_at(bytes).map(|entry| cost(&entry)).sum::<usize>() <= budget;
    fits(LEAST_BYTES).then(|| {
        let shares = water_fill_by(agents.len(), budget, |index, bytes| cost(&at(index, bytes)));
        shares.into_iter().enumerate().map(|(index, bytes)| at(index, bytes)).collect()
    })
}

/// The first whole words that say something.
fn shortened(mut text: &str, max_bytes: usize) -> &str {
    if text.len() <= max_bytes {
        return text;
    }
    while let Some(lead_in) = LEAD_INS.iter().find(|it| prefix(text, it.len()).eq_ignore_ascii_case(it)) {
        text = &text[lead_in.len()..];
    }
    let start = prefix(text, max_bytes);
    let ends_a_word = start.len() == text.len() || text[start.len()..].starts_with(' ');
    if ends_a_word { start } else { start.rsplit_once(' ').map_or(start, |(words, _)| words) }
}
