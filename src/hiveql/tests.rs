//! From text to a plan or an error, over a small catalog.

use std::sync::Arc;
use std::thread::{self, JoinHandle};

use chrono::DateTime;
use datafusion::arrow::datatypes::Schema;
use datafusion::logical_expr::{LogicalPlan, LogicalTableSource};

use super::*;
use crate::error::{Error, Result, Source};
use crate::types::{Column, TableName};

const CATALOG: &str = "
    create table t (id int, name string, dt string, tags array<string>, pos struct<x:int,y:int>);
    create table u (id bigint, day date);
    create view v as select id from u;
    create view broken as select gone from u;
    create view circle as select * from circle;";

struct Catalog;

impl Tables for Catalog {
    fn relation(&self, name: &TableName) -> Result<Option<Relation>> {
        Ok(read_all(CATALOG)
            .into_iter()
            .find_map(|parsed| match parsed.unwrap().statement {
                Statement::CreateTable(table) if table.name.resolve("default") == *name => {
                    let schema = Schema::new(
                        table
                            .columns
                            .iter()
                            .map(Column::to_field)
                            .collect::<Vec<_>>(),
                    );
                    Some(Relation::Table(Arc::new(LogicalTableSource::new(
                        Arc::new(schema),
                    ))))
                }
                Statement::CreateView(view) if view.name.resolve("default") == *name => {
                    Some(Relation::View {
                        sql: view.sql,
                        database: "default".to_owned(),
                        columns: Vec::new(),
                    })
                }
                _ => None,
            }))
    }

    fn names(&self, _: &str) -> Vec<String> {
        vec!["broken".to_owned()]
    }

    fn as_of(&self, name: &TableName, _: &str) -> Result<LogicalPlan> {
        Err(Error::invalid(format!("{name} is no zipper table")))
    }
}

pub(super) fn read_with(script: &str, variables: &Variables) -> Vec<Result<Parsed>> {
    let mut script = Script::new(Arc::new(Source {
        name: "test.sql".to_owned(),
        text: script.to_owned(),
    }));
    std::iter::from_fn(|| script.next_statement(variables)).collect()
}

pub(super) fn read_all(script: &str) -> Vec<Result<Parsed>> {
    let mut variables = Variables::default();
    variables.set_var("long", "'一个很长的值, and more'");
    variables.set_var("wrong", "1 + nmae");
    read_with(script, &variables)
}

/// The plans of all the queries in `script`.
pub(super) fn plan(script: &str) -> Result<Vec<Planned>> {
    let options = PlanOptions {
        zone: "UTC".parse()?,
        now: DateTime::UNIX_EPOCH,
        database: "default".to_owned(),
    };
    let mut queries = Vec::new();
    for parsed in read_all(script) {
        match parsed?.statement {
            Statement::Query(query) => queries.push(query),
            Statement::Insert(inserts) => {
                queries.extend(inserts.into_iter().map(|insert| insert.query))
            }
            _ => {}
        }
    }
    queries
        .iter()
        .map(|query| plan_query(query, &Catalog, &options))
        .collect()
}

/// Runs `work` with as much stack as the program gives its threads.
pub(super) fn on_big_stack(work: impl FnOnce() + Send + 'static) -> JoinHandle<()> {
    thread::Builder::new()
        .stack_size(64 << 20)
        .spawn(work)
        .unwrap()
}

/// Each script marks the words at fault with `«»`, and comes with a part of the error's text.
#[track_caller]
fn assert_faults(unsupported: bool, cases: &[(&str, &str)]) {
    for (marked, words) in cases {
        let Err(Error::Sql(error)) = plan(&marked.replace(['«', '»'], "")) else {
            panic!("no error in {marked}");
        };
        let place = error.place.as_ref().unwrap();
        let (text, range) = (&place.source.text, &place.range);
        let found = format!(
            "{}«{}»{}",
            &text[..range.start],
            &text[range.clone()],
            &text[range.end..]
        );
        assert_eq!(found, *marked, "{error}");
        assert!(error.to_string().contains(words), "{marked}: {error}");
        assert_eq!(error.unsupported, unsupported, "{error}");
    }
}

#[test]
fn errors_point_at_the_text_as_written() {
    assert_faults(
        false,
        &[
            (
                "select '订单', ${long}, /* 注释 */ «nmae» from t",
                "1:32: there is no column `nmae` (did you mean `name`?)",
            ),
            (
                "select 1;\n-- 注释\nselect ${long}, «${wrong}», 2 from t",
                "3:17: there is no column `nmae`",
            ),
            (
                "select ${long},\n  '«${lung}»'",
                "2:4: the variable ${lung} is not defined (did you mean `long`?)",
            ),
            ("select 1«，» 2", "write the ASCII character ,"),
            ("select «'»a;\nselect 2", "never closed"),
            ("select 1 «/»* a;", "never closed"),
            ("select id from t\n«select» 2", "is a `;` missing"),
            ("select id, «from» t", "expected an expression"),
            (
                "select id from t «where»",
                "expected an expression after `where`",
            ),
            ("«selct» 1", "did you mean `SELECT`?"),
            ("select * from (select 1«)»", "a name for the subquery"),
            ("select 1 limit 1 «union» all select 2", "parentheses"),
        ],
    );
}

