//! Forms of SQL: which of them run incrementally, and which fall back.

use super::*;

#[test]
fn window_forms_run_by_key() {
    let lead = "nvl(date_sub(lead(s) over (partition by b, a order by s), 1), '9999-12-31')";
    let ranked = "select a, b, v, n, s, if(r = 1, '9999-12-31', date_sub('${dt}', 1)) from (
        select *, row_number() over (partition by a, b order by s desc) r from (
        select a, b, v, n, s from LIVE l union select a, b, v, 1 n, dt s from feed where dt = '${dt}') u) w";
    let open_only = lag_form()
        .replace("hist where dt = '${prev_dt}'", "LIVE l")
        .replace(LAG, &format!("cast({LAG} as string)"));
    for (seed, merge) in (10..).zip([
        lag_form(),
        lag_form(),
        lag_form().replace(LAG, lead),
        closed_and(ranked),
        closed_and(&open_only),
    ]) {
        takes(BY_KEY, seed, &merge);
    }
}

#[test]
fn join_forms_run_by_key() {
    let flipped = join_form().replace(
        &format!("{OLD} h left join {TODAY} t"),
        &format!("{TODAY} t right join {OLD} h"),
    );
    let flagged = join_form().replace(
        "h.n,",
        "case when t.b is not null and h.e > '2999-01-01' then 0 else h.n end,",
    );
    let full = format!(
        "select nvl(t.a, h.a), nvl(t.b, h.b), if(t.a is null, h.v, t.v), if(t.a is null, h.n, nvl(h.n, 0) + 1), nvl(t.dt, h.s), '9999-12-31'
         from LIVE h full join {TODAY} t on {ON}
         union all select h.a, h.b, h.v, h.n, h.s, cast(date_sub('${{dt}}', 1) as string) from LIVE h join {TODAY} t on {ON}"
    );
    let scratch = format!(
        "drop table if exists tmp; create table tmp (a string, b int, v string, n int, s string, e string) stored as parquet;
         insert overwrite table tmp {}; {}",
        join_form(),
        overwrite("select * from tmp")
    );
    let dynamic = format!(
        "insert overwrite table hist partition (dt) select *, '${{dt}}' from ({}) x",
        join_form()
    );
    for (seed, merge) in (20..).zip([
        join_form(),
        join_form(),
        flipped,
        flagged,
        closed_and(&full),
        scratch,
        dynamic,
    ]) {
        takes(BY_KEY, seed, &merge);
    }
}

#[test]
fn an_export_links_its_closed_rows() {
    let export = format!(
        "select nvl(h.a, t.a), nvl(h.b, t.b), nvl(h.v, t.v), 1, nvl(h.s, t.dt), if(t.dt is null, date_sub('${{dt}}', 1), '9999-12-31')
         from LIVE h full join {TODAY} t on {ON} and h.v <=> t.v"
    );
    takes(ALL_OPEN, 30, &closed_and(&export));
}

#[test]
fn what_cannot_be_proved_runs_plain_and_says_why() {
    let renamed = join_form().replace("h.v,", "nvl(m.name, h.v),").replace(
        " union all",
        " left join (select * from names where dt = '${dt}') m on m.v = h.v union all",
    );
    let variants = [
        (lag_form().replace("1), 1,", "1), 2,"), "LAG by 1"),
        (
            lag_form().replacen(
                "v, n, s,",
                "v, count(*) over (partition by a, b order by s), s,",
                1,
            ),
            "window",
        ),
        (
            lag_form().replace("partition by a, b", "partition by a"),
            "exactly the key",
        ),
        (renamed, "something other than its key"),
        (
            join_form().replace(" union all", " where h.e >= date_sub('${dt}', 2) union all"),
            "filter",
        ),
        (
            format!("select * from ({}) x where v = 'x'", lag_form()),
            "filter",
        ),
        (
            join_form().replace("h.a = t.a", "h.a = cast(t.a as int)"),
            "something other than its key",
        ),
        (
            join_form().replace("h.n,", "if(current_date > '2000-01-01', h.n, 0),"),
            "current_date()",
        ),
        (
            join_form().replace("h.n,", "if(rand() < 2, h.n, 0),"),
            "rand()",
        ),
        (
            join_form().replace("h.v,", "concat(h.v, '+'),"),
            "may change `v`",
        ),
    ];
    for (seed, (merge, cause)) in (40..).zip(variants) {
        let (_, ran) = same_both_ways(seed, &merge, "allow_purge = true", |_| {});
        assert_ne!(ran.code, Some(2), "{}", ran.stderr);
        // An audit stops some of these at once, and the cause is then told for a history that has closed rows.
        let told = project(seed, &merge, "allow_purge = true\ninit_day = 'last'");
        run_fast(&told, &[]).ok();
        told.lalian(&["explain"]).ok().prints(PLAIN).prints(cause);
    }
}

