//! `snapshot`, `history`, `diff` and `as_of`, on one small history in every layout.

use crate::support::Sandbox;

/// Key, value, first day and last day in March 2024. Key 1 changes and changes back, 2 is deleted
/// and returns, 3 loses its value, and 10 arrives late.
const VERSIONS: [(i32, &str, u32, Option<u32>); 8] = [
    (10, "n", 3, None),
    (1, "a", 4, None),
    (1, "a", 1, Some(1)),
    (1, "b", 2, Some(3)),
    (2, "c", 1, Some(2)),
    (2, "d", 5, None),
    (3, "e", 1, Some(3)),
    (3, "NULL", 4, None),
];
const LAST: u32 = 5;

/// One way to store that history. In the spellings, `#` is the day of the month.
struct Layout {
    ty: &'static str,
    start: &'static str,
    end: &'static str,
    open: Option<&'static str>,
    inclusive: bool,
    day_format: &'static str,
    /// The value of the partition column `p`, if there is one.
    partition: Option<&'static str>,
}

const TEXT: Layout = Layout {
    ty: "string",
    start: "2024-03-0#",
    end: "2024-03-0#",
    open: Some("9999-12-31"),
    inclusive: true,
    day_format: "yyyy-MM-dd",
    partition: None,
};

const LAYOUTS: [Layout; 8] = [
    Layout {
        partition: Some("'2024-03-05'"),
        ..TEXT
    },
    Layout {
        partition: Some("e"),
        open: Some("9999-99-99"),
        ..TEXT
    },
    Layout {
        ty: "date",
        open: None,
        inclusive: false,
        ..TEXT
    },
    Layout {
        open: Some("0000-00-00"),
        inclusive: false,
        ..TEXT
    },
    Layout {
        ty: "int",
        start: "2024030#",
        end: "2024030#",
        open: Some("99991231"),
        day_format: "yyyyMMdd",
        ..TEXT
    },
    Layout {
        start: "0#.03.2024",
        end: "0#.03.2024",
        open: None,
        day_format: "dd.MM.yyyy",
        ..TEXT
    },
    Layout {
        ty: "timestamp",
        start: "2024-03-0# 00:00:00",
        end: "2024-03-0# 23:59:59",
        open: Some("9999-12-31 23:59:59"),
        ..TEXT
    },
    Layout {
        ty: "timestamp",
        start: "2024-03-0# 09:30:00",
        end: "2024-03-0# 09:30:00",
        open: None,
        inclusive: false,
        ..TEXT
    },
];

impl Layout {
    /// A project whose table `h` holds [`VERSIONS`], built through the last day.
    fn build(&self) -> Sandbox {
        let Self {
            ty,
            inclusive,
            day_format,
            ..
        } = self;
        let spell = |pattern: &str, day: u32| pattern.replace('#', &day.to_string());
        let null = r"\N";
        let lines = VERSIONS.map(|(key, value, first, last)| {
            let end = last.map(|last| spell(self.end, last + u32::from(!inclusive)));
            let end = end.as_deref().or(self.open).unwrap_or(null);
            format!(
                "{key},{},{},{end}\n",
                value.replace("NULL", null),
                spell(self.start, first)
            )
        });
        let day = day_format
            .replace("yyyy", "2024")
            .replace("MM", "03")
            .replace("dd", "05");
        let columns = format!("(k int, v string, s {ty}, e {ty})");
        let (declared, clause, value) = match self.partition {
            Some(value) => (
                "PARTITIONED BY (p string)",
                "PARTITION (p)",
                format!(", {value}"),
            ),
            None => Default::default(),
        };
        let mut config = format!(
            "[pipeline.h]\nsources = ['feed']\ntarget = 'h'\nkey = ['k']\nstart = 's'\nend = 'e'\n\
             end_inclusive = {inclusive}\nday_format = '{day_format}'\n"
        );
        config.extend(self.open.map(|open| format!("open_end = '{open}'\n")));
        if self.partition.is_some_and(|value| value != "e") {
            config += "day_partition = 'p'\n";
        }
        let tables = format!(
            "CREATE TABLE feed {columns} PARTITIONED BY (dt string)
             ROW FORMAT DELIMITED FIELDS TERMINATED BY ',';
             CREATE TABLE h {columns} {declared} STORED AS PARQUET;"
        );
        let insert =
            format!("INSERT OVERWRITE TABLE h {clause} SELECT k, v, s, e{value} FROM feed");
        let sandbox = Sandbox::new();
        (sandbox
            .write("lalian.toml", config)
            .write("sql/tables.sql", tables))
        .write("sql/h/init.sql", &insert)
        .write("sql/h/merge.sql", &insert)
        .write(format!("warehouse/feed/dt={day}/rows"), lines.concat());
        sandbox.lalian(&["run"]).ok();
        sandbox
    }
}

fn value_on(key: i32, day: u32) -> Option<&'static str> {
    let holds = |first, last: Option<u32>| (first..=last.unwrap_or(LAST)).contains(&day);
    let version = VERSIONS.iter().find(|it| it.0 == key && holds(it.2, it.3));
    version.map(|version| version.1)
}

