//! Patterns of tool names, in which `*` is any text and `?` any one character.

use wildmatch::WildMatch;

/// What an MCP server may have in a name, and Pi turns into `_`.
pub(super) const PUNCTUATION: [char; 4] = ['-', '.', '/', ':'];

pub fn is_pattern(name: &str) -> bool {
    name.contains(['*', '?'])
}

/// By Pi's own spelling alone.
pub fn is_among(patterns: &[impl AsRef<str>], name: &str) -> bool {
    patterns.iter().any(|pattern| WildMatch::new(pattern.as_ref()).matches(name))
}

/// Also by other programs' spellings: `Bash` means `bash`, `WebSearch` means `web_search`, and `db_*`, `db/*` and
/// `mcp_db_*` mean `mcp__db__*`.
///
/// `extension/child/tools.ts` does the same for the tools that only a child comes to know.
pub fn is_meant_by(patterns: &[impl AsRef<str>], name: &str) -> bool {
    let levelled = |text: &str| text.to_lowercase().replace(PUNCTUATION, "_");
    let name = levelled(name);
    let by_server = name.strip_prefix("mcp__").map(|rest| rest.replacen("__", "_", 1));
    let spellings: Vec<_> =
        [name.replace('_', ""), name.replace("__", "_"), name].into_iter().chain(by_server).collect();
    let mut patterns = patterns.iter().map(|pattern| WildMatch::new(&levelled(pattern.as_ref())));
    patterns.any(|pattern| spellings.iter().any(|spelling| pattern.matches(spelling)))
}

/// The entries of each list that the other covers whole.
pub fn overlap(one: &[String], other: &[String]) -> Vec<String> {
    let covered = one.iter().filter(|entry| is_among(other, entry));
    let narrower = other.iter().filter(|entry| !one.contains(entry) && is_among(one, entry));
    covered.chain(narrower).cloned().collect()
}
