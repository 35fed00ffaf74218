"""The jobs. Each prints its lines, and stops everything if a peer's rows differ from ours."""

import shutil
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from pathlib import Path

from . import forms, measure, peers, workloads
from .measure import Timing
from .project import INSERT, Project, merge_sql
from .workloads import Workload, quote

# A peer's query, which is given the file to write.
Query = Callable[[Path], float]


@dataclass(frozen=True)
class Bench:
    """Where the data are, how large, and how often to run."""

    work: Path
    scale: float
    runs: int
    with_peers: bool

    def compare(self, job: str, ours: Timing, result: Path, rivals: dict[str, tuple[Query, float | None]]) -> None:
        """Print our time, and each rival's with the ratio and its target."""
        self.show(job, ours)
        expected = measure.digest(result) if rivals and self.with_peers else None
        for name, (query, target) in rivals.items() if self.with_peers else ():
            output = self.work / f"peer{result.suffix or '.parquet'}"
            theirs = self.time(query, output)
            if measure.digest(output) != expected:
                raise SystemExit(f"{job}: the rows of {name} in {output} differ from ours in {result}")
            measure.remove(output)
            self.show_rival(name, theirs, ours, target)

    def time(self, query: Query, output: Path) -> Timing:
        """Time a peer."""
        return measure.median(self.runs, partial(measure.apart, partial(measure.peer, partial(query, output))))

    def show(self, job: str, ours: Timing) -> None:
        """Print our line."""
        print(f"{job:<40}{'lalian':<24}{ours.seconds:8.3f} s {ours.peak:6.0f} MB", flush=True)

    def show_rival(self, name: str, theirs: Timing, ours: Timing, target: float | None) -> None:
        """Print a rival's line."""
        ratio = theirs.seconds / ours.seconds
        goal = f"  target {target}x: {'met' if ratio >= target else 'MISSED'}" if target else ""
        print(f"{'':<40}{name:<24}{theirs.seconds:8.3f} s {theirs.peak:6.0f} MB {ratio:6.1f}x{goal}", flush=True)

    def built(self, load: Workload, form: str = "lag", init: int = 0) -> Project:
        """A project that `run` has built day by day, through the day before the last."""
        root = self.work / f"{load.name}-{form}"
        if not root.exists():
            project = Project.create(self.work / "building", load, load.generate(self.work), form, load.day(init))
            project.call("run", "--through", load.day(-2))
            project.root.rename(root)
        return Project(root)

    def merged(self, load: Workload, form: str = "lag", init: int = 0) -> tuple[Timing, Project]:
        """The time of the last day, and a project that has it."""
        built, root = self.built(load, form, init), self.work / "merged"
        return measure.median(self.runs, lambda: built.copy(root, load.day(-2)).call("run")), Project(root)

    def history(self, load: Workload, through: int = -2) -> Path:
        """DuckDB's own Parquet file of the history."""
        path = self.work / f"{load.name}-{load.day(through)}.parquet"
        if not path.exists() and self.with_peers:
            peers.duck(self.first_load_sql(load, through), self.work / "partial.parquet")
            (self.work / "partial.parquet").rename(path)
        return path

    def first_load_sql(self, load: Workload, through: int = -2) -> str:
        """DuckDB's query for the history through one of the last days."""
        source = peers.source(load, load.generate(self.work))
        return forms.lag(load, "duckdb", forms.started(load, f"{source} WHERE dt <= '{load.day(through)}'"))

    def today(self, load: Workload) -> str:
        """DuckDB's table of the last day."""
        return peers.source(load, load.generate(self.work), load.day(-1))

    def duck_merge(self, load: Workload, form: str) -> Query:
        """DuckDB's merge of the last day."""
        history, today = quote(self.history(load)), self.today(load)
        if form == "lag":
            return partial(peers.duck, forms.lag(load, "duckdb", forms.together(load, history, today)))
        return partial(peers.duck, forms.joined(load, form, history, today, quote(load.day(-2))))

    def sql_merge(self, load: Workload, form: str, target: float) -> None:
        """The last day's merge over all the history, through `lalian sql`."""
        built, root = self.built(load), self.work / "merged"
        days = ["--hivevar", f"dt={load.day(-1)}", "--hivevar", f"prev_dt={load.day(-2)}"]
        sql = INSERT + merge_sql(load, form)
        ours = measure.median(self.runs, lambda: built.copy(root, load.day(-2)).call("sql", *days, "-e", sql))
        rivals: dict[str, tuple[Query, float | None]] = {"DuckDB, same SQL": (self.duck_merge(load, form), target)}
        self.compare(f"lalian sql, {load.name}, {form}", ours, Project(root).partition(load.day(-1)), rivals)

    def loaded(self, load: Workload, *options: str) -> tuple[Timing, Path]:
        """The time of a first load of all days but the last, and its partition."""
        create = partial(Project.create, self.work / "loaded", load, load.generate(self.work), "lag", load.day(-2))
        ours = measure.median(self.runs, lambda: create().call("run", "--through", load.day(-2), *options))
        return ours, Project(self.work / "loaded").partition(load.day(-2))

    def ask(
        self, job: str, project: Project, call: list[str], query: str, target: float | None, kind: str = "tsv"
    ) -> None:
        """One question, put to lalian and to DuckDB."""
        output = self.work / f"answer.{kind}"
        ours = measure.median(self.runs, lambda: project.call(*call, "--output", measure.remove(output)))
        self.compare(job, ours, output, {"DuckDB": (partial(peers.duck, query), target)})
        measure.remove(output)