#[test]
fn a_wrong_name_gets_a_near_one() {
    assert_faults(
        false,
        &[
            ("select * from «brokn»", "did you mean `broken`?"),
            (
                "with recent as (select 1) select * from «recnt»",
                "did you mean `recent`?",
            ),
            ("select «coalese»(id, 1) from t", "did you mean `coalesce`?"),
            ("select a.«nam» from t a", "did you mean `name`?"),
            ("select a.«day» from t a, u b", "did you mean `b.day`?"),
            ("select «t».id from t a", "FROM has a"),
            (
                "select «id» from t join u on t.id = u.id",
                "write t.id or u.id",
            ),
            ("select «id» from (select id, id from t) q", "ambiguous"),
            (
                "select «u».id from t left semi join u on t.id = u.id",
                "no table or alias `u`",
            ),
            (
                "select rank() over «win» from t window wind as (order by id)",
                "did you mean `wind`?",
            ),
            (
                "select * from «broken»",
                "in the view default.broken: there is no column `gone`",
            ),
            ("select * from «circle»", "in terms of itself"),
            (
                "with a as (select * from b), b as (select * from «a») select * from a",
                "in terms of itself",
            ),
        ],
    );
}

#[test]
fn what_hive_rejects_is_rejected() {
    assert_faults(
        false,
        &[
            (
                "select max(name), id + 1, «name» from t group by id + 1",
                "neither in GROUP BY",
            ),
            (
                "select «id», count(*) from t group by 1",
                "neither in GROUP BY",
            ),
            ("select id from t where «count»(*) > 1", "use HAVING"),
            (
                "select id from t where «rank»() over (order by id) = 1",
                "subquery",
            ),
            (
                "select max(«sum»(id)) from t",
                "cannot be used in an aggregate",
            ),
            ("select id from t where «id + 1»", "must be boolean"),
            ("select id, «explode»(tags) from t", "LATERAL VIEW"),
            (
                "select 1 from t lateral view «explode(tags)» e as a, b",
                "AS names 2",
            ),
            (
                "select id, name from t union all «select» id from u",
                "has 1 columns, but the first has 2",
            ),
            (
                "select 1, name from t union all select 2, «day» from u",
                "date in this branch but string",
            ),
            (
                "select distinct id from t order by «name»",
                "among the selected columns",
            ),
            ("select id from t order by «2»", "no column 2"),
            (
                "select «id in (select id from u)» from t",
                "use it in WHERE",
            ),
            (
                "select 1 from t where «nvl(id in (select id from u), true)»",
                "only by AND, OR and NOT",
            ),
            ("select 1 from t «join» t", "names two tables"),
            ("select «date '2023-02-29'»", "is not a date"),
            (
                "create table x (a int, b «strng»)",
                "did you mean `string`?",
            ),
            (
                "create table x (a int) partitioned by («A» string)",
                "given twice",
            ),
            ("create table x (a varchar«(0)»)", "from 1 to 65535"),
            (
                "create table x (a int) «partitiond» by (b int)",
                "did you mean `PARTITIONED`?",
            ),
            ("alter table x add partition (dt=2024«-»01-01)", "in quotes"),
            ("truncate table x partition («dt»)", "needs a value"),
        ],
    );
}

#[test]
fn what_only_hive_runs_is_refused_by_name() {
    assert_faults(
        true,
        &[
            (
                "select 1;\n«merge» into t using u on true when matched then delete",
                "2:1: MERGE is not supported",
            ),
            ("«update» t set id = 1", "UPDATE"),
            ("«delete» from t", "DELETE"),
            ("select «transform»(id) using 'cat' from t", "TRANSFORM"),
            ("from t «reduce» id using 'cat'", "REDUCE"),
            (
                "create «temporary function» f as 'a.B'",
                "CREATE TEMPORARY FUNCTION",
            ),
            ("«add» jar /a/b.jar", "ADD JAR"),
            ("select «reflect»('a', 'b')", "Java"),
            ("create table x (a int) «stored by» 'h'", "storage handler"),
            ("«!ls» /", "shell command"),
            ("«dfs» -ls /", "dfs"),
            (
                "insert overwrite «local directory» '/d' select 1",
                "INSERT OVERWRITE LOCAL DIRECTORY",
            ),
            ("select * from t «tablesample»(1 rows)", "TABLESAMPLE"),
            ("select * from t «natural join» u", "NATURAL JOIN"),
            ("alter table t «concatenate»", "CONCATENATE"),
            ("create table x (a «uniontype»<int>)", "UNIONTYPE"),
            ("show «locks»", "SHOW LOCKS"),
            (
                "from t insert overwrite table u select 1 insert into «u» select 2",
                "INTO and OVERWRITE",
            ),
        ],
    );
}

