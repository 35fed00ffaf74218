"""Formats, function families, odd shapes, commands and templates, on data unlike the workloads'."""

import os
from functools import partial
from pathlib import Path

import duckdb

from . import measure, peers, workloads
from .jobs import Bench, limit
from .project import Project
from .workloads import quote

# Each column's Hive type, and its value in row `i`.
EVENTS = {
    "id": ("bigint", "i"),
    "person": ("string", "printf('u%07d', hash(i, 1) % 900000)"),
    "city": ("string", "['Lagos', '北京', 'São Paulo', 'Oslo', 'Pune'][1 + (hash(i, 2) % 5)::INT]"),
    "amount": ("decimal(12,2)", "((hash(i, 3) % 100000) * 10 + 1)::DECIMAL(10,0) * 0.01"),
    "ratio": ("double", "(hash(i, 4) % 100000) / 64 + 1 / 128"),
    "quantity": ("int", "if(i % 11 = 0, NULL, hash(i, 5) % 1000)::INT"),
    "seen": (
        "string",
        "strftime(TIMESTAMP '2015-01-01' + to_seconds((hash(i, 6) % 300000000)::BIGINT), '%Y-%m-%d %X')",
    ),
    "url": ("string", "printf('https://shop.example/%x/item?id=%d', hash(i, 7) % 4096, hash(i, 8) % 1000000)"),
    "tags": ("string", "printf('t%d;t%d;t%d', hash(i, 9) % 50, hash(i, 10) % 50, i % 7)"),
}
DOCUMENT = """concat('{"a":{"n":', id, '},"who":"', person, '"}')"""
BY_PERSON = "OVER (PARTITION BY person ORDER BY id)"

# An aggregate over the events in Hive's SQL, and in DuckDB's where that differs.
FAMILIES = {
    "string": ("max(concat(upper(person), substr(url, 9, 12), lpad(city, 12, '.'))), sum(instr(url, '?'))", ""),
    "pattern": ("max(regexp_extract(url, 'id=([0-9]+)', 1)), max(regexp_replace(url, '^h[a-z]+:', ''))", ""),
    "date": (
        "max(date_format(seen, 'yyyyMM')), sum(datediff(seen, '2015-01-01')), max(date_add(seen, 3))",
        """max(strftime(seen::TIMESTAMP, '%Y%m')), sum(seen::TIMESTAMP::DATE - DATE '2015-01-01'),
           max(seen::TIMESTAMP::DATE + 3)""",
    ),
    "conditional": (
        "sum(CASE WHEN quantity > 500 THEN 1 ELSE coalesce(quantity, 7) END), max(if(id < 9, url, city))",
        "",
    ),
    "maths": ("sum(cast(floor(sqrt(ratio) + ln(ratio)) AS bigint)), max(round(amount * quantity, 1)), sum(id % 7)", ""),
    "cast": ("max(cast(id AS string)), sum(cast(substr(person, 2) AS int)), max(cast(amount AS string))", ""),
    "hash": ("max(md5(url)), max(sha1(person))", ""),
    "JSON": (f"max(get_json_object({DOCUMENT}, '$.who'))", f"max(json_extract_string({DOCUMENT}, '$.who'))"),
    "collection": (
        "sum(size(split(tags, ';'))), sum(if(array_contains(split(tags, ';'), 't3'), 1, 0))",
        "sum(len(split(tags, ';'))), sum(if(list_contains(split(tags, ';'), 't3'), 1, 0))",
    ),
    "aggregate": ("count(DISTINCT person), sum(amount), min(seen), cast(floor(stddev_pop(ratio)) AS int)", ""),
}
QUERIES = {
    "GROUP BY": "SELECT max(n), max(s) FROM (SELECT count(*) n, sum(amount) s FROM events GROUP BY person) g",
    "window, LAG": f"SELECT sum(p) FROM (SELECT lag(quantity) {BY_PERSON} p FROM events) w",
    "window, running sum": f"SELECT max(p) FROM (SELECT sum(quantity) {BY_PERSON} p FROM events) w",
    "join": "SELECT count(*), max(b.city) FROM events a JOIN events b ON a.id = b.id + 5 WHERE a.quantity < 500",
    "top 10": "SELECT id, url FROM events ORDER BY url DESC, id LIMIT 10",
}

# Each format's clause, and the suffix by which DuckDB knows it, if it does.
FORMATS = {
    "text": ("ROW FORMAT DELIMITED FIELDS TERMINATED BY '\\t' TBLPROPERTIES ('serialization.null.format' = '')", "tsv"),
    "csv": ("ROW FORMAT SERDE 'org.apache.hadoop.hive.serde2.OpenCSVSerde'", "csv"),
    "json": ("ROW FORMAT SERDE 'org.apache.hive.hcatalog.data.JsonSerDe'", "jsonl"),
    "parquet": ("STORED AS PARQUET", "parquet"),
    "orc": ("STORED AS ORC", None),
}


