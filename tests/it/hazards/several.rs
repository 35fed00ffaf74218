//! Several sources of one pipeline, and pipelines that feed each other.

use crate::zipper::{LAG, LEFT_JOIN, Zipper, builds_nothing, d};

/// The lag template, feeding a pipeline that keeps each order's customer in lower case.
fn chain(days: &[&str], upstream_key: (&str, &str)) -> Zipper {
    let zipper = Zipper::new(LAG, days);
    zipper.set(upstream_key.0, upstream_key.1);
    let downstream = "[pipeline.buyers]\nsources = ['order_history']\ntarget = 'buyers'\n\
        key = ['id']\nstart = 's'\nend = 'e'\nday_format = 'yyyyMMdd'\nend_inclusive = false\n";
    zipper.write("lalian.toml", zipper.read("lalian.toml") + downstream);
    zipper.write(
        "sql/buyers.sql",
        "CREATE TABLE buyers (id string, name string, s string, e string)",
    );
    let today = "SELECT order_id, lower(customer_id), dt, NULL FROM order_history \
        WHERE dt = '${dt}' AND start_date = dt";
    zipper.write(
        "sql/buyers/init.sql",
        format!("INSERT OVERWRITE TABLE buyers {today}"),
    );
    let merge = format!(
        "INSERT OVERWRITE TABLE buyers SELECT id, name, s, lead(s) OVER (PARTITION BY id ORDER BY s) \
         FROM (SELECT * FROM buyers UNION ALL {today}) versions"
    );
    zipper.write("sql/buyers/merge.sql", merge);
    zipper
}

fn buyers(zipper: &Zipper) -> Vec<String> {
    zipper.versions_of("SELECT * FROM buyers")
}

#[test]
fn a_repair_upstream_reaches_downstream() {
    let zipper = chain(&["1:A", "1:B", "1:C"], ("allow_gaps", "false"));
    zipper
        .run(&["--dry-run"])
        .ok()
        .says(&format!("buyers: built {}", d(3)));
    zipper.run(&[]).ok();
    zipper.deliver(2, "1:X").run(&["order_history"]).ok();
    assert_eq!(buyers(&zipper), ["1:a 1-2", "1:b 2-3", "1:c 3-"]);
    zipper
        .run(&[])
        .ok()
        .says(&format!("buyers: rebuilding {}", d(2)));
    assert_eq!(buyers(&zipper), ["1:a 1-2", "1:c 3-", "1:x 2-3"]);
    builds_nothing(zipper.run(&[]));
}

#[test]
fn keep_days_spares_a_partition_until_it_has_been_read_downstream() {
    let zipper = chain(&["1:A", "1:B", "1:C"], ("keep_days", "1"));
    zipper.run(&[]).ok();
    zipper.deliver(2, "1:X").run(&[]).ok();
    assert_eq!(buyers(&zipper), ["1:a 1-2", "1:c 3-", "1:x 2-3"]);
    assert_eq!(
        [1, 2, 3].map(|day| zipper.exists(zipper.partition(day))),
        [false, false, true]
    );
}

#[test]
fn a_gap_that_upstream_went_past_is_none_downstream() {
    let zipper = chain(&["1:A"], ("allow_gaps", "true"));
    zipper.deliver(3, "1:C").run(&[]).ok();
    assert_eq!(buyers(&zipper), ["1:a 1-3", "1:c 3-"]);
    zipper.deliver(2, "1:B").run(&[]).ok();
    assert_eq!(buyers(&zipper), ["1:a 1-2", "1:b 2-3", "1:c 3-"]);
}

#[test]
fn downstream_builds_what_was_published_before_upstream_failed() {
    let zipper = chain(&["1:A", "1:B 1:C"], ("allow_gaps", "false"));
    zipper.run(&[]).exits(3);
    assert_eq!(buyers(&zipper), ["1:a 1-"]);
}

#[test]
fn a_source_added_later_is_waited_for_from_then_on() {
    let zipper = Zipper::built(LEFT_JOIN, &["1:A"]);
    let tables = "CREATE TABLE extra (user_id string, name string, tier string) \
        PARTITIONED BY (dt string, hour int) ROW FORMAT DELIMITED FIELDS TERMINATED BY ','";
    zipper.write("sql/extra.sql", tables);
    let both =
        "FROM (SELECT * FROM user_changes UNION ALL SELECT user_id, name, tier, dt FROM extra) u";
    zipper.edit(zipper.script("merge"), "FROM user_changes", both);
    let deliver = |day, hour: u32, row: &str| {
        zipper.write(
            format!("warehouse/extra/dt={}/hour={hour}/rows", d(day)),
            row,
        );
    };
    deliver(1, 0, "2,old,x");
    zipper
        .set("sources", "['user_changes', 'extra']")
        .deliver(2, "1:B");
    zipper
        .run(&[])
        .exits(75)
        .says(&format!("{} of default.extra", d(2)));
    deliver(2, 0, "2,E,x");
    zipper.run(&[]).ok();
    deliver(2, 1, "3,F,x");
    zipper.run(&[]).ok().says("hour=1/rows");
    zipper.holds(&["1:A 1-1", "1:B 2-", "2:E 2-", "3:F 2-"]);
}
