//! Cuts a script into statements, as the hive command does.
//!
//! A statement ends at a `;` outside quotes and comments. It is read only when its turn comes,
//! because the SET before it may change its variables. Comments are blanked byte for byte, so that
//! a `${name}` in one means nothing and every offset still holds.

use std::ops::Range;
use std::sync::Arc;

use super::lexer::{comment_length, is_space, quoted_length};
use super::limits::STATEMENT_BYTES;
use super::parse::{self, Settings};
use super::text::Text;
use super::{Statement, Variables};
use crate::error::{Error, Place, Result, Source};

/// A script that is being read.
#[derive(Debug)]
pub struct Script {
    source: Arc<Source>,
    position: usize,
}

/// A statement and what it was read from.
#[derive(Debug, Clone)]
pub struct Parsed {
    /// What it says.
    pub statement: Statement,
    /// Its text, with variables filled in, and without comments or the `;`.
    pub sql: String,
    /// Where it stands.
    pub place: Place,
}

impl Script {
    /// Starts at the top of `source`.
    pub fn new(source: Arc<Source>) -> Self {
        Self {
            source,
            position: 0,
        }
    }

    /// Reads the next statement. After an error, the next call goes on behind the faulty statement.
    pub fn next_statement(&mut self, variables: &Variables) -> Option<Result<Parsed>> {
        loop {
            let piece = Piece::at(&self.source.text, self.position)?;
            self.position = piece.next;
            if let Some(parsed) = self.read(&piece, variables).transpose() {
                return Some(parsed);
            }
        }
    }

    /// Whether a prompt may run `text`: nothing but comments follows its last `;`.
    pub fn is_complete(text: &str) -> bool {
        std::iter::successors(Piece::at(text, 0), |piece| Piece::at(text, piece.next))
            .all(|piece| piece.terminated)
    }

    /// `None` where the variables leave nothing of the statement.
    fn read(&self, piece: &Piece, variables: &Variables) -> Result<Option<Parsed>> {
        let start = piece.range.start;
        let at = |range| Place {
            source: Arc::clone(&self.source),
            range,
        };
        let place = at(piece.range.clone());
        let first_word = || at(start..start + word(&self.source.text[start..]).len());
        STATEMENT_BYTES
            .check(piece.range.len())
            .map_err(|error| error.at(first_word()))?;

        // A SET may name a variable that is defined later; it is checked where the value is used.
        let strict = variables.strict() && !piece.is_set;
        let expansion = variables
            .substitute(&piece.without_comments(&self.source.text), strict)
            .map_err(|(error, range)| error.at(at(start + range.start..start + range.end)))?;
        let text = Text::new(Arc::clone(&self.source), start, expansion);
        let sql = text.sql().trim_matches(is_space);
        if sql.is_empty() {
            return Ok(None);
        }
        let statement = match command(sql) {
            Some(command) => command.map_err(|error| error.at(first_word()))?,
            None => parse::statement(&text, Settings::from(variables))?,
        };
        let sql = sql
            .lines()
            .map(str::trim_end)
            .collect::<Vec<_>>()
            .join("\n");
        Ok(Some(Parsed {
            statement,
            sql,
            place,
        }))
    }
}

fn word(text: &str) -> &str {
    text.split(|c| is_space(c) || c == ';')
        .next()
        .unwrap_or_default()
}

/// The commands of the hive program, which are not SQL and so are never lexed.
fn command(sql: &str) -> Option<Result<Statement>> {
    let first = word(sql);
    let rest = sql[first.len()..].trim_matches(is_space);
    let second = word(rest).to_uppercase();
    let refuse = |what: &str, help: &str| Some(Err(Error::unsupported(what).help(help)));
    Some(Ok(match first.to_lowercase().as_str() {
        "set" => match rest.split_once('=') {
            Some((key, _)) if key.trim_matches(is_space).is_empty() => {
                return Some(Err(Error::invalid("SET needs a name before `=`")));
            }
            Some((key, value)) => Statement::Set {
                key: key.trim_matches(is_space).to_owned(),
                value: value.trim_matches(is_space).replace("\\;", ";"),
            },
            None if second == "ROLE" => return Some(Err(Error::unsupported("SET ROLE"))),
            None => Statement::ShowVariable(
                Some(rest.to_owned()).filter(|key| !key.is_empty() && key != "-v"),
            ),
        },
        "reset" => Statement::Reset(
            rest.split(is_space)
                .filter(|key| !key.is_empty() && *key != "-d")
                .map(str::to_owned)
                .collect(),
        ),
        "exit" | "quit" if rest.is_empty() => Statement::Quit,
        "dfs" => {
            return refuse(
                "the dfs command",
                "run it from the script that calls lalian",
            );
        }
        "source" => return refuse("SOURCE", "give the file with -i or -f"),
        verb @ ("add" | "list" | "delete")
            if matches!(second.trim_end_matches('S'), "JAR" | "FILE" | "ARCHIVE") =>
        {
            return refuse(
                &format!("{} {second}", verb.to_uppercase()),
                "lalian runs no Java code and no scripts",
            );
        }
        shell if shell.starts_with('!') => {
            return refuse(
                "a `!` shell command",
                "run it from the script that calls lalian",
            );
        }
        _ => return None,
    }))
}