def declared(root: Path, tables: str) -> Project:
    """A project of these tables and no pipeline."""
    (measure.remove(root) / "sql").mkdir(parents=True)
    (root / "lalian.toml").touch()
    (root / "sql/tables.sql").write_text(tables, encoding="utf-8")
    return Project(root)


def generated(folder: Path, query: str, options: str) -> Path:
    """A folder of files that DuckDB has written."""
    if not folder.exists():
        unfinished = measure.remove(folder.with_suffix(".partial"))
        duckdb.connect().execute(f"SET enable_progress_bar = false; COPY ({query}) TO {quote(unfinished)} ({options})")
        unfinished.rename(folder)
    return folder


def events(bench: Bench) -> tuple[Project, str]:
    """A project with 4 million events as Parquet and an empty table of each format, and DuckDB's table."""
    values = ", ".join(f"{value} AS {name}" for name, (_, value) in EVENTS.items())
    rows = f"SELECT {values} FROM range({round(4_000_000 * bench.scale)}) AS events(i)"
    folder = generated(bench.work / "events", rows, "FORMAT parquet, PER_THREAD_OUTPUT")
    columns = ", ".join(f"{name} {kind}" for name, (kind, _) in EVENTS.items())
    tables = [f"CREATE EXTERNAL TABLE events ({columns}) STORED AS PARQUET LOCATION {quote(folder)};"]
    tables += [f"CREATE TABLE as_{name} ({columns}) {clause};" for name, (clause, _) in FORMATS.items()]
    return declared(bench.work / "breadth", "\n".join(tables)), measure.relation(folder)


def functions(bench: Bench) -> None:
    """Each family of functions, and the common shapes of query."""
    project, table = events(bench)
    queries = {name: (f"SELECT {a} FROM events", f"SELECT {b or a} FROM events") for name, (a, b) in FAMILIES.items()}
    for name, (ours, theirs) in (queries | {name: (sql, sql) for name, sql in QUERIES.items()}).items():
        bench.ask(name, project, ["sql", "-e", ours], f"WITH events AS NOT MATERIALIZED (FROM {table}) {theirs}", 1)


def formats(bench: Bench) -> None:
    """Writing and reading a table of each format."""
    project, table = events(bench)
    columns = "{" + ", ".join(f"{name}: '{kind}'" for name, (kind, _) in EVENTS.items()) + "}"
    readers = {
        "tsv": f"read_csv(FILES, delim = '\t', header = false, auto_detect = false, columns = {columns})",
        "csv": f"read_csv(FILES, header = false, auto_detect = false, columns = {columns})",
        "jsonl": f"read_json(FILES, format = 'newline_delimited', columns = {columns})",
        "parquet": "read_parquet(FILES)",
    }
    every = ", ".join(f"max(cast({name} AS {kind}))" for name, (kind, _) in EVENTS.items())
    for name, (_, suffix) in FORMATS.items():
        insert = partial(project.call, "sql", "-e", f"INSERT OVERWRITE TABLE as_{name} SELECT * FROM events")
        written, folder = measure.median(bench.runs, insert), project.root / f"warehouse/as_{name}"
        read = ["sql", "-e", f"SELECT count(*), {every} FROM as_{name}"]
        # The rows that were written are checked by the reading.
        bench.show(f"write {name}", written)
        if suffix and bench.with_peers:
            output = bench.work / f"peer.{suffix}"
            bench.show_rival("DuckDB", bench.time(partial(peers.duck, f"FROM {table}"), output), written, 1)
            measure.remove(output)
        if suffix:
            source = readers[suffix].replace("FILES", quote(folder / "*"))
            bench.ask(f"read {name}", project, read, f"SELECT count(*), {every} FROM {source}", 1)
        else:
            bench.ask(f"read {name} (DuckDB: Parquet)", project, read, f"SELECT count(*), {every} FROM {table}", None)


