//! The `extensions` filter of a package entry, as far as it concerns our one extension file.

/// Relative to the package, as in `package.json`.
pub const EXTENSION: &str = "extension/index.ts";

/// Whether Pi is sure to load our extension through these patterns. Pi matches globs with minimatch.
/// Here a glob is taken to do its worst, since replacing a harmless filter costs nothing.
pub fn surely_admits(patterns: &[String]) -> bool {
    let with = |sign: char| patterns.iter().filter_map(move |pattern| pattern.strip_prefix(sign));
    let is_exact = |path: &str| path.trim_start_matches("./") == EXTENSION;
    let is_match = |pattern: &str| pattern == EXTENSION || pattern == "index.ts";
    let is_glob = |pattern: &str| pattern.contains(['*', '?', '[', '{', '(']);

    if patterns.is_empty() || with('-').any(is_exact) {
        return false;
    }
    let mut includes = patterns.iter().filter(|pattern| !pattern.starts_with(['+', '-', '!'])).peekable();
    let included = includes.peek().is_none() || includes.any(|pattern| is_match(pattern));
    with('+').any(is_exact) || (included && !with('!').any(|pattern| is_match(pattern) || is_glob(pattern)))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_filter_that_cannot_hide_the_extension_passes() {
        let admits = |patterns: &[&str]| surely_admits(&patterns.iter().map(|&p| p.to_owned()).collect::<Vec<_>>());
        for open in [&["index.ts"][..], &["+src/index.ts"], &["!legacy.ts"], &["!**", "+./extension/index.ts"]] {
            assert!(admits(open), "{open:?}");
        }
        for hiding in [&[][..], &["extensions/*.ts"], &["!index.ts"], &["!**/*.ts"], &["-extension/index.ts"]] {
            assert!(!admits(hiding), "{hiding:?}");
        }
    }
}
