//! Splits JavaScript just finely enough to tell its code from its comments and strings.
//!
//! Prompts make up most of a script, and a word in a prompt says nothing about the code. Any text
//! gives some tokens: finding syntax errors is the engine's job.

use std::ops::Range;

/// After these words a slash starts a regular expression. After any other it divides.
const BEFORE_AN_OPERAND: [&str; 8] = ["return", "typeof", "case", "in", "of", "await", "else", "throw"];

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Token<'a> {
    /// A name, a keyword or a number.
    Word(&'a str),
    /// What stands between the quotes of a string, or in a template outside its `${}`.
    Text(&'a str),
    Regex,
    /// `...`, which must not pass for the dot before a field.
    Spread,
    Sign(char),
}

pub struct Tokens<'a> {
    pub list: Vec<Token<'a>>,
    /// Where each token is in the source.
    pub spans: Vec<Range<usize>>,
}

impl<'a> Tokens<'a> {
    pub fn of(source: &'a str) -> Self {
        let mut lexer = Lexer { rest: source, previous: None, braces: Vec::new() };
        let mut tokens = Self { list: Vec::new(), spans: Vec::new() };
        loop {
            lexer.skip_blanks_and_comments();
            let start = source.len() - lexer.rest.len();
            let Some(token) = lexer.token() else { return tokens };
            lexer.previous = Some(token);
            tokens.list.push(token);
            tokens.spans.push(start..source.len() - lexer.rest.len());
        }
    }
}

#[derive(PartialEq)]
enum Brace {
    Code,
    /// The `${` of a template, whose text goes on after the closing brace.
    Template,
}

struct Lexer<'a> {
    rest: &'a str,
    previous: Option<Token<'a>>,
    braces: Vec<Brace>,
}

impl<'a> Lexer<'a> {
    fn skip_blanks_and_comments(&mut self) {
        loop {
            self.rest = self.rest.trim_start();
            let end = match self.rest.get(..2) {
                Some("//") => "\n",
                Some("/*") => "*/",
                _ => return,
            };
            self.rest = self.rest[2..].split_once(end).map_or("", |(_, rest)| rest);
        }
    }

    fn token(&mut self) -> Option<Token<'a>> {
        let is_in_word = |c: char| c.is_alphanumeric() || c == '_' || c == '$';
        let first = self.rest.chars().next()?;
        if is_in_word(first) {
            return Some(Token::Word(self.take(self.rest.find(|c| !is_in_word(c)).unwrap_or(self.rest.len()))));
        }
        self.take(first.len_utf8());
        Some(match first {
            '"' | '\'' => Token::Text(self.text_until(|rest| rest.starts_with([first, '\n'])).0),
            '`' => self.template(),
            '}' if self.braces.pop() == Some(Brace::Template) => self.template(),
            '{' => {
                self.braces.push(Brace::Code);
                Token::Sign(first)
            }
            '/' if self.expects_an_operand() => self.regex(),
            '.' if self.rest.starts_with("..") => {
                self.take(2);
                Token::Spread
            }
            _ => Token::Sign(first),
        })
    }

    fn take(&mut self, bytes: usize) -> &'a str {
        let (taken, rest) = self.rest.split_at(bytes);
        self.rest = rest;
        taken
    }

    /// Takes the text before the first end that is not escaped, and the first character of that end.
    fn text_until(&mut self, mut is_end: impl FnMut(&str) -> bool) -> (&'a str, Option<char>) {
        let mut chars = self.rest.char_indices();
        while let Some((at, c)) = chars.next() {
            if c == '\\' {
                chars.next();
            } else if is_end(&self.rest[at..]) {
                return (&self.take(at + c.len_utf8())[..at], Some(c));
            }
        }
        (self.take(self.rest.len()), None)
    }

    fn template(&mut self) -> Token<'a> {
        let (text, end) = self.text_until(|rest| rest.starts_with('`') || rest.starts_with("${"));
        if end == Some('$') {
            self.take("{".len());
            self.braces.push(Brace::Template);
        }
        Token::Text(text)
    }

    fn regex(&mut self) -> Token<'a> {
        let mut is_in_class = false;
        self.text_until(|rest| {
            is_in_class = rest.starts_with('[') || (is_in_class && !rest.starts_with(']'));
            rest.starts_with('\n') || (rest.starts_with('/') && !is_in_class)
        });
        Token::Regex
    }

    fn expects_an_operand(&self) -> bool {
        match self.previous {
            Some(Token::Word(word)) => BEFORE_AN_OPERAND.contains(&word),
            Some(Token::Sign(')' | ']') | Token::Text(_) | Token::Regex) => false,
            Some(Token::Sign(_) | Token::Spread) | None => true,
        }
    }
}
