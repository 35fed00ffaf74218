//! Hive's reserved words, and how tightly its operators bind.

use datafusion::sql::sqlparser::dialect::Dialect;
use datafusion::sql::sqlparser::parser::{Parser, ParserError};
use datafusion::sql::sqlparser::tokenizer::Token;

use crate::hiveql::lexer::is_word_part;

/// The words that cannot be names. Hive reserves more, but only these make a query ambiguous.
pub(super) const RESERVED: &[&str] = &[
    "all",
    "and",
    "as",
    "between",
    "by",
    "case",
    "cross",
    "distinct",
    "div",
    "else",
    "end",
    "except",
    "exists",
    "false",
    "from",
    "full",
    "group",
    "having",
    "in",
    "inner",
    "insert",
    "intersect",
    "is",
    "join",
    "lateral",
    "left",
    "like",
    "minus",
    "not",
    "null",
    "on",
    "or",
    "order",
    "outer",
    "over",
    "partition",
    "regexp",
    "right",
    "rlike",
    "select",
    "tablesample",
    "then",
    "true",
    "union",
    "using",
    "when",
    "where",
    "window",
    "with",
];

pub(super) const NOT: u8 = 3;
pub(super) const COMPARISON: u8 = 4;
pub(super) const SIGN: u8 = 12;

#[derive(Debug)]
pub(super) struct Hive;

impl Dialect for Hive {
    fn is_identifier_start(&self, c: char) -> bool {
        is_word_part(c)
    }

    fn is_identifier_part(&self, c: char) -> bool {
        is_word_part(c)
    }

    fn get_next_precedence(&self, parser: &Parser) -> Option<Result<u8, ParserError>> {
        let token = &parser.peek_token_ref().token;
        Some(Ok(match (token, word(token)) {
            (_, Some("or")) => 1,
            (_, Some("and")) => 2,
            (_, Some("not" | "in" | "between" | "like" | "rlike" | "regexp"))
            | (
                Token::Eq
                | Token::Neq
                | Token::Lt
                | Token::LtEq
                | Token::Gt
                | Token::GtEq
                | Token::Spaceship,
                _,
            ) => COMPARISON,
            (Token::Pipe, _) => 5,
            (Token::Ampersand, _) => 6,
            (Token::StringConcat, _) => 7,
            // `a = b IS NULL` is `a = (b IS NULL)`, unlike in standard SQL.
            (_, Some("is")) => 8,
            (Token::Plus | Token::Minus, _) => 9,
            (Token::Mul | Token::Div | Token::Mod, _) | (_, Some("div")) => 10,
            (Token::Caret, _) => 11,
            (Token::Period | Token::LBracket, _) => SIGN + 1,
            _ => 0,
        }))
    }
}

/// The token's text, if it is a word without backticks.
pub(super) fn word(token: &Token) -> Option<&str> {
    match token {
        Token::Word(word) if word.quote_style.is_none() => Some(&word.value),
        _ => None,
    }
}