def limit(what: str, value: float, unit: str, most: float) -> None:
    """Print a figure that has an upper limit."""
    print(f"{what:<64}{value:8.2f} {unit:<3} at most {most}: {'met' if value <= most else 'MISSED'}", flush=True)


def merge_orders(bench: Bench) -> None:
    """The daily merge of orders, with its storage and memory."""
    load = workloads.orders(bench.scale)
    (ours, project), history, source = bench.merged(load), bench.history(load), load.generate(bench.work)
    today = project.partition(load.day(-1))
    rivals: dict[str, tuple[Query, float | None]] = {
        "Polars, is_in": (partial(peers.polars_merge, load, history, source), 5),
        "DuckDB, LEFT JOIN": (bench.duck_merge(load, "left-join"), 5),
        "DuckDB, same SQL": (bench.duck_merge(load, "lag"), 5),
        "DataFusion, same SQL": (partial(peers.datafusion, load, history, source), 5),
        "DuckDB, in place": (partial(peers.duck_in_place, load, history, bench.today(load)), 1.3),
    }
    bench.compare("daily merge, orders", ours, today, rivals)
    old = {file.stat().st_ino for file in project.partition(load.day(-2)).iterdir()}
    files = [file.stat() for file in today.iterdir()]
    new = sum(file.st_size for file in files if file.st_ino not in old)
    limit("new bytes in the last day's partition", 100 * new / sum(file.st_size for file in files), "%", 15)
    limit("peak memory of the daily merge", ours.peak, "MB", 500)


def merge_users(bench: Bench) -> None:
    """The daily merge of users."""
    load = workloads.users(bench.scale)
    (ours, project), history = bench.merged(load), bench.history(load)
    rivals: dict[str, tuple[Query, float | None]] = {
        "Polars, is_in": (partial(peers.polars_merge, load, history, load.generate(bench.work)), 2),
        "DuckDB, LEFT JOIN": (bench.duck_merge(load, "left-join"), 2),
    }
    bench.compare("daily merge, users", ours, project.partition(load.day(-1)), rivals)


def first_load(bench: Bench) -> None:
    """100 days of orders at once, with and without a limit on memory."""
    load = workloads.orders(bench.scale)
    source = load.generate(bench.work)
    rivals: dict[str, tuple[Query, float | None]] = {
        "DuckDB, same SQL": (partial(peers.duck, bench.first_load_sql(load)), 2.5),
        "Polars, sort and shift": (partial(peers.polars_load, load, source), 2.5),
        "DataFusion, same SQL": (partial(peers.datafusion, load, None, source), 2.5),
    }
    bench.compare("first load, orders", *bench.loaded(load), rivals)
    limit("peak memory of the first load with --memory 1GB", bench.loaded(load, "--memory", "1GB")[0].peak, "MB", 1500)


def sql(bench: Bench) -> None:
    """Each form of the merge over all the history."""
    bench.sql_merge(workloads.orders(bench.scale), "lag", 1.5)
    for form in ["left-join", "full-join", "row-number"]:
        bench.sql_merge(workloads.users(bench.scale), form, 1)


