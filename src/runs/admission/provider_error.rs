//! Sorts a provider's errors by what helps.
//!
//! Only a refusal that is known to be final is judged by its words first. After that the wait that the provider
//! names decides, and then the status. Words come last, for an error that has neither.

use std::time::Duration;

/// Codes and phrases that mean an empty account, whatever comes with them.
const SPENT: [&str; 8] = [
    "insufficient_quota",
    "usage_limit_reached",
    "usagelimiterror",
    "exceeded_current_quota_error",
    "credits_exhausted",
    "credit balance",
    "insufficient balance",
    "insufficient credits",
];
const LONG_PERIODS: [&str; 8] =
    ["perday", "per day", "per-day", "per_day", "daily", "weekly", "monthly", "billing cycle"];
const SHORT_PERIODS: [&str; 7] = ["perminute", "per min", "per-min", "per_min", "per second", "per_second", "(tpm)"];
/// Final, unless the provider names a wait or a short period. Gemini says the first of a limit for one minute too.
const USUALLY_SPENT: [&str; 2] = ["exceeded your current quota", "usage limit reached"];
const BEFORE_A_WAIT: [&str; 6] =
    ["try again in ", "retry in ", "retry after ", "resets in ", "reset in ", "reset after "];
const WORDS_IN_A_WAIT: usize = 4;

#[rustfmt::skip]
const LAST_RESORT: [(Remedy, &[&str]); 4] = [
    (Remedy::User, &[
        "usage limit", "billing", "quota exceeded", "out of budget", "available balance", "allowance", "unauthorized",
        "authentication", "api key", "api_key", "api-key", "invalid_grant", "oauth", "/login",
    ]),
    (Remedy::Slowing, &[
        "rate limit", "rate_limit", "rate-limit", "ratelimit", "too many requests", "too many concurrent", "throttl",
        "resource_exhausted", "resourceexhausted", "rate increased too quickly", "admission ceiling",
    ]),
    (Remedy::Waiting, &["overloaded", "at capacity", "server_busy", "server busy", "high demand", "service unavailable"]),
    (Remedy::Retrying, &["connection error", "fetch failed", "econnre", "enotfound", "timed out", "socket hang up"]),
];

/// What helps.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Remedy {
    /// A rate limit.
    Slowing,
    /// The provider has no room now.
    Waiting,
    /// The provider is broken or out of reach. Pi's own retries are enough to tell.
    Retrying,
    /// A spent quota or a refused login.
    User,
    /// The request is larger than a whole period's allowance.
    SmallerRequest,
    Unknown,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct ProviderError {
    pub remedy: Remedy,
    /// What the provider asks for, in a header or in words.
    pub wait: Option<Duration>,
}

impl ProviderError {
    pub fn of(message: &str, status: Option<u16>, retry_after: Option<Duration>) -> Self {
        let message = message.to_lowercase();
        let says = |signs: &[&str]| signs.iter().any(|sign| message.contains(sign));
        // An error in the middle of a reply comes after a status of 200.
        let status = status.filter(|status| *status >= 400).or_else(|| status_in(&message));
        let (wait, is_brief) = (retry_after.or_else(|| wait_in(&message)), says(&SHORT_PERIODS));
        let remedy = match status {
            _ if says(&["request too large"]) && (is_brief || status == Some(429)) => Remedy::SmallerRequest,
            _ if says(&SPENT) || says(&LONG_PERIODS) && !is_brief && status < Some(500) => Remedy::User,
            Some(500..) if wait.is_some() => Remedy::Waiting,
            _ if wait.is_some() || is_brief => Remedy::Slowing,
            _ if says(&USUALLY_SPENT) => Remedy::User,
            Some(429) => Remedy::Slowing,
            Some(503 | 529) => Remedy::Waiting,
            Some(401 | 402) => Remedy::User,
            _ => match LAST_RESORT.iter().find(|(_, signs)| says(signs)) {
                Some((remedy, _)) => *remedy,
                None if status >= Some(500) => Remedy::Retrying,
                None => Remedy::Unknown,
            },
        };
        Self { remedy, wait }
    }
}

/// A status must stand alone: a token count or a request's id may hold the same digits.
fn status_in(message: &str) -> Option<u16> {
    let mut numbers = message.split(|c: char| !c.is_alphanumeric() && c != '-').filter_map(|word| word.parse().ok());
    numbers.find(|number| matches!(number, 400..=404 | 413 | 422 | 429 | 500..=504 | 529))
}

