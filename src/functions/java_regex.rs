//! Java's regular expressions, rewritten for Rust's engines.
//!
//! The two syntaxes look alike and differ quietly: Java's `\d`, `\w`, `\s` and `(?i)` are ASCII
//! only, its `.` stops at five line ends, and its `$` matches before a final one. A pattern runs
//! in linear time on [`regex`] unless it needs look-around, a back-reference or an atomic group.

use std::fmt::Write;
use std::ops::Range;
use std::sync::OnceLock;

use crate::error::{Error, Result};

const LINE_ENDS: [char; 5] = ['\n', '\r', '\u{85}', '\u{2028}', '\u{2029}'];
const LINE_END_CLASS: &str = r"\n\r\x{85}\x{2028}\x{2029}";

/// A compiled pattern.
#[derive(Debug)]
pub struct JavaRegex {
    source: String,
    /// Exact, except that it takes `$` as the very end of the text.
    engine: Engine,
    /// Present if the pattern has a `$`; compiled when a text first ends in a line end.
    before_line_end: Option<OnceLock<Result<Engine>>>,
}

#[derive(Debug)]
enum Engine {
    Linear(regex::Regex),
    Backtracking(fancy_regex::Regex),
}

/// Where a match's groups lie. One is reused from row to row, with the regex that made it.
#[derive(Default)]
pub struct Groups {
    spans: Vec<Option<Range<usize>>>,
    locations: Option<regex::CaptureLocations>,
}

impl Groups {
    /// The text of a group, if it took part in the match.
    pub fn get<'a>(&self, text: &'a str, group: usize) -> Option<&'a str> {
        text.get(self.spans.get(group)?.clone()?)
    }
}

impl JavaRegex {
    /// Compiles a pattern, or says what is wrong with it.
    pub fn new(source: &str) -> Result<Self> {
        let translation = Translation::of(source, false)?;
        Ok(Self {
            source: source.to_owned(),
            before_line_end: translation.has_dollar.then(OnceLock::new),
            engine: translation.compile()?,
        })
    }

    /// How many groups there are, not counting the whole match.
    pub fn group_count(&self) -> usize {
        match &self.engine {
            Engine::Linear(regex) => regex.captures_len() - 1,
            Engine::Backtracking(regex) => regex.captures_len() - 1,
        }
    }

    /// The number of a named group.
    pub fn group_named(&self, name: &str) -> Option<usize> {
        match &self.engine {
            Engine::Linear(regex) => regex.capture_names().position(|n| n == Some(name)),
            Engine::Backtracking(regex) => regex.capture_names().position(|n| n == Some(name)),
        }
    }

    fn engine_for(&self, text: &str) -> Result<&Engine> {
        match &self.before_line_end {
            Some(exact) if text.ends_with(LINE_ENDS) => exact
                .get_or_init(|| Translation::of(&self.source, true)?.compile())
                .as_ref()
                .map_err(Error::clone),
            _ => Ok(&self.engine),
        }
    }

    fn gave_up(&self, error: &fancy_regex::Error) -> Error {
        let source = &self.source;
        Error::Data(format!(
            "cannot match `{source}`: {error}; simplify the pattern"
        ))
    }

    /// Whether the pattern matches anywhere in `text`.
    pub fn is_match(&self, text: &str) -> Result<bool> {
        match self.engine_for(text)? {
            Engine::Linear(regex) => Ok(regex.is_match(text)),
            Engine::Backtracking(regex) => regex.is_match(text).map_err(|e| self.gave_up(&e)),
        }
    }

