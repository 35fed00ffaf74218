//! The tree of a query, as it was written.
//!
//! Every node that can be at fault keeps its [`Place`]. An operator is a call under Hive's name for
//! it, so `a + 1` and `abs(a)` are typed by the same table. The parser bounds the tree's height.

use std::sync::Arc;

use datafusion::logical_expr::{JoinType, WindowFrame};

use super::parse;
use super::text::Text;
use super::{Name, TableRef};
use crate::error::{Place, Result, Source};
use crate::types::HiveType;

/// A query that is complete in itself, ready for [`plan_query`](super::plan_query).
#[derive(Debug, Clone)]
pub struct Query {
    pub(super) root: Arc<Block>,
    pub(super) tables: Vec<TableRef>,
    pub(super) place: Place,
}

/// A call of `as_of('table', 'day')`.
#[derive(Debug, Clone)]
pub(super) struct AsOf {
    /// The zipper table.
    pub table: TableRef,
    /// The day as it was typed.
    pub day: String,
}

impl Query {
    /// Reads a query in which no variable is left to fill in. `name` stands for the file in errors.
    pub fn parse(name: &str, sql: &str) -> Result<Self> {
        parse::query(&Text::verbatim(Source {
            name: name.to_owned(),
            text: sql.to_owned(),
        }))
    }

    /// Where the query stands.
    pub fn place(&self) -> Place {
        self.place.clone()
    }

    /// The tables and views that it names, also in `as_of`, without its own CTEs.
    pub fn tables(&self) -> Vec<TableRef> {
        self.tables.clone()
    }
}

/// `[WITH ..] body [ORDER BY ..] [LIMIT ..]`.
#[derive(Debug)]
pub(super) struct Block {
    pub ctes: Arc<[Cte]>,
    pub body: Body,
    /// ORDER, SORT or CLUSTER BY: with one reducer they are the same.
    pub order: Vec<OrderKey>,
    /// DISTRIBUTE BY, which changes no result.
    pub distribute: Vec<Expr>,
    pub skip: usize,
    pub fetch: Option<usize>,
    /// Its first word.
    pub place: Place,
}

#[derive(Debug)]
pub(super) struct Cte {
    pub name: Name,
    pub columns: Vec<Name>,
    pub block: Block,
}

#[derive(Debug)]
pub(super) enum Body {
    Select(Box<Select>),
    Values(Vec<Vec<Expr>>),
    /// A query in parentheses.
    Nested(Box<Block>),
    /// Two or more branches under one operator.
    Set {
        operator: SetOperator,
        all: bool,
        branches: Vec<Block>,
    },
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum SetOperator {
    Union,
    Intersect,
    Except,
}

#[derive(Debug)]
pub(super) struct Select {
    pub distinct: bool,
    pub items: Vec<Item>,
    pub from: Option<Arc<FromClause>>,
    pub filter: Option<Expr>,
    pub group: Vec<Expr>,
    pub grouping: Grouping,
    pub having: Option<Expr>,
    pub windows: Vec<(Name, Window)>,
}

#[derive(Debug)]
pub(super) enum Grouping {
    Plain,
    Rollup,
    Cube,
    Sets(Vec<Vec<Expr>>),
}

#[derive(Debug)]
pub(super) enum Item {
    /// `*` or `t.*`; with a pattern, `` t.`(dt)?+.+` ``.
    Columns {
        relation: Option<Name>,
        pattern: Option<String>,
        place: Place,
    },
    /// Only a table function has several aliases.
    Expr { expr: Expr, aliases: Vec<Name> },
}

#[derive(Debug)]
pub(super) enum FromClause {
    Named {
        rows: Rows,
        alias: Name,
        columns: Vec<Name>,
    },
    Join {
        left: Arc<Self>,
        right: Arc<Self>,
        kind: JoinType,
        on: JoinOn,
        place: Place,
    },
    /// `input LATERAL VIEW [OUTER] call alias AS columns`.
    Lateral {
        input: Arc<Self>,
        outer: bool,
        call: Expr,
        alias: Name,
        columns: Vec<Name>,
    },
}

#[derive(Debug)]
pub(super) enum Rows {
    Table(TableRef),
    AsOf(AsOf),
    Subquery(Box<Block>),
}

#[derive(Debug)]
pub(super) enum JoinOn {
    Nothing,
    Condition(Expr),
    Using(Vec<Name>),
}

#[derive(Debug, Clone)]
pub(super) struct OrderKey {
    pub expr: Expr,
    pub ascending: bool,
    pub nulls_first: bool,
}

#[derive(Debug, Clone, Default)]
pub(super) struct Window {
    /// The named window that this one is, or adds to.
    pub base: Option<Name>,
    pub partition: Vec<Expr>,
    pub order: Vec<OrderKey>,
    pub frame: Option<WindowFrame>,
}

#[derive(Debug, Clone)]
pub(super) struct Expr {
    pub kind: Kind,
    pub place: Place,
    /// The longest way down to a leaf, through subqueries too.
    pub height: usize,
}

#[derive(Debug, Clone)]
pub(super) enum Kind {
    Null,
    Boolean(bool),
    /// With its suffix, in upper case.
    Number(String),
    Text(String),
    /// `DATE '2024-02-29'`.
    Typed(HiveType, String),
    /// A column; or, before a dot, perhaps a table.
    Name(String),
    /// `t.column` or `column.field`: only the scope tells which.
    Dot(Box<Expr>, Name),
    /// `2` in ORDER BY or GROUP BY, where it means the second column.
    Position(usize),
    Call(Box<Call>),
    Cast(Box<Expr>, HiveType),
    /// A value and its unit, such as `day`.
    Interval(Box<Expr>, &'static str),
    Exists(Arc<Block>),
    InQuery(Box<Expr>, Arc<Block>),
    Scalar(Arc<Block>),
}

#[derive(Debug, Clone)]
pub(super) struct Call {
    pub name: Name,
    pub args: Vec<Expr>,
    pub distinct: bool,
    /// `f(*)`.
    pub star: bool,
    pub over: Option<Window>,
}

impl OrderKey {
    pub fn ascending(expr: Expr) -> Self {
        Self {
            expr,
            ascending: true,
            nulls_first: true,
        }
    }
}

impl Expr {
    /// The name under which `(a, b)` is a call.
    pub const TUPLE: &str = "()";

    /// `a` and `b` of `(a, b)`; anything else is its own one member.
    pub fn members(&self) -> &[Self] {
        match &self.kind {
            Kind::Call(call) if call.name.text == Self::TUPLE => &call.args,
            _ => std::slice::from_ref(self),
        }
    }

    pub fn into_members(self) -> Vec<Self> {
        self.members().to_vec()
    }
}

impl Block {
    /// Where the column with this index is written, as nearly as can be told.
    pub fn item_place(&self, index: usize) -> Place {
        if let Body::Select(select) = &self.body
            && let Some(items) = select.items.get(..=index)
            && items.iter().all(|item| matches!(item, Item::Expr { .. }))
            && let Some(Item::Expr { expr, .. }) = items.last()
        {
            return expr.place.clone();
        }
        self.place.clone()
    }
}
