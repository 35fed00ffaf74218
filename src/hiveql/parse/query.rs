//! Queries and INSERTs.
//!
//! `WITH c AS (..) FROM t INSERT .. SELECT a INSERT .. SELECT b` becomes two inserts, each with the
//! whole query `WITH c AS (..) SELECT .. FROM t`.

use std::sync::Arc;

use datafusion::sql::sqlparser::tokenizer::Token;

use super::Grammar;
use crate::error::{Error, Place, Result};
use crate::hiveql::lexer::is_word_part;
use crate::hiveql::limits::{NESTING, RELATIONS};
use crate::hiveql::syntax::{
    Block, Body, Cte, Expr, FromClause, Grouping, Item, Kind, OrderKey, Select, SetOperator,
};
use crate::hiveql::{Insert, Name, Query, Statement};

impl Block {
    fn plain(body: Body, place: Place) -> Self {
        Self {
            ctes: Arc::default(),
            body,
            order: Vec::new(),
            distribute: Vec::new(),
            skip: 0,
            fetch: None,
            place,
        }
    }
}

impl Grammar<'_> {
    pub(super) fn query(&mut self) -> Result<Query> {
        let mark = self.mark();
        let block = self.block()?;
        Ok(self.finish(block, mark))
    }

    fn finish(&self, block: Block, mark: usize) -> Query {
        Query {
            root: Arc::new(block),
            tables: self.tables.clone(),
            place: self.since(mark),
        }
    }

    pub(super) fn query_or_insert(&mut self) -> Result<Statement> {
        let mark = self.mark();
        let ctes = self.ctes()?;
        let from = self.after("FROM", Self::relations)?;
        if !self.at("INSERT") {
            let block = self.block_under(&ctes, from, 0)?;
            return Ok(Statement::Query(self.finish(block, mark)));
        }
        self.forget_ctes(&ctes, 0);
        let shared = self.tables.len();
        let mut inserts = Vec::new();
        while self.at("INSERT") && (from.is_some() || inserts.is_empty()) {
            RELATIONS
                .check(inserts.len() + 1)
                .map_err(|error| error.at(self.here()))?;
            let insert = self.insert(&ctes, from.clone())?;
            check_same_mode(&insert, &inserts)?;
            inserts.push(insert);
            self.tables.truncate(shared);
        }
        Ok(Statement::Insert(inserts))
    }

    fn insert(&mut self, ctes: &Arc<[Cte]>, from: Option<Arc<FromClause>>) -> Result<Insert> {
        self.expect("INSERT")?;
        let overwrite = self.eat("OVERWRITE");
        if overwrite {
            self.refuse("INSERT OVERWRITE", &["DIRECTORY", "LOCAL DIRECTORY"])
                .map_err(|error| {
                    error.help("run the query with --output FILE, or insert into an external table")
                })?;
            self.expect("TABLE")?;
        } else if self.eat("INTO") {
            self.eat("TABLE");
        } else {
            return Err(self.expected_one_of(&["INTO", "OVERWRITE"]));
        }
        let (table, partition) = (self.table()?, self.open_partition()?);
        let if_not_exists = overwrite && self.eat("IF NOT EXISTS");
        let columns = if self.at_subquery() || self.peek(1) == &Token::LParen {
            Vec::new()
        } else {
            self.column_names()?
        };
        let mark = self.mark();
        let mut block = if self.at("WITH") && ctes.is_empty() && from.is_none() {
            self.block()?
        } else {
            self.block_under(ctes, from, 0)?
        };
        if let Body::Values(rows) = &mut block.body {
            constants_as_text(rows);
        }
        Ok(Insert {
            table,
            overwrite,
            if_not_exists,
            partition,
            columns,
            query: self.finish(block, mark),
        })
    }

    /// `[(a, b)]`.
    pub(super) fn column_names(&mut self) -> Result<Vec<Name>> {
        if self.peek(0) != &Token::LParen {
            return Ok(Vec::new());
        }
        let names = self.tuple(Self::name)?;
        Name::check_distinct(&names)?;
        Ok(names)
    }

    /// Whether `(` and the first word of a query come next.
    pub(super) fn at_subquery(&self) -> bool {
        self.peek(0) == &Token::LParen && self.starts_query(1)
    }

    pub(super) fn starts_query(&self, ahead: usize) -> bool {
        match self.word(ahead) {
            Some("values") => self.peek(ahead + 1) == &Token::LParen,
            word => matches!(word, Some("select" | "with" | "from")),
        }
    }

    pub(super) fn block(&mut self) -> Result<Block> {
        self.nested(|grammar| {
            let first_table = grammar.tables.len();
            let ctes = grammar.ctes()?;
            grammar.block_under(&ctes, None, first_table)
        })
    }

    fn ctes(&mut self) -> Result<Arc<[Cte]>> {
        if !self.eat("WITH") {
            return Ok(Arc::default());
        }
        if self.word(1) != Some("as") {
            self.refuse("WITH", &["RECURSIVE"])?;
        }
        let ctes = self.list(|grammar| {
            let (name, columns) = (grammar.identifier()?, grammar.column_names()?);
            grammar.expect("AS")?;
            Ok(Cte {
                name,
                columns,
                block: grammar.parenthesized(Self::block)?,
            })
        })?;
        RELATIONS
            .check(ctes.len())
            .map_err(|error| error.at(self.here()))?;
        Name::check_distinct(ctes.iter().map(|cte| &cte.name))?;
        Ok(ctes.into())
    }

    /// Takes the names of `ctes` out of the tables that were noted from `first` on.
    fn forget_ctes(&mut self, ctes: &[Cte], first: usize) {
        if !ctes.is_empty() {
            let mut own = self.tables.split_off(first);
            own.retain(|table| {
                table.database.is_some() || ctes.iter().all(|cte| cte.name.text != table.table)
            });
            self.tables.append(&mut own);
        }
    }

    /// What follows WITH, and a leading FROM if that has been read.
    fn block_under(
        &mut self,
        ctes: &Arc<[Cte]>,
        from: Option<Arc<FromClause>>,
        first_table: usize,
    ) -> Result<Block> {
        let first = self.branch(from)?;
        let mut block = self.set_operations(first)?;
        block.ctes = Arc::clone(ctes);
        self.order_and_limit(&mut block)?;
        if self.at("UNION") {
            let error = Error::invalid(
                "ORDER BY, SORT BY and LIMIT can only follow the last branch of a UNION",
            );
            return Err(error.help("put this branch in parentheses").at(self.here()));
        }
        self.forget_ctes(ctes, first_table);
        Ok(block)
    }

    /// All set operators bind alike, from the left. A run of the same one stays flat.
    pub(super) fn set_operations(&mut self, mut left: Block) -> Result<Block> {
        let (mut levels, mut count) = (self.depth, 1);
        while let Some(word) = self.eat_any(&["UNION", "INTERSECT", "EXCEPT", "MINUS"]) {
            let next = match word {
                "UNION" => SetOperator::Union,
                "INTERSECT" => SetOperator::Intersect,
                _ => SetOperator::Except,
            };
            let next_all = self.eat_any(&["ALL", "DISTINCT"]) == Some("ALL");
            count += 1;
            RELATIONS
                .check(count)
                .map_err(|error| error.at(self.here()))?;
            let right = self.branch(None)?;
            match &mut left.body {
                Body::Set {
                    operator,
                    all,
                    branches,
                } if (*operator, *all) == (next, next_all) => branches.push(right),
                _ => {
                    levels += 1;
                    NESTING
                        .check(levels)
                        .map_err(|error| error.at(right.place.clone()))?;
                    let place = left.place.clone();
                    left = Block::plain(
                        Body::Set {
                            operator: next,
                            all: next_all,
                            branches: vec![left, right],
                        },
                        place,
                    );
                }
            }
        }
        Ok(left)
    }

    /// Goes on with a query that turns out to start with `first` in parentheses.
    pub(super) fn block_from(&mut self, first: Block) -> Result<Block> {
        let place = first.place.clone();
        let mut block = self.set_operations(Block::plain(Body::Nested(Box::new(first)), place))?;
        self.order_and_limit(&mut block)?;
        Ok(block)
    }

    fn branch(&mut self, mut from: Option<Arc<FromClause>>) -> Result<Block> {
        let place = self.here();
        let body = if from.is_none() && self.peek(0) == &Token::LParen {
            Body::Nested(Box::new(self.parenthesized(Self::block)?))
        } else if from.is_none() && self.eat("VALUES") {
            Body::Values(self.list(|grammar| grammar.tuple(Self::expr))?)
        } else {
            if from.is_none() {
                from = self.after("FROM", Self::relations)?;
            }
            Body::Select(Box::new(self.select(from)?))
        };
        Ok(Block::plain(body, place))
    }

    fn select(&mut self, from: Option<Arc<FromClause>>) -> Result<Select> {
        self.refuse("a script run by", &["MAP", "REDUCE"])?;
        self.expect("SELECT")?;
        if self.peek(1) == &Token::LParen {
            self.refuse("", &["TRANSFORM"])?;
        }
        let distinct = self.eat_any(&["DISTINCT", "ALL"]) == Some("DISTINCT");
        let items = self.list(Self::item)?;
        let from = match from {
            Some(from) => Some(self.lateral_views(from, &mut 0)?),
            None => self.after("FROM", Self::relations)?,
        };
        let filter = self.after("WHERE", Self::expr)?;
        let (group, grouping) = self
            .after("GROUP", Self::group_by)?
            .unwrap_or((Vec::new(), Grouping::Plain));
        let having = self.after("HAVING", Self::expr)?;
        let windows = self.after("WINDOW", |grammar| {
            grammar.list(|grammar| {
                let name = grammar.identifier()?;
                grammar.expect("AS")?;
                Ok((name, grammar.window()?))
            })
        })?;
        let windows = windows.unwrap_or_default();
        Name::check_distinct(windows.iter().map(|(name, _)| name))?;
        Ok(Select {
            distinct,
            items,
            from,
            filter,
            group,
            grouping,
            having,
            windows,
        })
    }

    fn item(&mut self) -> Result<Item> {
        if let Some(columns) = self.columns_item()? {
            return Ok(columns);
        }
        let expr = self.expr()?;
        let aliases = if self.eat("AS") {
            match self.peek(0) {
                Token::LParen => self.column_names()?,
                _ => vec![self.identifier()?],
            }
        } else if self.at_identifier() {
            vec![self.name()?]
        } else {
            Vec::new()
        };
        Ok(Item::Expr { expr, aliases })
    }

    /// `*`, `t.*`, `db.t.*`, or a pattern in the place of the star.
    fn columns_item(&mut self) -> Result<Option<Item>> {
        let qualifies = |at: usize| {
            matches!(self.peek(at), Token::Word(_)) && self.peek(at + 1) == &Token::Period
        };
        let last = [0, 2].into_iter().take_while(|at| qualifies(*at)).count() * 2;
        let pattern = match self.peek(last) {
            Token::Mul => None,
            Token::Word(word)
                if self.settings.column_patterns && !word.value.chars().all(is_word_part) =>
            {
                Some(word.value.clone())
            }
            _ => return Ok(None),
        };
        let mark = self.mark();
        let mut relation = None;
        while self.mark() < mark + last {
            relation = Some(self.name()?);
            self.advance();
        }
        self.advance();
        Ok(Some(Item::Columns {
            relation,
            pattern,
            place: self.since(mark),
        }))
    }

    fn group_by(&mut self) -> Result<(Vec<Expr>, Grouping)> {
        self.expect("BY")?;
        let by_position = self.settings.group_by_position;
        let key = |grammar: &mut Self| Ok(position(grammar.expr()?, by_position));
        if self.peek(1) == &Token::LParen
            && let Some(word) = self.eat_any(&["ROLLUP", "CUBE"])
        {
            return Ok((
                self.tuple(key)?,
                if word == "CUBE" {
                    Grouping::Cube
                } else {
                    Grouping::Rollup
                },
            ));
        }
        let keys = if self.at("GROUPING SETS") {
            Vec::new()
        } else {
            self.list(key)?
        };
        let keys = match <[Expr; 1]>::try_from(keys) {
            Ok([only]) => only.into_members(),
            Err(keys) => keys,
        };
        let grouping = match self.eat_any(&["WITH ROLLUP", "WITH CUBE", "GROUPING SETS"]) {
            Some("WITH ROLLUP") => Grouping::Rollup,
            Some("WITH CUBE") => Grouping::Cube,
            Some(_) => Grouping::Sets(self.tuple(|grammar| {
                if grammar.peek(0) == &Token::LParen && grammar.peek(1) == &Token::RParen {
                    return grammar.parenthesized(|_| Ok(Vec::new()));
                }
                Ok(grammar.expr()?.into_members())
            })?),
            None => Grouping::Plain,
        };
        Ok((keys, grouping))
    }

    fn order_and_limit(&mut self, block: &mut Block) -> Result<()> {
        if self.eat("ORDER") {
            self.expect("BY")?;
            block.order = self.order_keys()?;
            for key in &mut block.order {
                key.expr = position(key.expr.clone(), self.settings.order_by_position);
            }
        } else if self.eat("CLUSTER BY") {
            block.order = self.keys()?.into_iter().map(OrderKey::ascending).collect();
        } else {
            block.distribute = self.after("DISTRIBUTE BY", Self::keys)?.unwrap_or_default();
            block.order = self.after("SORT BY", Self::order_keys)?.unwrap_or_default();
        }
        if self.eat("LIMIT") {
            let mut fetch = self.integer::<u32>()?;
            let mut skip = self.after("OFFSET", Self::integer::<u32>)?;
            if skip.is_none() && self.eat_token(&Token::Comma) {
                (skip, fetch) = (Some(fetch), self.integer()?);
            }
            (block.skip, block.fetch) = (skip.unwrap_or(0) as usize, Some(fetch as usize));
        }
        Ok(())
    }

    /// `a, b` or `(a, b)`.
    pub(super) fn keys(&mut self) -> Result<Vec<Expr>> {
        Ok(self
            .list(Self::expr)?
            .into_iter()
            .flat_map(Expr::into_members)
            .collect())
    }

    /// NULL is the smallest value, unless the key says otherwise.
    pub(super) fn order_keys(&mut self) -> Result<Vec<OrderKey>> {
        let keys = self.list(|grammar| {
            let members = grammar.expr()?.into_members();
            let ascending = grammar.eat_any(&["ASC", "DESC"]) != Some("DESC");
            let nulls_first = grammar
                .eat_any(&["NULLS FIRST", "NULLS LAST"])
                .map_or(ascending, |w| w == "NULLS FIRST");
            Ok(members.into_iter().map(move |expr| OrderKey {
                expr,
                ascending,
                nulls_first,
            }))
        })?;
        Ok(keys.into_iter().flatten().collect())
    }
}