    /// The first match at or after byte `from`. Fills `groups` if given, which costs more.
    pub fn find(
        &self,
        text: &str,
        from: usize,
        groups: Option<&mut Groups>,
    ) -> Result<Option<Range<usize>>> {
        match (self.engine_for(text)?, groups) {
            (Engine::Linear(regex), None) => Ok(regex.find_at(text, from).map(|m| m.range())),
            (Engine::Linear(regex), Some(Groups { spans, locations })) => {
                let locations = locations.get_or_insert_with(|| regex.capture_locations());
                let found = regex.captures_read_at(locations, text, from);
                spans.clear();
                spans.extend((0..locations.len()).map(|at| locations.get(at).map(|(a, b)| a..b)));
                Ok(found.map(|m| m.range()))
            }
            (Engine::Backtracking(regex), groups) => {
                let found = regex.captures_from_pos(text, from);
                let Some(found) = found.map_err(|e| self.gave_up(&e))? else {
                    return Ok(None);
                };
                let span = |at| found.get(at).map(|m| m.range());
                if let Some(Groups { spans, .. }) = groups {
                    spans.clear();
                    spans.extend((0..found.len()).map(span));
                }
                Ok(span(0))
            }
        }
    }

    /// Visits every match. As in Java, an empty one may directly follow another.
    pub fn each_match(
        &self,
        text: &str,
        mut groups: Option<&mut Groups>,
        mut visit: impl FnMut(Range<usize>, Option<&Groups>) -> Result<()>,
    ) -> Result<()> {
        let mut from = 0;
        while let Some(found) = self.find(text, from, groups.as_deref_mut())? {
            visit(found.clone(), groups.as_deref())?;
            from = match text[found.end..].chars().next() {
                _ if !found.is_empty() => found.end,
                Some(next) => found.end + next.len_utf8(),
                None => break,
            };
        }
        Ok(())
    }

    /// Visits the pieces between matches, as Java's `split(regex, limit)`; 0 is no limit.
    pub fn split<'a>(
        &self,
        text: &'a str,
        limit: usize,
        mut visit: impl FnMut(&'a str),
    ) -> Result<()> {
        let (mut start, mut pieces) = (0, 1);
        self.each_match(text, None, |found, _| {
            if found.end > 0 && pieces != limit {
                visit(&text[start..found.start]);
                (start, pieces) = (found.end, pieces + 1);
            }
            Ok(())
        })?;
        visit(&text[start..]);
        Ok(())
    }
}

/// The flags that change how Java's syntax is rewritten.
#[derive(Clone, Copy, Default)]
struct Flags {
    ignore_case: bool,
    unicode_case: bool,
    unicode_classes: bool,
    dot_all: bool,
    multiline: bool,
    comments: bool,
    unix_lines: bool,
}

/// What an escape, or one character of a class, stands for.
enum Atom {
    Char(char),
    Syntax(String),
}

struct Translation<'a> {
    source: &'a str,
    rest: &'a str,
    out: String,
    flags: Flags,
    /// The flags to go back to at the end of each open group.
    outer: Vec<Flags>,
    exact_dollar: bool,
    has_dollar: bool,
    backtracks: bool,
}

impl<'a> Translation<'a> {
    fn of(source: &'a str, exact_dollar: bool) -> Result<Self> {
        let mut translation = Self {
            source,
            rest: source,
            out: String::new(),
            flags: Flags::default(),
            outer: Vec::new(),
            exact_dollar,
            has_dollar: false,
            backtracks: false,
        };
        while let Some(c) = translation.next() {
            let at = source.len() - translation.rest.len();
            translation.step(c).ok_or_else(|| {
                let at = source[..at].chars().count();
                wrong(
                    source,
                    &format!("what starts at character {at} is not valid"),
                )
            })?;
        }
        Ok(translation)
    }

    fn compile(self) -> Result<Engine> {
        let engine = if self.backtracks {
            let regex = fancy_regex::Regex::new(&self.out);
            regex.map(Engine::Backtracking).map_err(|e| e.to_string())
        } else {
            let regex = regex::Regex::new(&self.out);
            regex.map(Engine::Linear).map_err(|e| e.to_string())
        };
        // The lines before the reason show the rewritten pattern, which the user never saw.
        engine.map_err(|why| wrong(self.source, why.rsplit("error: ").next().unwrap_or(&why)))
    }

