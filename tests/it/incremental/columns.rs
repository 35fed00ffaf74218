//! The target's columns and format: their types, and edits to them between days.

use super::*;

const TABLES: &str = "sql/tables.sql";
const INIT: &str = "sql/p/init.sql";
const MERGE: &str = "sql/p/merge.sql";
const HIST: &str = "hist (a string, b int, v string, n int, s string, e string)";

/// A [`project`] with these edits to its declarations.
fn declaring(seed: u64, merge: &str, edits: &[(&str, &str)]) -> Sandbox {
    let sandbox = project(seed, merge, "");
    for (old, new) in edits {
        sandbox.edit(TABLES, old, new);
    }
    sandbox
}

#[test]
fn a_column_added_or_changed_costs_one_plain_day() {
    let added = |sandbox: &Sandbox| {
        sandbox
            .edit(TABLES, "e string)", "e string, w string)")
            .edit(MERGE, CLOSE, &format!("{CLOSE}, h.w"))
            .edit(MERGE, "dt, '9999-12-31'", "dt, '9999-12-31', upper(v)");
    };
    let widened = |sandbox: &Sandbox| {
        sandbox.edit(TABLES, "n int", "n bigint");
    };
    let edits: [&dyn Fn(&Sandbox); 2] = [&added, &widened];
    for (seed, edit) in (130..).zip(edits) {
        let built = same_both_ways(seed, &join_form(), "", |sandbox| {
            edit(sandbox);
            sandbox
                .lalian(&["explain"])
                .ok()
                .prints(PLAIN)
                .prints("other columns");
        });
        went(BY_KEY, built);
    }
}

#[test]
fn a_window_over_varchar_columns_runs_by_key() {
    let varchar = HIST.replace("string", "varchar(10)");
    let make = || declaring(132, &lag_form(), &[(HIST, &varchar)]);
    went(BY_KEY, both_ways(make, |_| {}));
}

#[test]
fn an_int_key_may_meet_a_bigint() {
    let bigint = [("feed (a string, b int", "feed (a string, b bigint")];
    for (seed, merge) in [(133, join_form()), (134, lag_form())] {
        let make = || declaring(seed, &merge, &bigint);
        went(BY_KEY, both_ways(make, |_| {}));
        // As an INT this is 1, which it does not equal in the join.
        let (_, ran) = both_ways(make, |sandbox| deliver(sandbox, 6, "0,4294967297,x"));
        ran.exits(3).says("2024-03-06");
    }
}

#[test]
fn an_inclusive_end_lasts_all_its_day_beside_a_timestamp_start() {
    let at_ten = "cast(concat(dt, ' 10:00:00') as timestamp)";
    let merge = join_form().replace("1, dt,", &format!("1, {at_ten},"));
    let make = || {
        let sandbox = declaring(135, &merge, &[("s string", "s timestamp")]);
        (5..=6).for_each(|day| deliver(&sandbox, day, "k,0,x"));
        sandbox
    };
    let sandbox = went(BY_KEY, both_ways(make, |_| {}));
    let as_of = ["snapshot", "hist", "--as-of", "2024-03-05"];
    sandbox
        .lalian(&as_of)
        .ok()
        .prints("k\t0\tx\t1\t2024-03-05 10:00:00\t2024-03-05\t");

    let (_, ran) = both_ways(make, |sandbox| {
        sandbox.edit(MERGE, "date_sub('${dt}', 1)", "'${dt}'");
    });
    ran.exits(3).says("2024-03-06").says("overlap");
}

#[test]
fn a_key_that_text_reads_back_as_null_is_stopped() {
    let text = "row format delimited null defined as '' stored as textfile";
    let make = || declaring(136, &join_form(), &[("stored as parquet", text)]);
    went(BY_KEY, both_ways(make, |_| {}));
    let (_, ran) = both_ways(make, |sandbox| deliver(sandbox, 6, ",0,x"));
    ran.exits(3).says("2024-03-06").says("NULL in the key");
}

#[test]
fn a_key_that_goes_to_the_default_partition_is_stopped() {
    let into = |query: &str| {
        format!(
            "insert overwrite table hist partition (dt = '${{dt}}', a)
             select b, v, n, s, e, a from ({query}) x"
        )
    };
    let first = NEW.replace("1, dt, '9999-12-31'", "1 n, dt s, '9999-12-31' e");
    let merge = into(
        &join_form()
            .replace(CLOSE, &format!("{CLOSE} e"))
            .replace(NEW, &first),
    );
    let make = || {
        let edits = [
            ("hist (a string, ", "hist ("),
            ("string) stored", "string, a string) stored"),
        ];
        let sandbox = declaring(137, &merge, &edits);
        sandbox.write(INIT, into(&first));
        sandbox
    };
    for row in [",0,x", "\\N,0,x"] {
        let (sandbox, ran) = both_ways(make, |sandbox| deliver(sandbox, 6, row));
        ran.exits(3).says("2024-03-06").says("NULL in the key");
        sandbox.lalian(&["explain"]).ok().prints(BY_KEY);
    }
}

#[test]
fn a_patched_file_keeps_the_columns_that_the_query_only_carries() {
    let nested = "e string, l array<string>, m map<string,int>, r struct<x:string,y:array<int>>)";
    let values = "if(b = 0, null, array(v, a)), if(b = 1, null, map(a, b)),
        if(b = 2, null, named_struct('x', v, 'y', array(b, null)))";
    let new = NEW.replace("'9999-12-31'", &format!("'9999-12-31', {values}"));
    let carried = join_form()
        .replace(CLOSE, &format!("{CLOSE}, h.l, h.m, h.r"))
        .replace(NEW, &new);
    // A column that an expression looks at has to be read, and one that changes has to be written.
    let closing = "t.a is not null and h.e = '9999-12-31'";
    let looked_at = carried.replace(
        "h.n,",
        &format!("if({closing}, size(h.l) + length(h.v), h.n),"),
    );
    let changed = carried.replace("h.l,", &format!("if({closing}, array(h.r.x), h.l),"));
    let windowed = format!(
        "select a, b, v, n, s, {LAG}, l, m, r from (
         select a, b, v, n, s, l, m, r from {OLD} h
         union all select a, b, v, 1 n, dt s, {values} from {TODAY} t) u"
    );
    for (seed, merge) in (140..).zip([carried, looked_at, changed, windowed]) {
        let make = || {
            let sandbox = declaring(seed, &merge, &[("e string)", nested)]);
            sandbox.write(INIT, overwrite(&new));
            for day in 2..=DAYS {
                deliver(&sandbox, day, &format!("{day},0,x {day},1,\\N {day},2,y"));
            }
            sandbox
        };
        let sandbox = went(BY_KEY, both_ways(make, |_| {}));
        // A split would have given the closed rows a file of their own.
        let files = |day| {
            sandbox
                .names(format!("warehouse/hist/dt=2024-03-0{day}"))
                .len()
        };
        assert_eq!(files(4), files(3) + 1, "{merge}");
    }
}
