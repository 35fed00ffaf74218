//! Expressions, by precedence climbing, and the windows of their calls.

use std::mem;
use std::sync::Arc;

use datafusion::common::ScalarValue;
use datafusion::logical_expr::{WindowFrame, WindowFrameBound, WindowFrameUnits};
use datafusion::sql::sqlparser::tokenizer::Token;

use super::Grammar;
use super::dialect::{COMPARISON, NOT, SIGN};
use crate::error::{Error, Place, Result};
use crate::hiveql::Name;
use crate::hiveql::limits::{EXPRESSION_DEPTH, TERMS};
use crate::hiveql::syntax::{Block, Call, Expr, Kind, OrderKey, Window};
use crate::types::HiveType;

const UNITS: [&str; 6] = ["year", "month", "day", "hour", "minute", "second"];

impl Grammar<'_> {
    pub(super) fn expr(&mut self) -> Result<Expr> {
        self.nested(|grammar| grammar.above(0))
    }

    /// An expression whose operators all bind more tightly than `floor`.
    fn above(&mut self, floor: u8) -> Result<Expr> {
        let mark = self.mark();
        let mut left = self.prefix()?;
        loop {
            let precedence = self.parser.get_next_precedence().unwrap_or_default();
            if precedence <= floor {
                return Ok(left);
            }
            left = self.infix(left, precedence, mark)?;
        }
    }

    /// The expression that has been read since `mark`, over operands at most `below` high.
    fn node(&mut self, kind: Kind, below: usize, mark: usize) -> Result<Expr> {
        let height = below + 1;
        EXPRESSION_DEPTH
            .check(height)
            .map_err(|error| error.at(self.since(self.mark() - 1)))?;
        self.tallest = self.tallest.max(height);
        Ok(Expr {
            kind,
            place: self.since(mark),
            height,
        })
    }

    fn call_node(&mut self, call: Call, mark: usize) -> Result<Expr> {
        let keys = call.over.iter().flat_map(|over| {
            over.partition
                .iter()
                .chain(over.order.iter().map(|key| &key.expr))
        });
        let below = call
            .args
            .iter()
            .chain(keys)
            .map(|arg| arg.height)
            .max()
            .unwrap_or(0);
        self.node(Kind::Call(Box::new(call)), below, mark)
    }

    fn operator(&mut self, name: &str, place: Place, args: Vec<Expr>, mark: usize) -> Result<Expr> {
        let name = Name {
            text: name.to_owned(),
            place,
        };
        self.call_node(
            Call {
                name,
                args,
                distinct: false,
                star: false,
                over: None,
            },
            mark,
        )
    }

    fn infix(&mut self, left: Expr, precedence: u8, mark: usize) -> Result<Expr> {
        let mut negated = self.eat("NOT");
        let words = ["IN", "BETWEEN", "LIKE", "RLIKE", "REGEXP"];
        if negated && !words.iter().any(|word| self.at(word)) {
            return Err(self.expected_one_of(&words));
        }
        let (symbol, place, below) = (self.peek(0).to_string(), self.here(), left.height);
        self.advance();
        let mut name = symbol.as_str();
        let mut args = vec![left];
        match name {
            "." => {
                let field = self.name()?;
                if self.peek(0) == &Token::LParen {
                    return Err(Error::unsupported("a function that belongs to a database")
                        .at(self.since(mark)));
                }
                return self.node(Kind::Dot(Box::new(args.remove(0)), field), below, mark);
            }
            "[" => {
                name = "[]";
                args.push(self.expr()?);
                self.expect_token(&Token::RBracket)?;
            }
            "is" => {
                let not = self.eat("NOT");
                let tests = ["NULL", "TRUE", "FALSE", "DISTINCT FROM"];
                (name, negated) = match self.eat_any(&tests).ok_or_else(|| self.expected("NULL"))? {
                    "NULL" => (if not { "isnotnull" } else { "isnull" }, false),
                    "DISTINCT FROM" => {
                        args.push(self.above(precedence)?);
                        ("<=>", !not)
                    }
                    value => {
                        args.push(self.node(Kind::Boolean(value == "TRUE"), 0, self.mark() - 1)?);
                        ("<=>", not)
                    }
                };
            }
            "in" if self.at_subquery() => {
                let (block, height) = self.subquery()?;
                let test = self.node(
                    Kind::InQuery(Box::new(args.remove(0)), block),
                    below.max(height),
                    mark,
                )?;
                return if negated {
                    self.operator("not", place, vec![test], mark)
                } else {
                    Ok(test)
                };
            }
            "and" | "or" | "||" => loop {
                args.push(self.above(precedence)?);
                TERMS
                    .check(args.len())
                    .map_err(|error| error.at(self.here()))?;
                if self.parser.get_next_precedence() != Ok(precedence) {
                    break;
                }
                self.advance();
            },
            "in" => args.extend(self.tuple(Self::expr)?),
            "between" => {
                args.push(self.above(COMPARISON)?);
                self.expect("AND")?;
                args.push(self.above(COMPARISON)?);
            }
            _ => {
                if precedence == COMPARISON && self.peek(1) == &Token::LParen {
                    self.refuse(&name.to_uppercase(), &["ANY", "ALL", "SOME"])?;
                }
                args.push(self.above(precedence)?);
                if matches!(self.peek(1), Token::SingleQuotedString(_)) {
                    self.refuse("LIKE ..", &["ESCAPE"])?;
                }
            }
        }
        let expr = self.operator(
            match name {
                "||" => "concat",
                "regexp" => "rlike",
                other => other,
            },
            place.clone(),
            args,
            mark,
        )?;
        if negated {
            self.operator("not", place, vec![expr], mark)
        } else {
            Ok(expr)
        }
    }

    fn prefix(&mut self) -> Result<Expr> {
        let (mark, place) = (self.mark(), self.here());
        let (name, floor) = match (self.peek(0), self.word(0)) {
            (Token::ExclamationMark, _) | (_, Some("not")) => ("not", NOT),
            (Token::Minus, _) => ("negative", SIGN),
            (Token::Plus, _) => ("positive", SIGN),
            (Token::Tilde, _) => ("~", SIGN),
            _ => return self.atom(),
        };
        self.advance();
        let operand = self.nested(|grammar| grammar.above(floor))?;
        self.operator(name, place, vec![operand], mark)
    }

    fn atom(&mut self) -> Result<Expr> {
        let (mark, place) = (self.mark(), self.here());
        let called = self.peek(1) == &Token::LParen;
        let quoted = matches!(self.peek(1), Token::SingleQuotedString(_));
        let kind = match (self.peek(0), self.word(0)) {
            (Token::Number(..) | Token::SingleQuotedString(_), _) => {
                let value = self.constant()?;
                // `d + 2 days`
                let plural = self
                    .word(0)
                    .and_then(|word| word.strip_suffix('s'))
                    .is_some_and(|w| UNITS.contains(&w));
                let added = mark > 0
                    && matches!(
                        self.parser.token_at(mark - 1).token,
                        Token::Plus | Token::Minus
                    );
                return if plural && added {
                    self.interval(value, mark)
                } else {
                    Ok(value)
                };
            }
            (Token::LParen, _) if self.at_subquery() => {
                let (block, height) = self.subquery()?;
                return self.node(Kind::Scalar(block), height, mark);
            }
            (Token::LParen, _) => {
                return match <[Expr; 1]>::try_from(self.tuple(Self::expr)?) {
                    Ok([only]) => Ok(only),
                    Err(members) => self.operator(Expr::TUPLE, place, members, mark),
                };
            }
            (_, Some("exists")) if called => {
                self.advance();
                let (block, height) = self.subquery()?;
                return self.node(Kind::Exists(block), height, mark);
            }
            (_, Some("case")) => return self.case(),
            (_, Some("cast")) if called => return self.cast(),
            (_, Some(word @ ("date" | "timestamp"))) if quoted => {
                let ty = if word == "date" {
                    HiveType::Date
                } else {
                    HiveType::Timestamp
                };
                self.advance();
                let text = self.string()?;
                return self.node(Kind::Typed(ty, text), 0, mark);
            }
            (_, Some("interval"))
                if called || quoted || matches!(self.peek(1), Token::Number(..)) =>
            {
                self.advance();
                let value = if called {
                    self.parenthesized(Self::expr)?
                } else {
                    self.constant()?
                };
                return self.interval(value, mark);
            }
            (_, Some("null")) => Kind::Null,
            (_, Some(word @ ("true" | "false"))) => Kind::Boolean(word == "true"),
            (_, Some("current_date" | "current_timestamp" | "current_user")) if !called => {
                let name = self.name()?;
                return self.operator(&name.text, place, Vec::new(), mark);
            }
            (_, Some("left" | "right" | "like" | "rlike" | "regexp")) if called => {
                return self.call();
            }
            (Token::Word(_), _) if called && self.at_identifier() => return self.call(),
            (Token::Word(word), _) if self.at_identifier() => Kind::Name(word.value.clone()),
            _ => return Err(self.expected("an expression")),
        };
        self.advance();
        self.node(kind, 0, mark)
    }

    fn constant(&mut self) -> Result<Expr> {
        let mark = self.mark();
        let kind = match self.peek(0).clone() {
            Token::Number(number, _) => {
                self.advance();
                Kind::Number(number)
            }
            _ => Kind::Text(self.string()?),
        };
        self.node(kind, 0, mark)
    }

    /// A query in parentheses, and the height of its tallest expression.
    fn subquery(&mut self) -> Result<(Arc<Block>, usize)> {
        let outside = mem::take(&mut self.tallest);
        let block = self.parenthesized(Self::block)?;
        Ok((Arc::new(block), mem::replace(&mut self.tallest, outside)))
    }

    /// `case` is `CASE x WHEN a THEN b ..`, and `when` is `CASE WHEN p THEN b ..`.
    fn case(&mut self) -> Result<Expr> {
        let (mark, place) = (self.mark(), self.here());
        self.advance();
        let (name, mut args) = if self.at("WHEN") {
            ("when", Vec::new())
        } else {
            ("case", vec![self.expr()?])
        };
        self.expect("WHEN")?;
        loop {
            args.push(self.expr()?);
            self.expect("THEN")?;
            args.push(self.expr()?);
            if !self.eat("WHEN") {
                break;
            }
        }
        args.extend(self.after("ELSE", Self::expr)?);
        self.expect("END")?;
        self.operator(name, place, args, mark)
    }

    fn cast(&mut self) -> Result<Expr> {
        let mark = self.mark();
        self.advance();
        let (value, ty) = self.parenthesized(|grammar| {
            let value = grammar.expr()?;
            grammar.expect("AS")?;
            Ok((value, grammar.hive_type()?))
        })?;
        let below = value.height;
        self.node(Kind::Cast(Box::new(value), ty), below, mark)
    }

    /// The unit that follows an interval's `value`.
    fn interval(&mut self, value: Expr, mark: usize) -> Result<Expr> {
        let unit = match self.eat_any(&["YEAR TO MONTH", "DAY TO SECOND"]) {
            Some("YEAR TO MONTH") => "year to month",
            Some(_) => "day to second",
            None => {
                let unit = UNITS.iter().find(|unit| {
                    self.word(0)
                        .is_some_and(|w| w.strip_suffix('s').unwrap_or(w) == **unit)
                });
                let unit = unit.ok_or_else(|| self.expected_one_of(&UNITS))?;
                self.advance();
                unit
            }
        };
        let below = value.height;
        self.node(Kind::Interval(Box::new(value), unit), below, mark)
    }

    fn call(&mut self) -> Result<Expr> {
        let mark = self.mark();
        let mut call = Call {
            name: self.name()?,
            args: Vec::new(),
            distinct: false,
            star: false,
            over: None,
        };
        self.expect_token(&Token::LParen)?;
        if call.name.text == "extract" && self.word(1) == Some("from") {
            let unit = self.name()?;
            self.advance();
            call.name.text = if unit.text == "week" {
                "weekofyear".to_owned()
            } else {
                unit.text
            };
        }
        call.distinct = self.eat_any(&["DISTINCT", "ALL"]) == Some("DISTINCT");
        call.star = !call.distinct && self.eat_token(&Token::Mul);
        if !call.star && self.peek(0) != &Token::RParen {
            call.args = self.list(Self::expr)?;
        }
        if call.name.text == "floor" {
            self.refuse("FLOOR(..", &["TO"])
                .map_err(|error| error.help("use trunc, to_date or date_format"))?;
        }
        self.refuse_null_treatment()?;
        self.expect_token(&Token::RParen)?;
        self.refuse_null_treatment()?;
        self.refuse("", &["WITHIN GROUP"])?;
        call.over = self.after("OVER", Self::window)?;
        self.call_node(call, mark)
    }

    fn refuse_null_treatment(&mut self) -> Result<()> {
        self.refuse("", &["IGNORE NULLS", "RESPECT NULLS"])
            .map_err(|error| error.help("first_value(x, true) and last_value(x, true) skip NULLs"))
    }

    /// `name`, or `([name] [PARTITION BY ..] [ORDER BY ..] [frame])` in any of Hive's spellings.
    pub(super) fn window(&mut self) -> Result<Window> {
        if self.peek(0) != &Token::LParen {
            return Ok(Window {
                base: Some(self.identifier()?),
                ..Window::default()
            });
        }
        self.parenthesized(|grammar| {
            let mut window = Window::default();
            if grammar.at_identifier() && !grammar.at("ROWS") && !grammar.at("RANGE") {
                window.base = Some(grammar.name()?);
            }
            if grammar.eat("CLUSTER BY") {
                window.partition = grammar.keys()?;
                window.order = window
                    .partition
                    .iter()
                    .cloned()
                    .map(OrderKey::ascending)
                    .collect();
            } else if grammar.eat_any(&["PARTITION", "DISTRIBUTE"]).is_some() {
                grammar.expect("BY")?;
                window.partition = grammar.keys()?;
            }
            if grammar.eat_any(&["ORDER", "SORT"]).is_some() {
                grammar.expect("BY")?;
                window.order = grammar.order_keys()?;
            }
            window.frame = grammar
                .eat_any(&["ROWS", "RANGE"])
                .map(|units| grammar.frame(units))
                .transpose()?;
            Ok(window)
        })
    }

    fn frame(&mut self, units: &str) -> Result<WindowFrame> {
        let mark = self.mark() - 1;
        let units = if units == "ROWS" {
            WindowFrameUnits::Rows
        } else {
            WindowFrameUnits::Range
        };
        let between = self.eat("BETWEEN");
        let (start, from) = self.bound(units)?;
        let (mut end, mut to) = (WindowFrameBound::CurrentRow, 0);
        if between {
            self.expect("AND")?;
            (end, to) = self.bound(units)?;
        }
        if from > to || from == i64::MAX || to == -i64::MAX {
            return Err(
                Error::invalid("this window frame ends before it starts").at(self.since(mark))
            );
        }
        Ok(WindowFrame::new_bounds(units, start, end))
    }

    /// One end of a frame, and how far it is from the current row.
    fn bound(&mut self, units: WindowFrameUnits) -> Result<(WindowFrameBound, i64)> {
        if self.eat("CURRENT ROW") {
            return Ok((WindowFrameBound::CurrentRow, 0));
        }
        let amount = (!self.eat("UNBOUNDED"))
            .then(|| self.integer::<u32>())
            .transpose()?;
        let distance = amount.map_or(i64::MAX, i64::from);
        let amount = match (units, amount) {
            // DataFusion reads the text as the type of the ORDER BY key.
            (WindowFrameUnits::Range, Some(amount)) => ScalarValue::from(amount.to_string()),
            _ => ScalarValue::UInt64(amount.map(u64::from)),
        };
        match self.eat_any(&["PRECEDING", "FOLLOWING"]) {
            Some("PRECEDING") => Ok((WindowFrameBound::Preceding(amount), -distance)),
            Some(_) => Ok((WindowFrameBound::Following(amount), distance)),
            None => Err(self.expected_one_of(&["PRECEDING", "FOLLOWING"])),
        }
    }
}