    fn next(&mut self) -> Option<char> {
        let c = self.rest.chars().next()?;
        self.rest = &self.rest[c.len_utf8()..];
        Some(c)
    }

    fn eat(&mut self, prefix: &str) -> bool {
        let rest = self.rest.strip_prefix(prefix);
        rest.map(|rest| self.rest = rest).is_some()
    }

    fn until(&mut self, end: &str) -> Option<&'a str> {
        let (before, after) = self.rest.split_once(end)?;
        self.rest = after;
        Some(before)
    }

    fn until_or_rest(&mut self, end: &str) -> &'a str {
        self.until(end)
            .unwrap_or_else(|| std::mem::take(&mut self.rest))
    }

    fn step(&mut self, c: char) -> Option<()> {
        let line_ends = if self.flags.unix_lines {
            r"\n"
        } else {
            LINE_END_CLASS
        };
        match c {
            '#' if self.flags.comments => _ = self.until_or_rest("\n"),
            _ if self.flags.comments && c.is_ascii_whitespace() => {}
            '\\' if self.eat("Q") => self
                .until_or_rest("\\E")
                .chars()
                .for_each(|c| self.literal(c)),
            '\\' if self.eat("Z") => self.end_of_text(),
            '\\' => match self.escape()? {
                Atom::Char(c) => self.literal(c),
                Atom::Syntax(syntax) => self.out.push_str(&syntax),
            },
            '[' => self.class(0)?,
            '(' => self.group()?,
            ')' => {
                self.flags = self.outer.pop()?;
                self.out.push(c);
            }
            '.' if self.flags.dot_all => self.out.push_str("(?s:.)"),
            '.' => write!(self.out, "[^{line_ends}]").ok()?,
            '^' if self.flags.multiline => {
                self.backtracks = true;
                write!(
                    self.out,
                    r"(?:(?:\A|(?<=[{line_ends}]))(?!(?<=\r)\n)(?!\z))"
                )
                .ok()?;
            }
            '$' if self.flags.multiline => {
                self.backtracks = true;
                write!(self.out, r"(?:(?=[{line_ends}]|\z)(?!(?<=\r)\n))").ok()?;
            }
            '$' => self.end_of_text(),
            '^' | '|' => self.out.push(c),
            '*' | '+' | '?' | '{' => {
                self.out.push(c);
                if c == '{' {
                    let digit = self.rest.starts_with(|c: char| c.is_ascii_digit());
                    let bounds = self.until("}").filter(|_| digit)?;
                    write!(self.out, "{bounds}}}").ok()?;
                }
                self.backtracks |= self.rest.starts_with('+');
            }
            _ => self.literal(c),
        }
        Some(())
    }

    fn end_of_text(&mut self) {
        self.has_dollar = true;
        self.backtracks |= self.exact_dollar;
        self.out += &match (self.exact_dollar, self.flags.unix_lines) {
            (false, _) => r"\z".to_owned(),
            (true, true) => r"(?=\n?\z)".to_owned(),
            (true, false) => format!(r"(?:(?=(?:\r\n|[{LINE_END_CLASS}])?\z)(?!(?<=\r)\n))"),
        };
    }

    fn literal(&mut self, c: char) {
        if self.flags.ignore_case && c.is_alphabetic() {
            let set = self.range(c, c);
            self.out += &self.folded(format!("[{set}]"));
        } else {
            self.out += &quoted(c);
        }
    }

    /// A class under `(?iu)`, where the engine's own case folding is Java's.
    fn folded(&self, class: String) -> String {
        if self.flags.ignore_case && self.flags.unicode_case {
            format!("(?i:{class})")
        } else {
            class
        }
    }

    /// A range within a class, with the other case of its ASCII letters under `(?i)`.
    fn range(&self, low: char, high: char) -> String {
        let mut set = format!("{}-{}", quoted(low), quoted(high));
        if self.flags.ignore_case {
            for letter in (low..=high.min('z')).filter(char::is_ascii_alphabetic) {
                set.extend([letter.to_ascii_lowercase(), letter.to_ascii_uppercase()]);
            }
        }
        set
    }

    fn group(&mut self) -> Option<()> {
        self.outer.push(self.flags);
        if !self.eat("?") {
            self.out.push('(');
        } else if let Some(kind) = ["=", "!", "<=", "<!", ">"]
            .iter()
            .find(|kind| self.eat(kind))
        {
            self.backtracks = true;
            write!(self.out, "(?{kind}").ok()?;
        } else if self.eat("<") {
            let name = self.until(">")?;
            write!(self.out, "(?P<{name}>").ok()?;
        } else {
            let mut on = true;
            loop {
                match self.next()? {
                    '-' => on = false,
                    'i' => self.flags.ignore_case = on,
                    'u' => self.flags.unicode_case = on,
                    'U' => (self.flags.unicode_classes, self.flags.unicode_case) = (on, on),
                    's' => self.flags.dot_all = on,
                    'm' => self.flags.multiline = on,
                    'x' => self.flags.comments = on,
                    'd' => self.flags.unix_lines = on,
                    ':' => break self.out.push_str("(?:"),
                    ')' => return self.outer.pop().map(drop),
                    _ => return None,
                }
            }
        }
        Some(())
    }

    fn class(&mut self, depth: usize) -> Option<()> {
        const DEEPEST: usize = 50;
        let start = self.out.len();
        let opening = if self.eat("^") { "[^" } else { "[" };
        self.out.push_str(opening);
        let empty = self.out.len();
        while self.out.len() == empty || !self.eat("]") {
            if self.eat("[") {
                self.class(Some(depth + 1).filter(|depth| *depth < DEEPEST)?)?;
            } else if self.eat("&&") {
                self.out.push_str("&&");
            } else if self.eat("\\Q") {
                for c in self.until("\\E")?.chars() {
                    self.out += &self.range(c, c);
                }
            } else {
                match self.class_atom()? {
                    Atom::Syntax(syntax) => self.out.push_str(&syntax),
                    Atom::Char(low) => {
                        let is_last = self.rest.starts_with("-]") || self.rest.starts_with("-[");
                        let high = if !is_last && self.eat("-") {
                            let Atom::Char(high) = self.class_atom()? else {
                                return None;
                            };
                            high
                        } else {
                            low
                        };
                        self.out += &self.range(low, high);
                    }
                }
            }
        }
        self.out.push(']');
        if depth == 0 {
            let class = self.out.split_off(start);
            self.out += &self.folded(class);
        }
        Some(())
    }

    fn class_atom(&mut self) -> Option<Atom> {
        match self.next()? {
            '\\' => self.escape(),
            c => Some(Atom::Char(c)),
        }
    }

    fn number(&mut self, digits: usize, radix: u32) -> Option<u32> {
        let (number, rest) = self.rest.split_at_checked(digits)?;
        self.rest = rest;
        u32::from_str_radix(number, radix).ok()
    }

    fn escape(&mut self) -> Option<Atom> {
        let c = self.next()?;
        let class = |set: &str| {
            let not = if c.is_ascii_uppercase() { "^" } else { "" };
            Some(Atom::Syntax(format!("[{not}{set}]")))
        };
        let code = match c {
            'd' | 'D' | 's' | 'S' | 'w' | 'W' if self.flags.unicode_classes => {
                return Some(Atom::Syntax(format!("\\{c}")));
            }
            'd' | 'D' => return class("0-9"),
            's' | 'S' => return class(r"\t-\r\x20"),
            'w' | 'W' => return class("0-9A-Za-z_"),
            'h' | 'H' => return class(r"\t\p{Zs}\x{180e}"),
            'v' | 'V' => return class(r"\n-\r\x{85}\x{2028}\x{2029}"),
            'p' | 'P' if self.eat("{") => return class(&property(self.until("}")?)),
            'p' | 'P' => return class(&format!(r"\p{{{}}}", self.next()?)),
            'R' => {
                return Some(Atom::Syntax(format!(
                    r"(?:\r\n|[\x0b\x0c{LINE_END_CLASS}])"
                )));
            }
            'b' | 'B' | 'A' | 'z' => return Some(Atom::Syntax(format!("\\{c}"))),
            '1'..='9' | 'k' | 'G' => {
                self.backtracks = true;
                let name = if c == 'k' {
                    format!("{}>", self.until(">")?)
                } else {
                    String::new()
                };
                let fold = if self.flags.ignore_case { "i" } else { "" };
                return Some(Atom::Syntax(format!("(?{fold}:\\{c}{name})")));
            }
            '0' => {
                let most = if self.rest.starts_with(['0', '1', '2', '3']) {
                    3
                } else {
                    2
                };
                let digits = self.rest.chars().take(most).take_while(|c| c.is_digit(8));
                self.number(digits.count(), 8)?
            }
            'x' if self.eat("{") => u32::from_str_radix(self.until("}")?, 16).ok()?,
            'x' => self.number(2, 16)?,
            'u' => match self.number(4, 16)? {
                high @ 0xD800..0xDC00 if self.eat("\\u") => {
                    0x10000 + ((high & 0x3FF) << 10) + (self.number(4, 16)? & 0x3FF)
                }
                code => code,
            },
            'c' => u32::from(self.next()?) ^ 64,
            'a' => 7,
            't' => 9,
            'n' => 10,
            'f' => 12,
            'r' => 13,
            'e' => 27,
            _ if c.is_ascii_alphabetic() => return None,
            _ => c.into(),
        };
        // Java matches whole code points, so half of a pair only ever bounds a range.
        Some(Atom::Char(char::from_u32(code).unwrap_or('\u{D7FF}')))
    }
}

