//! Takes out of a failed call's output what differs at every try, so that two tries can be compared.

const UNITS: [&str; 14] =
    ["ns", "us", "µs", "ms", "s", "sec", "secs", "second", "seconds", "m", "min", "minutes", "milliseconds", "h"];
/// Seconds since 1970 have ten.
const STAMP_DIGITS: usize = 9;
/// Such as the name of the file in which Pi keeps a long output.
const RANDOM_NAME_DIGITS: usize = 12;

/// Durations, clock times and random names go. A count or a percentage stays, since it may show progress.
pub fn without_times(mut text: &str) -> String {
    let mut kept = String::with_capacity(text.len());
    while let Some(start) = text.find(|c: char| c.is_ascii_hexdigit()) {
        kept += &text[..start];
        text = &text[start..];
        let length = |is_part: fn(char) -> bool| text.find(|c| !is_part(c)).unwrap_or(text.len());
        let (hex, number) = (length(|c| c.is_ascii_hexdigit()), length(|c| c.is_ascii_digit() || ".:".contains(c)));
        let (token, rest) = text.split_at(if hex >= RANDOM_NAME_DIGITS { hex } else { number.max(1) });
        if hex < RANDOM_NAME_DIGITS && (number == 0 || !is_time(token.trim_end_matches(['.', ':']), rest)) {
            kept += token;
        }
        text = rest;
    }
    kept + text
}

fn is_time(number: &str, after: &str) -> bool {
    let unit = after.trim_start_matches(' ').split(|c: char| !c.is_alphabetic()).next().unwrap_or_default();
    let has_a_times_form = number.contains('.') || number.matches(':').count() == 2 || number.len() >= STAMP_DIGITS;
    UNITS.contains(&unit) || has_a_times_form && !after.starts_with('%')
}

#[cfg(test)]
mod tests {
    use super::without_times;

    #[test]
    fn times_are_no_difference_and_counts_are() {
        for (one, other) in [
            ("1 failed in 0.123s", "1 failed in 0.98s"),
            (r"FAIL\n12 ms", r"FAIL\n7 ms"),
            ("2026-01-02T10:11:12.345Z refused", "2026-01-02T10:11:13.001Z refused"),
            ("at 1767000000", "at 1767000001"),
            ("real 0m1.2s, duration_ms 4.51", "real 0m1.3s, duration_ms 17.2"),
            ("/tmp/pi-bash-0a1b2c3d4e5f6a7b.log", "/tmp/pi-bash-f9e8d7c6b5a40312.log"),
        ] {
            assert_eq!(without_times(one), without_times(other));
        }
        for (one, other) in [("5 failed", "4 failed"), ("41.5% done", "42.5% done"), ("at a.js:3:1", "at a.js:4:1")] {
            assert_ne!(without_times(one), without_times(other));
        }
    }
}