/// Given INTO and OVERWRITE for one table, Hive 2.3 appends for both, which nobody means.
fn check_same_mode(insert: &Insert, earlier: &[Insert]) -> Result<()> {
    let table = &insert.table;
    let clashes = |other: &Insert| {
        let databases = other.table.database.as_ref().zip(table.database.as_ref());
        other.overwrite != insert.overwrite
            && other.table.table == table.table
            && databases.is_none_or(|(a, b)| a == b)
    };
    if earlier.iter().any(clashes) {
        return Err(Error::unsupported(
            "writing one table with both INTO and OVERWRITE in one statement",
        )
        .help("Hive would append for both; use two statements")
        .at(table.place.clone()));
    }
    Ok(())
}

/// Reads a whole number as the position of a column, where the settings say so.
fn position(mut expr: Expr, enabled: bool) -> Expr {
    if enabled
        && let Kind::Number(digits) = &expr.kind
        && let Ok(position) = digits.parse()
    {
        expr.kind = Kind::Position(position);
    }
    expr
}

/// Hive reads the constants of INSERT .. VALUES as text, which it casts to the table's types: `1.10`
/// and `007` keep their digits in a STRING column. A column with a computed value is left typed.
fn constants_as_text(rows: &mut [Vec<Expr>]) {
    let text = |expr: &Expr| {
        let plain = |number: &str| !number.ends_with(char::is_alphabetic);
        Some(match &expr.kind {
            Kind::Null | Kind::Text(_) => expr.kind.clone(),
            Kind::Boolean(value) => Kind::Text(if *value { "TRUE" } else { "" }.to_owned()),
            Kind::Number(number) if plain(number) => Kind::Text(number.clone()),
            Kind::Call(call) if call.name.text == "negative" => match &call.args[..] {
                [
                    Expr {
                        kind: Kind::Number(number),
                        ..
                    },
                ] if plain(number) => Kind::Text(format!("-{number}")),
                _ => return None,
            },
            _ => return None,
        })
    };
    for column in 0..rows.iter().map(Vec::len).min().unwrap_or(0) {
        let texts: Option<Vec<_>> = rows.iter().map(|row| text(&row[column])).collect();
        for (row, kind) in rows.iter_mut().zip(texts.unwrap_or_default()) {
            row[column].kind = kind;
        }
    }
}