fn wrong(source: &str, why: &str) -> Error {
    Error::invalid(format!(
        "cannot read the regular expression `{source}`: {why}"
    ))
}

fn quoted(c: char) -> String {
    if c.is_alphanumeric() {
        c.into()
    } else {
        format!(r"\x{{{:x}}}", u32::from(c))
    }
}

/// The inside of a class for Java's `\p{name}`.
fn property(name: &str) -> String {
    match name {
        "Lower" | "Upper" | "ASCII" | "Alpha" | "Digit" | "Alnum" | "Punct" | "Graph" | "Print"
        | "Blank" | "Cntrl" | "XDigit" | "Space" => format!("[:{}:]", name.to_lowercase()),
        "InCJK_Unified_Ideographs" | "InCJKUnifiedIdeographs" | "InCJK_UNIFIED_IDEOGRAPHS" => {
            r"\x{4e00}-\x{9fff}".to_owned()
        }
        _ => format!(r"\p{{{}}}", name.strip_prefix("Is").unwrap_or(name)),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_what_needs_it_backtracks() {
        let backtracks = |p| matches!(JavaRegex::new(p).unwrap().engine, Engine::Backtracking(_));
        assert!(!backtracks(r"(?i)^(\d+?)[\w-.]*\Qa+\E$"));
        for pattern in [r"(?<=a)b", r"(a)\1", "a++", "(?>a)"] {
            assert!(backtracks(pattern), "{pattern}");
        }
    }

    #[test]
    fn what_java_refuses_is_refused() {
        let deep = "[".repeat(100_000);
        for pattern in [
            "(", ")", "[a", "*a", "a{", "a{x}", r"\y", "\\", "[b-a]", "(?q)", &deep,
        ] {
            assert!(JavaRegex::new(pattern).is_err(), "{pattern}");
        }
    }
}