def shapes(bench: Bench) -> None:
    """3,650 daily partitions, 10,000 small files and 500 columns."""
    rows = f"SELECT i AS id, (hash(i) % 1000)::INT AS n, {{}} FROM range({round(2_000_000 * bench.scale)}) AS t(i)"
    text = "FORMAT csv, DELIMITER '\t', HEADER false"
    by_day = rows.format("(DATE '2015-01-01' + (i % 3650)::INT)::VARCHAR AS dt") + " ORDER BY dt"
    days = generated(bench.work / "days", by_day, f"{text}, PARTITION_BY dt")
    small = generated(
        bench.work / "small", rows.format("i % 10000 AS f") + " ORDER BY f", "FORMAT parquet, PARTITION_BY f"
    )
    values = ", ".join(f"(hash(i, {n}) % 1000)::{'INT' if n % 2 else 'VARCHAR'} AS c{n}" for n in range(500))
    broad = f"SELECT {values} FROM range({round(100_000 * bench.scale)}) AS t(i)"
    columns = generated(bench.work / "columns", broad, "FORMAT parquet, PER_THREAD_OUTPUT")
    many = ", ".join(f"c{n} {'int' if n % 2 else 'string'}" for n in range(500))
    project = declared(
        bench.work / "breadth",
        f"""CREATE EXTERNAL TABLE days (id bigint, n int) PARTITIONED BY (dt string)
                ROW FORMAT DELIMITED FIELDS TERMINATED BY '\\t' LOCATION {quote(days)};
            CREATE EXTERNAL TABLE small (id bigint, n int) STORED AS PARQUET LOCATION {quote(small)};
            CREATE EXTERNAL TABLE broad ({many}) STORED AS PARQUET LOCATION {quote(columns)};""",
    )
    tables = {
        "days": f"""read_csv({quote(days / "*/*")}, delim = '\t', header = false, auto_detect = false,
            columns = {{id: 'bigint', n: 'int'}}, hive_partitioning = true, hive_types = {{dt: VARCHAR}})""",
        "small": f"read_parquet({quote(small / '*/*')}, hive_partitioning = false)",
        "broad": measure.relation(columns),
    }
    for job, table, query, kind in [
        ("3,650 partitions, all", "days", "SELECT dt, sum(n) FROM {} GROUP BY dt", "tsv"),
        ("3,650 partitions, one", "days", "SELECT sum(n) FROM {} WHERE dt = '2020-02-02'", "tsv"),
        ("10,000 small files", "small", "SELECT sum(n), max(id) FROM {}", "tsv"),
        ("500 columns, all", "broad", "SELECT * FROM {}", "parquet"),
        ("500 columns, two", "broad", "SELECT c0, sum(c499) FROM {} GROUP BY c0", "tsv"),
    ]:
        bench.ask(job, project, ["sql", "-e", query.format(table)], query.format(tables[table]), 1, kind)


def commands(bench: Bench) -> None:
    """The commands that no peer has, on orders."""
    load = workloads.orders(bench.scale)
    project = bench.built(load).copy(bench.work / "merged", load.day(-2))
    for call in ["check", "status", "explain", "run --dry-run", f"run --through {load.day(-2)}", "audit"]:
        bench.show(f"lalian {call}", measure.median(bench.runs, partial(project.call, *call.split())))


def templates(bench: Bench) -> None:
    """Each template with 5 million keys, of which 1% change: the first day, the second, and both in 500 MB."""
    keys = round(5_000_000 * bench.scale)
    for name in ["lag", "left-join", "open-partition", "export"]:
        for options in [[], ["--memory", "500MB", "--hiveconf", "lalian.optimize=false"], ["--memory", "500MB"]]:
            root = measure.remove(bench.work / "template")
            measure.process([os.environ["LALIAN"], "init", str(root), "--template", name])
            [source] = (root / "warehouse").iterdir()
            days = sorted(source.iterdir())
            width = next(days[0].iterdir()).read_text(encoding="utf-8").split("\n")[0].count("\t")
            for number, day in enumerate(days):
                measure.remove(day)
                if number < 2:
                    changes = f"{number} = 1 AND hash(i) % 100 = 0"
                    cells = ", ".join(f"hash(i, {n}, {changes}) % 100000" for n in range(width))
                    wanted = "true" if name == "export" or number == 0 else changes
                    rows = f"SELECT printf('%016x', hash(i, 0)), {cells} FROM range({keys}) AS t(i) WHERE {wanted}"
                    generated(day, rows, "FORMAT csv, DELIMITER '\t', HEADER false, PER_THREAD_OUTPUT")
            first = Project(root).call("run", "--through", days[0].name.removeprefix("dt="), *options)
            second = Project(root).call("run", *options)
            how = {0: "", 2: ", 500 MB", 4: ", 500 MB, plain"}[len(options)]
            bench.show(f"{name}, day 1{how}", first)
            bench.show(f"{name}, day 2{how}", second)


def decade(bench: Bench) -> None:
    """3,650 days of 100 changes, built day by day: what a day costs early and late."""
    rows = f"""SELECT {workloads.order_columns("0")}, day::VARCHAR AS order_status, day
        FROM (SELECT (day * 37 + n) % 50000 AS i, day FROM range(3650) AS days(day), range(100) AS changes(n))"""
    load = workloads.Workload("decade", workloads.ORDER_COLUMNS, ["order_id"], "order_status", range(3650), rows)
    project = Project.create(bench.work / "loaded", load, load.generate(bench.work), "lag", load.day(0))
    project.call("run", "--through", load.day(49))
    bench.show("days 51 to 100", project.call("run", "--through", load.day(99)))
    project.call("run", "--through", load.day(999))
    limit("files in the partition of day 1,000", len(list(project.partition(load.day(999)).iterdir())), "", 200)
    project.call("run", "--through", load.day(3599))
    bench.show("days 3,601 to 3,650", project.call("run", "--through", load.day(-1)))
    bench.show("a run with nothing due", measure.median(bench.runs, partial(project.call, "run")))


JOBS = [formats, functions, shapes, commands, templates, decade]
