//! The FROM clause: tables, subqueries, joins and lateral views.

use std::sync::Arc;

use datafusion::logical_expr::JoinType;
use datafusion::sql::sqlparser::tokenizer::Token;

use super::{Grammar, table_ref};
use crate::error::{Error, Result};
use crate::hiveql::Name;
use crate::hiveql::limits::JOINS;
use crate::hiveql::syntax::{AsOf, Block, FromClause, JoinOn, Rows};

/// What stands between a pair of parentheses, which shows only at its end.
enum Enclosed {
    Query(Block),
    Joins(Arc<FromClause>),
}

impl Grammar<'_> {
    pub(super) fn relations(&mut self) -> Result<Arc<FromClause>> {
        let first = self.relation()?;
        self.joins(first)
    }

    /// A comma is a join like any other, so all of them bind from the left.
    fn joins(&mut self, first: Arc<FromClause>) -> Result<Arc<FromClause>> {
        let mut count = 0;
        let mut left = self.lateral_views(first, &mut count)?;
        loop {
            let mark = self.mark();
            let Some(kind) = self.join_kind()? else {
                return Ok(left);
            };
            let place = self.since(mark);
            count += 1;
            JOINS
                .check(count)
                .map_err(|error| error.at(place.clone()))?;
            let right = self.relation()?;
            let right = self.lateral_views(right, &mut count)?;
            let on = match self.eat_any(&["ON", "USING"]) {
                Some("ON") => JoinOn::Condition(self.expr()?),
                Some(_) => JoinOn::Using(self.tuple(Self::name)?),
                None => JoinOn::Nothing,
            };
            left = self.lateral_views(
                Arc::new(FromClause::Join {
                    left,
                    right,
                    kind,
                    on,
                    place,
                }),
                &mut count,
            )?;
        }
    }

    fn join_kind(&mut self) -> Result<Option<JoinType>> {
        if self.eat_token(&Token::Comma) || self.eat("JOIN") {
            return Ok(Some(JoinType::Inner));
        }
        let kind = match self.eat_any(&[
            "INNER",
            "CROSS",
            "LEFT SEMI",
            "LEFT ANTI",
            "LEFT",
            "RIGHT",
            "FULL",
        ]) {
            None => return Ok(None),
            Some("LEFT SEMI") => JoinType::LeftSemi,
            Some("LEFT ANTI") => JoinType::LeftAnti,
            Some("LEFT") => JoinType::Left,
            Some("RIGHT") => JoinType::Right,
            Some("FULL") => JoinType::Full,
            Some(_) => JoinType::Inner,
        };
        if kind.is_outer() {
            self.eat("OUTER");
        }
        self.expect("JOIN")?;
        Ok(Some(kind))
    }

    /// `count` is how many joins and lateral views the clause has so far.
    pub(super) fn lateral_views(
        &mut self,
        mut input: Arc<FromClause>,
        count: &mut usize,
    ) -> Result<Arc<FromClause>> {
        while self.at("LATERAL") {
            *count += 1;
            JOINS.check(*count).map_err(|error| error.at(self.here()))?;
            self.expect("LATERAL VIEW")?;
            let (outer, call, alias) = (self.eat("OUTER"), self.expr()?, self.identifier()?);
            let columns = self
                .after("AS", |grammar| grammar.list(Self::identifier))?
                .unwrap_or_default();
            Name::check_distinct(&columns)?;
            input = Arc::new(FromClause::Lateral {
                input,
                outer,
                call,
                alias,
                columns,
            });
        }
        Ok(input)
    }

    fn relation(&mut self) -> Result<Arc<FromClause>> {
        self.refuse("", &["UNIQUEJOIN"])?;
        if self.peek(0) == &Token::LParen {
            return match self.enclosed()? {
                Enclosed::Query(block) => self.subquery_relation(block),
                Enclosed::Joins(joins) => Ok(joins),
            };
        }
        let (rows, table) = if self.peek(1) == &Token::LParen && self.at_identifier() {
            let call = self.as_of()?;
            (Rows::AsOf(call.clone()), call.table)
        } else {
            let table = self.table()?;
            (Rows::Table(table.clone()), table)
        };
        self.tables.push(table.clone());
        self.refuse("", &["TABLESAMPLE"])?;
        let alias = self.alias()?.unwrap_or(Name {
            text: table.table,
            place: table.place,
        });
        self.refuse("", &["TABLESAMPLE"])?;
        Ok(Arc::new(FromClause::Named {
            rows,
            alias,
            columns: Vec::new(),
        }))
    }

    fn as_of(&mut self) -> Result<AsOf> {
        let name = self.name()?;
        if name.text != "as_of" {
            let error = Error::unsupported(format_args!("calling `{name}` in FROM"));
            return Err(error
                .help("a table function goes in LATERAL VIEW, or alone after SELECT")
                .at(name.place));
        }
        self.parenthesized(|grammar| {
            let mark = grammar.mark();
            let table = table_ref(&grammar.string()?.to_lowercase(), grammar.since(mark))?;
            grammar.expect_token(&Token::Comma)?;
            let day = match grammar.peek(0) {
                Token::Number(..) => grammar.integer::<u32>()?.to_string(),
                _ => {
                    grammar.eat("DATE");
                    grammar.string()?
                }
            };
            Ok(AsOf { table, day })
        })
    }

    /// `((SELECT ..) UNION ..)` and `((SELECT ..) a JOIN b)` start alike.
    fn enclosed(&mut self) -> Result<Enclosed> {
        self.parenthesized(|grammar| {
            if grammar.starts_query(0) {
                return grammar.block().map(Enclosed::Query);
            }
            grammar.nested(|grammar| {
                let first = match (grammar.peek(0) == &Token::LParen)
                    .then(|| grammar.enclosed())
                    .transpose()?
                {
                    Some(Enclosed::Query(block)) if grammar.at("AS") || grammar.at_identifier() => {
                        grammar.subquery_relation(block)?
                    }
                    Some(Enclosed::Query(block)) => {
                        return grammar.block_from(block).map(Enclosed::Query);
                    }
                    Some(Enclosed::Joins(joins)) => joins,
                    None => grammar.relation()?,
                };
                grammar.joins(first).map(Enclosed::Joins)
            })
        })
    }

    fn subquery_relation(&mut self, block: Block) -> Result<Arc<FromClause>> {
        let alias = self.alias()?.ok_or_else(|| {
            self.expected("a name for the subquery")
                .help("Hive needs one, as in FROM (SELECT ..) t")
        })?;
        let columns = self.column_names()?;
        Ok(Arc::new(FromClause::Named {
            rows: Rows::Subquery(Box::new(block)),
            alias,
            columns,
        }))
    }

    fn alias(&mut self) -> Result<Option<Name>> {
        if (self.at("MAP") || self.at("REDUCE")) && self.is_identifier(1) {
            return Ok(None);
        }
        // Taken for an alias, the word would turn the join into a cross join without a sign.
        self.refuse(
            "",
            &[
                "NATURAL JOIN",
                "NATURAL LEFT",
                "NATURAL RIGHT",
                "NATURAL FULL",
                "NATURAL INNER",
            ],
        )?;
        (self.eat("AS") || self.at_identifier())
            .then(|| self.identifier())
            .transpose()
    }
}