fn wait_in(message: &str) -> Option<Duration> {
    let rest = BEFORE_A_WAIT.iter().find_map(|words| Some(message.split_once(words)?.1))?.trim_start_matches('~');
    let phrase = rest.split(|c: char| !c.is_alphanumeric() && !". ".contains(c)).next()?;
    let words: Vec<_> = phrase.split(' ').take(WORDS_IN_A_WAIT).collect();
    (1..=words.len())
        .rev()
        .find_map(|count| humantime::parse_duration(words[..count].join(" ").trim_end_matches('.')).ok())
}

#[cfg(test)]
mod tests {
    use super::Remedy::*;
    use super::*;

    /// Who sends it, the status and `Retry-After` as the helper sees them, Pi's text, and what helps.
    #[rustfmt::skip]
    const REFUSALS: [(&str, u16, Option<u64>, &str, Remedy); 28] = [
        ("OpenRouter", 402, Some(1), "402 This request would exceed your available credits given your current in-flight requests.", Slowing),
        ("OpenRouter", 402, None, "402 Insufficient credits", User),
        ("OpenRouter", 429, None, "429 Rate limit exceeded: free-models-per-day", User),
        ("Vertex", 429, None, "Quota exceeded for aiplatform.googleapis.com/generate_content_requests_per_minute_per_project", Slowing),
        ("Gemini", 429, None, "You exceeded your current quota, check your billing details. GenerateRequestsPerMinute", Slowing),
        ("Gemini", 429, None, "You exceeded your current quota. GenerateRequestsPerDayPerProject. Please retry in 20s", User),
        ("Codex", 429, Some(1), "You have hit your ChatGPT usage limit.", Slowing),
        ("Codex", 429, None, "You have hit your ChatGPT usage limit.", Slowing),
        ("Codex", 429, None, r#"429 {"type":"usage_limit_reached"}"#, User),
        ("Ollama", 503, None, "503 server busy, please try again.  maximum pending requests exceeded", Waiting),
        ("OpenAI", 429, Some(1), "429 Request too large for big on tokens per min (TPM): Limit 30000, Requested 45000.", SmallerRequest),
        ("OpenAI", 429, Some(1), r#"429 {"code":"insufficient_quota"}"#, User),
        ("OpenAI", 429, None, "429 You exceeded your current quota, please check your plan and billing details.", User),
        ("OpenAI", 429, None, "429 Rate limit reached on tokens per minute. Need more? See /settings/billing", Slowing),
        ("Groq", 429, Some(9), "429 Rate limit reached for requests per day", User),
        ("Scaleway", 429, None, r#"429 "INSUFFICIENT QUOTA""#, Slowing),
        ("Z.ai", 429, None, "429 [1310][Weekly/Monthly Limit Exhausted. Your limit will reset at 2026-07-14 07:49:08]", User),
        ("Kimi", 403, None, "403 You've reached your usage limit for this billing cycle.", User),
        ("Kimi", 429, None, "429 We're receiving too many requests at the moment.", Slowing),
        ("Anthropic", 529, None, r#"529 {"type":"error","error":{"type":"overloaded_error"}}"#, Waiting),
        ("Anthropic", 200, None, r#"{"type":"error","error":{"type":"overloaded_error"}}"#, Waiting),
        ("Anthropic", 400, None, "400 Your credit balance is too low", User),
        ("a gateway", 429, None, "Quota exceeded for this api_key", Slowing),
        ("a gateway", 503, None, "The daily maintenance of our authentication service is going on", Waiting),
        ("any", 401, None, "401 Incorrect key", User),
        ("any", 400, None, "400 The prompt has 503 tokens too many, and request a-429-b is too long", Unknown),
        ("any", 500, None, "500 Internal server error", Retrying),
        ("Pi", 200, None, "No API key found for mock.", User),
    ];

    #[test]
    fn refusals_are_sorted_by_what_helps() {
        for (sender, status, seconds, message, expected) in REFUSALS {
            let error = ProviderError::of(message, Some(status), seconds.map(Duration::from_secs));
            assert_eq!(error.remedy, expected, "{sender}: {message}");
        }
    }

    #[test]
    fn a_status_and_a_wait_are_read_from_the_text_where_there_are_no_headers() {
        for (message, seconds) in [
            ("429 status code (no body)", None),
            ("You have hit your ChatGPT usage limit (plus plan). Try again in ~120 min.", Some(7200)),
            (r#"{"message":"Please retry after 6 seconds. Ask for more"}"#, Some(6)),
            ("Limit reached. Resets in 6hr 29min.", Some(23_340)),
        ] {
            let expected = ProviderError { remedy: Slowing, wait: seconds.map(Duration::from_secs) };
            assert_eq!(ProviderError::of(message, None, None), expected, "{message}");
        }
    }
}