def questions_of(bench: Bench, load: Workload, project: Project) -> None:
    """The table as of a day, and one key's history."""
    history, last = quote(bench.history(load, -1)), load.day(-1)
    day = load.day(len(load.days) // 2)
    valid = f"start_date <= '{day}' AND end_date >= '{day}'"
    every = f"SELECT *, '{last}' AS dt FROM {history}"
    as_of = ["snapshot", "history", "--as-of", day]
    bench.ask(f"as-of export, {load.name}", project, as_of, f"{every} WHERE {valid}", 2, "parquet")
    group = f"SELECT {load.group}, count(*) FROM {{}} GROUP BY {load.group}"
    call = ["sql", "-e", group.format(f"as_of('history', '{day}')")]
    bench.ask(f"as-of GROUP BY, {load.name}", project, call, group.format(f"{history} WHERE {valid}"), 2)
    with min((load.generate(bench.work) / f"dt={day}").iterdir()).open(encoding="utf-8") as rows:
        key = dict(zip(load.key, rows.readline().split("\t"), strict=False))
    is_key = " AND ".join(f"{name} = {quote(value)}" for name, value in key.items())
    call = ["history", "history", *key.values()]
    bench.ask(f"one key's history, {load.name}", project, call, f"{every} WHERE {is_key}", 2, "parquet")


def questions(bench: Bench) -> None:
    """What analysts ask of orders, in each output format."""
    load = workloads.orders(bench.scale)
    project = bench.built(load).copy(bench.work / "merged", load.day(-1))
    questions_of(bench, load, project)

    history, last, (early, late) = quote(bench.history(load, -1)), load.day(-1), (load.day(50), load.day(57))
    join = """SELECT h.order_status, count(*) FROM {} f JOIN {} h ON f.order_id = h.order_id
        WHERE f.dt BETWEEN h.start_date AND h.end_date GROUP BY h.order_status"""
    facts = f"(SELECT * FROM {{}} WHERE dt BETWEEN '{early}' AND '{late}')"
    ours = join.format(facts.format("source"), f"(SELECT * FROM history WHERE dt = '{last}')")
    theirs = join.format(facts.format(peers.source(load, load.generate(bench.work))), history)
    bench.ask("point-in-time join, orders", project, ["sql", "-e", ours], theirs, 1)

    changed = "concat_ws(',', " + ", ".join(f"if(a.{c} <> b.{c}, '{c}', NULL)" for c in list(load.columns)[1:]) + ")"
    diff = f"""SELECT coalesce(a.order_id, b.order_id) AS order_id,
            if(a.order_id IS NULL, 'added', if(b.order_id IS NULL, 'removed', 'changed')) AS change,
            nullif({changed}, '') AS columns
        FROM (FROM {history} WHERE start_date <= '{early}' AND end_date >= '{early}' AND end_date < '{late}') a
        FULL JOIN (FROM {history} WHERE start_date > '{early}' AND start_date <= '{late}' AND end_date >= '{late}') b
        ON a.order_id = b.order_id WHERE change <> 'changed' OR columns IS NOT NULL"""
    bench.ask("diff of a week, orders", project, ["diff", "history", early, late], diff, 1, "parquet")

    call = ["sql", "-e", f"SELECT {', '.join(load.columns)}, start_date, end_date FROM history WHERE dt = '{last}'"]
    for kind in ["tsv", "csv", "jsonl", "json", "parquet"]:
        bench.ask(f"all of orders as {kind}", project, call, f"FROM {history}", 1, kind)


def example(bench: Bench) -> None:
    """The example's snapshot, which is nearly all start-up."""
    repository, root = Path(__file__).parents[2], measure.remove(bench.work / "example")
    for folder in ["sql", "warehouse/order"]:
        shutil.copytree(repository / folder, root / folder)
    shutil.copy(repository / "lalian.toml", root)
    Project(root).call("run")
    ours = measure.median(bench.runs, lambda: Project(root).call("snapshot", "tmp_order_detail"))
    limit("the example's snapshot", 1000 * ours.seconds, "ms", 50)


def wide(bench: Bench) -> None:
    """The same ratios on 40 mixed columns, with the LEFT JOIN form."""
    load = workloads.wide(bench.scale)
    same: dict[str, tuple[Query, float | None]] = {"DuckDB": (partial(peers.duck, bench.first_load_sql(load)), 2.5)}
    bench.compare("first load, wide", *bench.loaded(load), same)
    ours, project = bench.merged(load, "left-join")
    same = {"DuckDB, same SQL": (bench.duck_merge(load, "left-join"), 2)}
    bench.compare("daily merge, wide", ours, project.partition(load.day(-1)), same)
    questions_of(bench, load, project)


def growth(bench: Bench) -> None:
    """The daily merge of orders with ten times the closed rows. It needs 20 GB of disk."""
    usual = bench.merged(workloads.orders(bench.scale))[0]
    deep = bench.merged(workloads.orders(bench.scale, "deep", earlier_days=26), init=-16)[0]
    limit(f"daily merge with ten times the closed rows: {deep.seconds:.3f} s", deep.seconds / usual.seconds, "x", 1.5)


def tenfold(bench: Bench) -> None:
    """The first load of ten times the orders in 1 GB of memory. It needs 20 GB of disk."""
    ours = bench.loaded(workloads.orders(10 * bench.scale, "tenfold"), "--memory", "1GB")[0]
    limit(f"peak memory of ten times the first load: {ours.seconds:.0f} s", ours.peak, "MB", 1500)


JOBS = [merge_orders, merge_users, first_load, sql, questions, example, wide, growth, tenfold]
