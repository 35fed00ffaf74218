//! Hive's grammar, by recursive descent on the primitives of sqlparser's `Parser`.
//!
//! This file holds the steps that all rules share. No rule backtracks, so the time is linear, and
//! each recursive rule goes through [`Grammar::nested`], so the depth is bounded.

mod alter;
mod create;
mod dialect;
mod expr;
mod from;
mod query;
mod statement;

use std::ops::Range;

use datafusion::sql::sqlparser::parser::Parser;
use datafusion::sql::sqlparser::tokenizer::{Token, TokenWithSpan};

use self::dialect::{Hive, RESERVED};
use super::limits::NESTING;
use super::text::Text;
use super::{Name, Query, Statement, TableRef, Variables, lexer};
use crate::error::{Error, Place, Result};

/// The settings that change what a query's words mean.
#[derive(Clone, Copy)]
pub(super) struct Settings {
    order_by_position: bool,
    group_by_position: bool,
    /// A backticked name in a SELECT list is a regular expression over the columns.
    column_patterns: bool,
}

impl From<&Variables> for Settings {
    fn from(variables: &Variables) -> Self {
        let both = variables.flag("hive.groupby.orderby.position.alias") == Some(true);
        Self {
            order_by_position: both || variables.flag("hive.orderby.position.alias") != Some(false),
            group_by_position: both || variables.flag("hive.groupby.position.alias") == Some(true),
            column_patterns: variables
                .setting("hive.support.quoted.identifiers")
                .is_some_and(|value| value.eq_ignore_ascii_case("none")),
        }
    }
}

/// Reads all of `text` as one statement.
pub(super) fn statement(text: &Text, settings: Settings) -> Result<Statement> {
    Grammar::new(text, settings)?.whole(Grammar::statement)
}

/// Reads all of `text` as one query.
pub(super) fn query(text: &Text) -> Result<Query> {
    Grammar::new(text, Settings::from(&Variables::default()))?.whole(Grammar::query)
}

struct Grammar<'a> {
    parser: Parser<'static>,
    /// The bytes of each token.
    ranges: Vec<Range<usize>>,
    text: &'a Text,
    settings: Settings,
    depth: usize,
    /// The greatest height of an expression in the subquery that is being read.
    tallest: usize,
    /// What the query that is being read has named so far.
    tables: Vec<TableRef>,
}

impl<'a> Grammar<'a> {
    fn new(text: &'a Text, settings: Settings) -> Result<Self> {
        let (tokens, ranges) = lexer::tokens(text)?
            .into_iter()
            .map(|(token, range)| (TokenWithSpan::wrap(token), range))
            .unzip();
        Ok(Self {
            parser: Parser::new(&Hive).with_tokens_with_locations(tokens),
            ranges,
            text,
            settings,
            depth: 0,
            tallest: 0,
            tables: Vec::new(),
        })
    }

    fn whole<T>(mut self, rule: impl FnOnce(&mut Self) -> Result<T>) -> Result<T> {
        let value = rule(&mut self)?;
        match self.peek(0) {
            Token::EOF => Ok(value),
            _ => Err(self.expected("the end of the statement")),
        }
    }

    /// Runs a rule that may call its caller again.
    fn nested<T>(&mut self, rule: impl FnOnce(&mut Self) -> Result<T>) -> Result<T> {
        self.depth += 1;
        NESTING
            .check(self.depth)
            .map_err(|error| error.at(self.here()))?;
        let value = rule(self);
        self.depth -= 1;
        value
    }

    fn peek(&self, ahead: usize) -> &Token {
        &self.parser.token_at(self.mark() + ahead).token
    }

    /// The token `ahead`, if it is a word without backticks.
    fn word(&self, ahead: usize) -> Option<&str> {
        dialect::word(self.peek(ahead))
    }

    fn advance(&mut self) {
        self.parser.advance_token();
    }

    /// Whether these words, given in upper case with spaces between them, come next.
    fn at(&self, words: &str) -> bool {
        words.split(' ').enumerate().all(|(ahead, word)| {
            self.word(ahead)
                .is_some_and(|w| w.eq_ignore_ascii_case(word))
        })
    }

    fn eat(&mut self, words: &str) -> bool {
        let found = self.at(words);
        if found {
            words.split(' ').for_each(|_| self.advance());
        }
        found
    }