#[test]
fn the_open_end_may_be_asked_for_in_the_join() {
    let merge = format!(
        "select h.a, h.b, h.v, h.n, h.s, if(t.a is null, h.e, date_sub('${{dt}}', 1))
         from {OLD} h left join {TODAY} t on {ON} and h.e = '9999-12-31' union all {NEW}"
    );
    takes(BY_KEY, 100, &merge);
    // Without it, closed rows of the day's keys get a new end too.
    let careless = merge.replace(" and h.e = '9999-12-31'", "");
    let (_, ran) = same_both_ways(100, &careless, "", |sandbox| {
        (5..=6).for_each(|day| deliver(sandbox, day, "0,1,x"));
    });
    ran.exits(3);
}

#[test]
fn a_scratch_table_that_names_no_format_takes_that_of_the_target() {
    let query = join_form().replace(CLOSE, &format!("{CLOSE} e"));
    let query = query.replace("1, dt, '9999-12-31'", "1 n, dt s, '9999-12-31' e");
    let copy = overwrite("select * from tmp");
    let merge = format!("drop table if exists tmp; create table tmp as {query}; {copy}");
    let sandbox = went(BY_KEY, same_both_ways(101, &merge, "", |_| {}));
    sandbox.sql("show create table tmp").ok().prints("Parquet");

    let text = merge.replace("tmp as", "tmp stored as textfile as");
    let (sandbox, ran) = same_both_ways(101, &text, "", |_| {});
    ran.ok();
    sandbox
        .sql("show create table tmp")
        .ok()
        .prints("TextInput");
}

#[test]
fn adding_to_an_empty_table_is_as_good_as_overwriting_it() {
    let create =
        "create table if not exists tmp (a string, b int, v string, n int, s string, e string)
        stored as parquet; truncate table tmp";
    let copy = overwrite("select * from tmp");
    let at_once = format!("{create}; insert into tmp {}; {copy}", join_form());
    let in_two = at_once.replace(" union all ", "; insert into tmp ");
    let direct = overwrite(&lag_form()).replace("overwrite", "into");
    for (seed, merge) in (102..).zip([at_once, in_two, direct]) {
        takes(BY_KEY, seed, &merge);
    }
}

#[test]
fn the_date_of_the_run_may_go_into_new_rows() {
    let stamp = "if(current_date > '2000-01-01', 2, 3)";
    takes(
        BY_KEY,
        105,
        &join_form().replace("v, 1, dt", &format!("v, {stamp}, dt")),
    );
    takes(
        BY_KEY,
        106,
        &lag_form().replace("1 n", &format!("{stamp} n")),
    );
}

#[test]
fn a_flag_may_follow_from_the_next_version() {
    let flagged = |flag: &str| {
        format!("select a, b, v, {flag}, s, e from (select a, b, v, s, {LAG} e from {VERSIONS}) w")
    };
    let merge = flagged("if(e = '9999-12-31', 1, 0)");
    let sandbox = went(BY_KEY, same_both_ways(107, &merge, "", |_| {}));
    let wrong = "select * from hist where dt = '2024-03-07' and (n = 1) <> (e = '9999-12-31')";
    assert_eq!(sandbox.rows(wrong), [""; 0]);

    // An edit to the flag reaches the rows that the day does not touch.
    let edited = same_both_ways(108, &merge, "", |sandbox| {
        sandbox.edit("sql/p/merge.sql", "1, 0)", "1, -1)");
    });
    went(BY_KEY, edited);
    // An age changes from day to day, in every row.
    let (_, ran) = same_both_ways(109, &flagged("datediff('${dt}', e)"), "", |_| {});
    ran.ok();
}

#[test]
fn sql_that_reads_several_days_of_the_target_runs_plain() {
    let two_days = "(select * from hist where dt between date_sub('${dt}', 2) and '${prev_dt}')";
    // The day before is empty, so its partition has the very files of the one before that.
    let (_, ran) = same_both_ways(110, &join_form(), "", |sandbox| {
        sandbox.write("warehouse/feed/dt=2024-03-05/rows", "");
        run_fast(sandbox, &["--through", "2024-03-05"]).ok();
        sandbox.edit("sql/p/merge.sql", OLD, two_days);
        sandbox.lalian(&["explain"]).ok().prints(PLAIN);
    });
    ran.exits(3).says("2024-03-06");

    let all_days = lag_form().replace(
        "select a, b, v, n, s from hist where dt = ",
        "select distinct a, b, v, n, s from hist where dt <= ",
    );
    let (sandbox, ran) = same_both_ways(111, &all_days, "", |_| {});
    ran.ok();
    sandbox.lalian(&["explain"]).ok().prints(PLAIN);
}

#[test]
fn a_write_to_the_partition_of_another_day_is_refused() {
    let fixed = overwrite(&join_form()).replacen("${dt}", "${prev_dt}", 1);
    let dynamic = format!(
        "insert overwrite table hist partition (dt)
         select *, if(s = '${{dt}}', '${{dt}}', '${{prev_dt}}') from ({}) x",
        join_form()
    );
    for merge in [fixed, dynamic] {
        let (sandbox, ran) = same_both_ways(112, &join_form(), "", |sandbox| {
            sandbox.write("sql/p/merge.sql", &merge);
        });
        ran.exits(2).says("only its own");
        assert_eq!(
            sandbox.rows("select max(dt), max(s) from hist"),
            ["2024-03-04\t2024-03-04"]
        );
    }
}
