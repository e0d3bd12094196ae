//! Sorts a provider's errors by what helps. Pi passes them on as text alone.

/// Each list is tried in this order, since providers mix their words: a limit for one minute may mention billing,
/// and a spent quota comes with the status of a rate limit.
const RULES: [(ProviderError, &[&str]); 4] = [
    (
        ProviderError::LockedOut,
        &["insufficient_quota", "perday", "per day", "per-day", "usage limit", "usage_limit", "usagelimit"],
    ),
    (ProviderError::RateLimit, &["perminute", "per minute", "per min", "rate limit reached", "rate_limit_exceeded"]),
    (
        ProviderError::LockedOut,
        &[
            "401",
            "402",
            "billing",
            "quota exceeded",
            "exceeded your current quota",
            "out of budget",
            "credit balance",
            "available balance",
            "insufficient balance",
            "insufficient credits",
            "allowance",
            "unauthorized",
            "authentication",
            "api key",
            "api_key",
            "api-key",
            "invalid_grant",
            "oauth",
            "/login",
            "1308",
        ],
    ),
    (
        ProviderError::RateLimit,
        &[
            "429",
            "529",
            "rate limit",
            "rate_limit",
            "rate-limit",
            "ratelimit",
            "too many requests",
            "too many concurrent",
            "throttl",
            "overloaded",
            "resource_exhausted",
            "resourceexhausted",
            "rate increased too quickly",
            "at capacity",
            "server_busy",
            "high demand",
            "admission ceiling",
        ],
    ),
];

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ProviderError {
    /// Waiting helps.
    RateLimit,
    /// A spent quota or a refused login. Only the user can help.
    LockedOut,
    Other,
}

impl ProviderError {
    pub fn of(message: &str) -> Self {
        let message = message.to_lowercase();
        // A status must stand alone: a token count or a request's id may hold the same digits.
        let is_in_message = |sign: &&str| match sign.parse::<u16>() {
            Ok(_) => message.split(|c: char| !c.is_alphanumeric() && c != '-').any(|word| word == *sign),
            Err(_) => message.contains(sign),
        };
        RULES.iter().find(|(_, signs)| signs.iter().any(is_in_message)).map_or(Self::Other, |(kind, _)| *kind)
    }
}

#[cfg(test)]
mod tests {
    use super::ProviderError::{self, LockedOut, Other, RateLimit};

    #[test]
    fn errors_are_sorted_by_what_helps() {
        for (message, expected) in [
            ("429 status code (no body)", RateLimit),
            (r#"529 {"type":"error","error":{"type":"overloaded_error"}}"#, RateLimit),
            ("429 Rate limit reached on tokens per minute. Need more? See /settings/billing", RateLimit),
            ("You exceeded your current quota, check your billing details. GenerateRequestsPerMinute", RateLimit),
            ("429 You exceeded your current quota, please check your plan and billing details.", LockedOut),
            ("429 Rate limit reached for requests per day", LockedOut),
            ("You have hit your ChatGPT usage limit (plus plan). Try again in ~120 min.", LockedOut),
            ("400 Your credit balance is too low", LockedOut),
            ("401 Incorrect key", LockedOut),
            ("No API key found for mock.", LockedOut),
            ("400 The prompt has 240129 tokens, and request a-429-b is too long", Other),
            ("500 Internal server error", Other),
        ] {
            assert_eq!(ProviderError::of(message), expected, "{message}");
        }
    }
}