/// The stretch of a script that one statement takes.
struct Piece {
    /// From its first word to its last.
    range: Range<usize>,
    comments: Vec<Range<usize>>,
    is_set: bool,
    terminated: bool,
    /// Where the rest of the script starts.
    next: usize,
}

impl Piece {
    /// The first statement at or after `position`, if any is left.
    fn at(text: &str, mut position: usize) -> Option<Self> {
        loop {
            let rest = text[position..].trim_start_matches(|c| is_space(c) || c == ';');
            position = text.len() - rest.len();
            match comment_length(rest) {
                Some(length) => position += length,
                None if rest.is_empty() => return None,
                None => break,
            }
        }
        let mut piece = Self {
            range: position..position,
            comments: Vec::new(),
            is_set: word(&text[position..]).eq_ignore_ascii_case("set"),
            terminated: false,
            next: text.len(),
        };
        let mut line_is_blank = false;
        while let Some(c) = text[position..].chars().next() {
            let rest = &text[position..];
            // In `SET path=/a/*/b--c` nothing is a comment, except a line that starts with `--`.
            let may_be_comment = !piece.is_set || (line_is_blank && c == '-');
            if may_be_comment && let Some(length) = comment_length(rest) {
                piece.comments.push(position..position + length);
                position += length;
                continue;
            }
            position += match c {
                ';' => {
                    (piece.terminated, piece.next) = (true, position + 1);
                    break;
                }
                '\\' if rest.starts_with("\\;") => 2,
                '\'' | '"' | '`' => quoted_length(rest).unwrap_or(rest.len()),
                // A comment that is never closed takes the rest, and the lexer says so.
                '/' if may_be_comment && rest.starts_with("/*") => rest.len(),
                _ => c.len_utf8(),
            };
            line_is_blank = c == '\n' || (line_is_blank && is_space(c));
            if !is_space(c) {
                piece.range.end = position;
            }
        }
        Some(piece)
    }

    fn without_comments(&self, text: &str) -> String {
        let mut sql = String::with_capacity(self.range.len());
        let mut position = self.range.start;
        for comment in self
            .comments
            .iter()
            .filter(|comment| comment.end <= self.range.end)
        {
            sql.push_str(&text[position..comment.start]);
            sql.extend(
                text[comment.clone()]
                    .bytes()
                    .map(|byte| if byte == b'\n' { '\n' } else { ' ' }),
            );
            position = comment.end;
        }
        sql + &text[position..self.range.end]
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::hiveql::tests::read_all;

    fn texts(script: &str) -> Vec<String> {
        read_all(script)
            .into_iter()
            .map(|parsed| parsed.unwrap().sql)
            .collect()
    }

    #[test]
    fn a_semicolon_in_quotes_or_comments_ends_nothing() {
        let script =
            "\u{feff}-- it's; ${no}\nselect 'a;\\';', `b;` /* ; */;; select\u{a0}2 -- c;\n";
        assert_eq!(texts(script), ["select 'a;\\';', `b;`", "select\u{a0}2"]);
    }

    #[test]
    fn a_value_of_set_is_taken_as_written() {
        let statements = read_all("set  a.b = /x/*/y--z\\;${later} ;\nset c='1;2'");
        let values: Vec<_> = statements
            .into_iter()
            .map(|parsed| match parsed.unwrap().statement {
                Statement::Set { key, value } => format!("{key}|{value}"),
                other => panic!("{other:?}"),
            })
            .collect();
        assert_eq!(values, ["a.b|/x/*/y--z;${later}", "c|'1;2'"]);
    }

    #[test]
    fn reading_goes_on_after_an_error() {
        let good: Vec<_> = read_all("selec 1; select 2; !ls; select ${x}; use a")
            .iter()
            .map(Result::is_ok)
            .collect();
        assert_eq!(good, [false, true, false, false, true]);
    }

    #[test]
    fn a_prompt_waits_for_the_closing_semicolon() {
        for complete in ["select 1;", "select 1; -- done", "", "-- nothing"] {
            assert!(Script::is_complete(complete), "{complete}");
        }
        for open in [
            "select 1",
            "select ';",
            "select 1; select",
            "select 1 -- ;",
            "select /* ;",
        ] {
            assert!(!Script::is_complete(open), "{open}");
        }
    }
}