    /// Takes the first of `choices` that comes next.
    fn eat_any(&mut self, choices: &[&'static str]) -> Option<&'static str> {
        choices.iter().copied().find(|words| self.eat(words))
    }

    fn expect(&mut self, words: &str) -> Result<()> {
        words.split(' ').try_for_each(|word| {
            if self.eat(word) {
                Ok(())
            } else {
                Err(self.expected_one_of(&[word]))
            }
        })
    }

    fn eat_token(&mut self, token: &Token) -> bool {
        self.parser.consume_token(token)
    }

    fn expect_token(&mut self, token: &Token) -> Result<()> {
        if self.eat_token(token) {
            Ok(())
        } else {
            Err(self.expected(&format!("`{token}`")))
        }
    }

    /// The position of the next token, for [`Self::since`].
    fn mark(&self) -> usize {
        self.parser.index()
    }

    /// The bytes of the tokens from `first` to `last`; past the end, those of the last token.
    fn bytes(&self, first: usize, last: usize) -> Range<usize> {
        let range = |index: usize| {
            self.ranges
                .get(index)
                .or(self.ranges.last())
                .cloned()
                .unwrap_or_default()
        };
        range(first).start..range(last.max(first)).end
    }

    /// All that has been read since `mark`.
    fn since(&self, mark: usize) -> Place {
        self.text
            .place(self.bytes(mark, self.mark().saturating_sub(1)))
    }

    /// The next token.
    fn here(&self) -> Place {
        self.since(self.mark())
    }

    fn expected(&self, what: &str) -> Error {
        let found = &self.text.sql()[self.bytes(self.mark(), 0)];
        let found = &found[..found.floor_char_boundary(60)];
        let message = match self.peek(0) {
            Token::EOF => format!("expected {what} after `{found}`"),
            _ => format!("expected {what}, found `{found}`"),
        };
        let error = Error::invalid(message).at(self.here());
        let starts_line = self.text.sql()[..self.bytes(self.mark(), 0).start].ends_with('\n');
        match self.word(0) {
            Some("select" | "insert" | "create" | "drop" | "alter" | "set" | "use" | "load")
                if starts_line =>
            {
                error.help("is a `;` missing before it?")
            }
            _ => error,
        }
    }

    /// For a word that is none of `choices`, and may be a misspelling of one.
    fn expected_one_of(&self, choices: &[&str]) -> Error {
        let error = match choices {
            [others @ .., last] if !others.is_empty() => {
                self.expected(&format!("{} or {last}", others.join(", ")))
            }
            _ => self.expected(&choices.concat()),
        };
        match self.word(0) {
            Some(word) if choices.len() > 1 => error.suggest(word, choices),
            _ => error,
        }
    }

    /// Refuses by name whichever of `features` comes next. `prefix` is the words already read.
    fn refuse(&mut self, prefix: &str, features: &[&'static str]) -> Result<()> {
        let mark = self.mark();
        match self.eat_any(features) {
            Some(feature) => {
                Err(Error::unsupported(format!("{prefix} {feature}").trim()).at(self.since(mark)))
            }
            None => Ok(()),
        }
    }

    fn list<T>(&mut self, mut rule: impl FnMut(&mut Self) -> Result<T>) -> Result<Vec<T>> {
        let mut items = vec![rule(self)?];
        while self.eat_token(&Token::Comma) {
            items.push(rule(self)?);
        }
        Ok(items)
    }

    fn parenthesized<T>(&mut self, rule: impl FnOnce(&mut Self) -> Result<T>) -> Result<T> {
        self.expect_token(&Token::LParen)?;
        let value = rule(self)?;
        self.expect_token(&Token::RParen)?;
        Ok(value)
    }

    /// `(a, b, ..)`.
    fn tuple<T>(&mut self, rule: impl FnMut(&mut Self) -> Result<T>) -> Result<Vec<T>> {
        self.parenthesized(|grammar| grammar.list(rule))
    }

    /// Runs `rule` if `words` come next.
    fn after<T>(
        &mut self,
        words: &str,
        rule: impl FnOnce(&mut Self) -> Result<T>,
    ) -> Result<Option<T>> {
        self.eat(words).then(|| rule(self)).transpose()
    }

    /// A name where nothing else can stand, so that a reserved word will do.
    fn name(&mut self) -> Result<Name> {
        let Token::Word(word) = self.peek(0) else {
            return Err(self.expected("a name"));
        };
        let name = Name {
            text: word.value.clone(),
            place: self.here(),
        };
        self.advance();
        Ok(name)
    }

    /// Whether a name comes next, and not the word that starts another clause.
    fn at_identifier(&self) -> bool {
        self.is_identifier(0)
    }

    fn is_identifier(&self, ahead: usize) -> bool {
        match self.word(ahead) {
            Some("sort" | "cluster" | "distribute") => self.word(ahead + 1) != Some("by"),
            Some("limit") => !matches!(self.peek(ahead + 1), Token::Number(..) | Token::Minus),
            Some(word) => !RESERVED.contains(&word),
            None => matches!(self.peek(ahead), Token::Word(_)),
        }
    }

    fn identifier(&mut self) -> Result<Name> {
        match self.word(0) {
            Some(word) if !self.at_identifier() => Err(self
                .expected("a name")
                .help(format!("write `{word}` in backticks to use it as a name"))),
            _ => self.name(),
        }
    }

    /// `[database.]table`, also within one pair of backticks.
    fn table(&mut self) -> Result<TableRef> {
        let mark = self.mark();
        let mut name = self.identifier()?.text;
        if self.eat_token(&Token::Period) {
            name = format!("{name}.{}", self.name()?.text);
        }
        table_ref(&name, self.since(mark))
    }

    /// A string; those that stand side by side are one.
    fn string(&mut self) -> Result<String> {
        if !self.at_string() {
            return Err(self.expected("a quoted string"));
        }
        let mut text = String::new();
        while let Token::SingleQuotedString(part) = self.peek(0) {
            text.push_str(part);
            self.advance();
        }
        Ok(text)
    }

    fn at_string(&self) -> bool {
        matches!(self.peek(0), Token::SingleQuotedString(_))
    }

    fn integer<T: std::str::FromStr>(&mut self) -> Result<T> {
        let value = match self.peek(0) {
            Token::Number(digits, _) => digits.parse().ok(),
            _ => None,
        };
        let value = value.ok_or_else(|| self.expected("a whole number"))?;
        self.advance();
        Ok(value)
    }
}

fn table_ref(name: &str, place: Place) -> Result<TableRef> {
    let (database, table) = match name.split('.').collect::<Vec<_>>()[..] {
        [table] if !table.is_empty() => (None, table),
        [database, table] if !database.is_empty() && !table.is_empty() => {
            (Some(database.to_owned()), table)
        }
        _ => return Err(Error::invalid(format!("`{name}` is not a table name")).at(place)),
    };
    Ok(TableRef {
        database,
        table: table.to_owned(),
        place,
    })
}
