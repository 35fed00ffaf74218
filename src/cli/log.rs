//! Messages on standard error: text for a person, or JSON lines for a scheduler.
//!
//! A message that cannot be written is dropped. It never stops the work that it is about.

use std::io::{IsTerminal, Write};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::{Duration, Instant};

use annotate_snippets::{AnnotationKind, Group, Renderer, Snippet};
use chrono::{SecondsFormat, Utc};
use clap::ValueEnum;
use serde::Serialize;
use serde_json::{Map, Value, json};

use crate::error::Error;

/// How messages are written.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, ValueEnum)]
pub enum LogFormat {
    /// Sentences, and progress bars on a terminal
    #[default]
    Text,
    /// One object per line; the last is a summary
    Json,
}

/// How much a message matters.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Level {
    Info,
    Warning,
    Error,
}

/// The messages of one call.
#[derive(Clone)]
pub struct Log {
    format: LogFormat,
    silent: bool,
    started: Instant,
    summary: Arc<Mutex<Value>>,
}

impl Log {
    /// A `silent` log keeps only warnings, errors and the closing summary.
    pub fn new(format: LogFormat, silent: bool) -> Self {
        Self {
            format,
            silent,
            started: Instant::now(),
            summary: Arc::default(),
        }
    }

    pub fn is_json(&self) -> bool {
        self.format == LogFormat::Json
    }

    /// Whether a person is watching, for whom progress is worth drawing.
    pub fn is_watched(&self) -> bool {
        !self.is_json() && !self.silent && std::io::stderr().is_terminal()
    }

    pub fn elapsed(&self) -> Duration {
        self.started.elapsed()
    }

    pub fn info(&self, message: &str) {
        self.event(Level::Info, message, json!({ "event": "message" }));
    }

    /// A message that was asked for, which even a silent log keeps.
    pub fn always(&self, message: &str, facts: Value) {
        match self.format {
            LogFormat::Json => json_line(Level::Info, message, [facts]),
            LogFormat::Text => line(message),
        }
    }

    /// A message with the facts that a JSON log adds to it.
    pub fn event(&self, level: Level, message: &str, facts: Value) {
        match level {
            Level::Info if self.silent => {}
            Level::Info => self.always(message, facts),
            _ if self.is_json() => json_line(level, message, [facts]),
            _ => line(&Renderer::styled().render(&[titled(level, message)])),
        }
    }

    /// An error, or a finding that is only a warning, under a caret if its place is known.
    pub fn fault(&self, level: Level, error: &Error) {
        let mut facts = json!({ "event": level, "kind": kind(error) });
        let Error::Sql(sql) = error else {
            return self.event(level, &error.to_string(), facts);
        };
        if self.is_json() {
            if let Some(place) = &sql.place {
                let (line, column) = place.line_and_column();
                facts["file"] = place.source.name.as_str().into();
                facts["line"] = line.into();
                facts["column"] = column.into();
            }
            if let Some(help) = &sql.help {
                facts["help"] = help.as_str().into();
            }
            return json_line(level, &sql.message, [facts]);
        }
        let masked = sql.place.as_ref().map(|place| masked(&place.source.text));
        let snippet = sql.place.as_ref().zip(masked.as_deref());
        let snippet = snippet.map(|(place, text)| {
            let start = text.floor_char_boundary(place.range.start);
            let end = text.floor_char_boundary(place.range.end).max(start);
            // A whole statement is at fault where nothing closer is known; its first line will do.
            let end = text[start..end]
                .find(['\r', '\n'])
                .map_or(end, |at| start + at);
            Snippet::source(text)
                .path(place.source.name.as_str())
                .annotation(AnnotationKind::Primary.span(start..end))
        });
        let help = (sql.help.as_ref()).map(|help| annotate_snippets::Level::HELP.message(help));
        let group = titled(level, &sql.message).elements(snippet).elements(help);
        line(&Renderer::styled().render(&[group]));
    }

    /// Keeps a command's own totals for [`Log::close`].
    pub fn summarise(&self, totals: Value) {
        *self.totals() = totals;
    }

    fn totals(&self) -> MutexGuard<'_, Value> {
        self.summary.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// Ends a JSON log with its summary.
    pub fn close(self, exit_code: u8) {
        if self.is_json() {
            let seconds = self.elapsed().as_millis() as f64 / 1000.0;
            let facts = json!({ "event": "summary", "exit_code": exit_code, "seconds": seconds });
            let totals = self.totals().take();
            match exit_code {
                0 => json_line(Level::Info, "done", [facts, totals]),
                _ => json_line(Level::Error, "stopped", [facts, totals]),
            }
        }
    }
}

fn kind(error: &Error) -> &'static str {
    match error {
        Error::Sql(_) => "sql",
        Error::Data(_) => "data",
        Error::Io { .. } => "io",
        Error::Memory(_) => "memory",
        Error::Usage(_) => "usage",
        Error::Audit(_) => "audit",
        Error::Later(_) => "later",
        Error::Interrupted => "interrupted",
    }
}

fn titled(level: Level, message: &str) -> Group<'_> {
    let level = match level {
        Level::Info => annotate_snippets::Level::INFO,
        Level::Warning => annotate_snippets::Level::WARNING,
        Level::Error => annotate_snippets::Level::ERROR,
    };
    // A secondary title may have several lines, as the rows of a failed audit need.
    Group::with_title(level.secondary_title(message))
}

fn json_line(level: Level, message: &str, facts: impl IntoIterator<Item = Value>) {
    let time = Utc::now().to_rfc3339_opts(SecondsFormat::Millis, true);
    let mut object = Map::new();
    let head = json!({ "time": time, "level": level, "event": null, "message": message });
    for part in [head].into_iter().chain(facts) {
        if let Value::Object(fields) = part {
            object.extend(fields);
        }
    }
    let text = masked(&format!("{}\n", Value::Object(object)));
    let _ = std::io::stderr().write_all(text.as_bytes());
}

fn line(text: &str) {
    let _ = anstream::stderr().write_all(masked(&format!("{text}\n")).as_bytes());
}

/// `text` with a star for each byte of a secret that a URL or a Hadoop setting holds.
fn masked(text: &str) -> String {
    const SECRET: &str = r#"(?ix)
        s3[an]?:// ( [^\s/@:'"]+ : [^\s@'"]* ) @
        | :// ( [^\s/@:'"]+ : [^\s/@'"]* ) @
        | fs\.s3[an]?\.[\w.]*(?: key|token )\w* ['"]? \s*=\s* ['"]? ( [^\s;'"\\]+ )"#;
    let mut text = text.to_owned();
    // Most lines are spared the compiling of the expression.
    let is_suspect = text.contains('@') || text.contains("fs.s3");
    if let Some(Ok(secret)) = is_suspect.then(|| regex::Regex::new(SECRET)) {
        let found = secret.captures_iter(&text);
        let parts = found.filter_map(|found| found.iter().skip(1).flatten().next());
        for range in Vec::from_iter(parts.map(|part| part.range())) {
            text.replace_range(range.clone(), &"*".repeat(range.len()));
        }
    }
    text
}