fn rows_on(day: u32) -> Vec<String> {
    let row = |key| Some(format!("{key}\t{}", value_on(key, day)?));
    (1..=10).filter_map(row).collect()
}

fn keys_and_values(rows: Vec<String>) -> Vec<String> {
    let cut = |row: &String| row.split('\t').take(2).collect::<Vec<_>>().join("\t");
    rows.iter().map(cut).collect()
}

#[test]
fn every_layout_gives_the_same_answers() {
    let day = |day: u32| format!("2024030{day}");
    for layout in LAYOUTS {
        let sandbox = layout.build();
        let about = sandbox.read("lalian.toml");
        let ask = |arguments: &[&str]| keys_and_values(sandbox.lalian(arguments).rows());

        let query = |on| format!("SELECT k, v FROM as_of('h', '{}') ORDER BY k;", day(on));
        let script: String = (1..=LAST).map(query).collect();
        let expected: Vec<_> = (1..=LAST).flat_map(rows_on).collect();
        assert_eq!(sandbox.rows(&script), expected, "{about}");
        assert_eq!(ask(&["snapshot", "h"]), rows_on(LAST), "{about}");
        assert_eq!(
            ask(&["snapshot", "h", "--as-of", &day(3)]),
            rows_on(3),
            "{about}"
        );
        assert_eq!(
            ask(&["history", "h", "1"]),
            ["1\ta", "1\tb", "1\ta"],
            "{about}"
        );

        for (from, to) in [(1, 5), (2, 3), (4, 2), (3, 3)] {
            let change = |key| match (value_on(key, from), value_on(key, to)) {
                (old, new) if old == new => None,
                (None, _) => Some(format!("{key}\tadded\tNULL")),
                (_, None) => Some(format!("{key}\tremoved\tNULL")),
                _ => Some(format!("{key}\tchanged\tv")),
            };
            let expected: Vec<_> = (1..=10).filter_map(change).collect();
            let rows = sandbox.lalian(&["diff", "h", &day(from), &day(to)]).rows();
            assert_eq!(rows, expected, "{from} to {to} in\n{about}");
        }
    }
}

#[test]
fn a_question_that_cannot_be_answered_says_why() {
    let sandbox = TEXT.build();
    let call = |line: &str| sandbox.lalian(&line.split(' ').collect::<Vec<_>>());
    call("snapshot h --as-of 20240306")
        .exits(1)
        .says("built through 2024-03-05");
    call("diff h 20240301 20240306")
        .exits(1)
        .says("does not know 2024-03-06");
    call("snapshot feed")
        .exits(2)
        .says("not the target of a pipeline");
    call("history h 1 2")
        .exits(2)
        .says("the key of default.h is (k)");
    call("history h one")
        .exits(2)
        .says("`one` is no value of k");
    assert!(
        call("history h -7")
            .says("no version with the key -7")
            .rows()
            .is_empty()
    );
    sandbox
        .sql("SELECT * FROM as_of('h', '20240306')")
        .exits(1)
        .says("-e:1:");
    Sandbox::example()
        .lalian(&["snapshot", "tmp_order_detail"])
        .exits(2)
        .says("lalian run");
}

#[test]
fn a_key_is_a_value_and_never_sql() {
    let sandbox = Sandbox::example();
    sandbox.lalian(&["run"]).ok();
    let versions = |key| {
        sandbox
            .lalian(&["history", "tmp_order_detail", key])
            .rows()
            .len()
    };
    assert_eq!(
        ["05", "5", "' OR 1=1", "${dt}", "%"].map(versions),
        [4, 0, 0, 0, 0]
    );
}

#[test]
fn a_point_in_time_join_gives_each_fact_the_version_of_its_day() {
    let sandbox = TEXT.build();
    let facts = || (2..=4).flat_map(|day| [1, 2, 3, 10].map(|key| (key, day)));
    let values = facts().map(|(key, day)| format!("({key}, '2024-03-0{day}')"));
    let values = values.collect::<Vec<_>>().join(", ");
    let create = "CREATE TABLE f (k int, d string) STORED AS PARQUET";
    sandbox
        .sql(&format!(
            "{create}; INSERT INTO f VALUES {values}, (1, '2024-03-05')"
        ))
        .ok();

    for (join, no_version) in [("JOIN", None), ("LEFT JOIN", Some("NULL"))] {
        let query = format!(
            "SELECT f.k, h.v FROM f {join} h ON f.k = h.k AND f.d BETWEEN h.s AND h.e
             WHERE f.d BETWEEN '2024-03-02' AND '2024-03-04' ORDER BY f.d, f.k"
        );
        let row = |(key, day)| Some(format!("{key}\t{}", value_on(key, day).or(no_version)?));
        assert_eq!(
            sandbox.rows(&query),
            facts().filter_map(row).collect::<Vec<_>>()
        );
    }
}