#[test]
fn every_way_to_grow_meets_a_limit() {
    let nest = |open: &str, core: &str, close: &str, n| {
        format!("{}{core}{}", open.repeat(n), close.repeat(n))
    };
    let ctes = |n, body: &str| {
        let each = (1..=n)
            .map(|i: usize| format!(", c{i} as ({})", body.replace('#', &format!("c{}", i - 1))));
        format!(
            "with c0 as (select id from t){} select * from c{n}",
            each.collect::<String>()
        )
    };
    let many = 5_000;
    let cases = [
        (
            format!("select '{}'", "x".repeat(5 << 20)),
            "bytes in a statement",
        ),
        (
            format!("select {}", nest("(", "1", ")", many)),
            "levels of nesting",
        ),
        (
            format!("select {}", nest("abs(", "1", ")", many)),
            "levels of nesting",
        ),
        (
            format!("select {}", nest("not ", "true", "", many)),
            "levels of nesting",
        ),
        (
            format!("select {}", nest("case when true then ", "1", " end", many)),
            "levels of nesting",
        ),
        (nest("(", "select 1", ")", many), "levels of nesting"),
        (
            nest("select * from (", "select 1", ") q", many),
            "levels of nesting",
        ),
        (
            format!("select 1 from {}", nest("(", "t", ")", many)),
            "levels of nesting",
        ),
        (
            format!("create table x (a {})", nest("array<", "int", ">", many)),
            "levels of nesting",
        ),
        (
            format!(
                "select 1{}",
                " union select 1 union all select 1".repeat(many)
            ),
            "levels of nesting",
        ),
        (
            format!("select id{} from t", " + 1".repeat(many)),
            "operators in one chain",
        ),
        (
            format!("select true{}", " or false and true".repeat(many)),
            "terms joined",
        ),
        (
            format!("select tags{} from t", "[0].a".repeat(many)),
            "operators in one chain",
        ),
        (
            format!(
                "select {}",
                nest("(select ", "1", &format!("{})", "+1".repeat(150)), 9)
            ),
            "operators in one chain",
        ),
        (
            format!("select 1{}", " union all select 1".repeat(many)),
            "SELECTs and joins",
        ),
        (
            format!("select 1 from t{}", " join t".repeat(many)),
            "joins and lateral views",
        ),
        (
            format!(
                "select 1 from t{}",
                " lateral view explode(tags) e".repeat(many)
            ),
            "joins and lateral views",
        ),
        (
            format!(
                "select {} from t",
                nest("if(id > 0, 1 + ", "id", ", 0)", 30)
            ),
            "parts in one expression",
        ),
        (ctes(200, "select * from #"), "levels of nesting"),
        (ctes(30, "select a.id from # a, # b"), "SELECTs and joins"),
        (
            ctes(30, &format!("select id{} id from #", "+1".repeat(150))),
            "operators stacked",
        ),
    ];
    let worker = on_big_stack(move || {
        for (script, limit) in cases {
            let error = plan(&script).unwrap_err().to_string();
            assert!(
                error.contains("more than") && error.contains(limit),
                "{}: {error}",
                &script[..40]
            );
        }
    });
    worker.join().unwrap();
}

#[test]
fn a_plain_query_has_a_plain_plan() {
    let planned =
        plan("select ID, name as n from t where dt = 'x' union all select id, dt from t").unwrap();
    let expected = "\
Union
  Projection: default.t.id, default.t.name AS n
    Filter: default.t.dt = Utf8(\"x\")
      TableScan: default.t
  Projection: default.t.id, default.t.dt AS n
    TableScan: default.t";
    assert_eq!(planned[0].plan.to_string(), expected);
}

#[test]
fn columns_have_hives_names() {
    let planned =
        plan("select ID, t.id, id + 1, pos.x, (dt), u.* from t, (select 1, 2 b) u").unwrap();
    assert_eq!(planned[0].names, ["id", "id", "_c2", "x", "dt", "_c0", "b"]);
    assert_eq!(
        planned[0].headers,
        ["id", "t.id", "_c2", "x", "dt", "u._c0", "u.b"]
    );
}

#[test]
fn each_insert_knows_the_tables_that_it_reads() {
    let script = "with c as (select * from d.a) from c join as_of('z', '1') \
                  insert into x select 1 where 1 in (select 1 from b) insert into y select (select 1 from c)";
    let Statement::Insert(inserts) = read_all(script).remove(0).unwrap().statement else {
        panic!()
    };
    let tables = |insert: &Insert| {
        insert
            .query
            .tables()
            .iter()
            .map(ToString::to_string)
            .collect::<Vec<_>>()
    };
    assert_eq!(
        inserts.iter().map(tables).collect::<Vec<_>>(),
        [vec!["d.a", "z", "b"], vec!["d.a", "z"]]
    );
}
