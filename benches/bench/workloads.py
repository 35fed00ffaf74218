"""Seeded workloads, written as Hive text partitions. Every value is a hash of its row's number."""

import datetime
from dataclasses import dataclass
from pathlib import Path

import duckdb

FIRST_DAY = datetime.date(2018, 1, 1)
OPEN_END = "99991231"
ORDER_COLUMNS = dict.fromkeys(["order_id", "order_time", "user_id", "order_status"], "string")
STATUSES = "['待支付', '已支付', '待收货', '已完成']"


@dataclass(frozen=True)
class Workload:
    """A source table. `rows` is a DuckDB query of its columns and then a day's number, `day`."""

    name: str
    columns: dict[str, str]
    key: list[str]
    group: str
    days: range
    rows: str

    def day(self, index: int) -> str:
        """Spell one of its days; -1 is the last."""
        return f"{FIRST_DAY + datetime.timedelta(self.days[index]):%Y%m%d}"

    def generate(self, work: Path) -> Path:
        """Write its partitions, unless they are there, and give their folder."""
        folder = work / f"{self.name}-source"
        if not folder.exists():
            partial = folder.with_suffix(".partial")
            duckdb.connect().execute(
                f"""SET preserve_insertion_order = false; SET enable_progress_bar = false;
                COPY (SELECT * EXCLUDE day, strftime(DATE '{FIRST_DAY}' + day::INT, '%Y%m%d') AS dt
                      FROM ({self.rows}) WHERE day <= {self.days[-1]})
                TO {quote(partial)} (FORMAT csv, DELIMITER '\t', HEADER false, QUOTE '', NULLSTR '\\N',
                                     PARTITION_BY dt, OVERWRITE)"""
            )
            partial.rename(folder)
        return folder


def quote(text: object) -> str:
    """Make a DuckDB string literal."""
    return "'" + str(text).replace("'", "''") + "'"


def order_columns(placed: str) -> str:
    """The columns of order number `i`, but for its status."""
    return f"""printf('%016X', hash(i, 'key')) AS order_id,
        strftime(TIMESTAMP '{FIRST_DAY}' + to_seconds({placed} * 86400 + (hash(i, 'time') % 86400)::INT),
                 '%Y-%m-%d %H:%M:%S') AS order_time,
        printf('%010X', hash(i, 'user') >> 24) AS user_id"""


def orders(scale: float, name: str = "orders", earlier_days: int = 0) -> Workload:
    """101 days of new orders, each of which passes through four statuses within 12 days.

    On each of `earlier_days`, every order has one more version.
    """
    daily = round(50_000 * scale)
    waits = " + ".join(f"if(step > {n}, [1, 1, 1, 2, 2, 3, 4][1 + (hash(i, {n}) % 7)::INT], 0)" for n in range(3))
    rows = f"""SELECT {order_columns(f"i // {daily}")}, {STATUSES}[1 + greatest(step, 0)] AS order_status,
        if(step < 0, step, i // {daily} + {waits}) AS day
        FROM range({101 * daily}) AS orders(i), range({-earlier_days}, 4) AS steps(step)"""
    return Workload(name, ORDER_COLUMNS, ["order_id"], "order_status", range(-earlier_days, 101), rows)


def users(scale: float) -> Workload:
    """5 million keys on the first day, then 30 days on each of which a random 1% change."""
    rows = f"""SELECT {order_columns("-(i % 1000)")}, {STATUSES}[1 + (hash(i, day, 1) % 4)::INT] AS order_status, day
        FROM range({round(5_000_000 * scale)}) AS users(i), range(31) AS days(day)
        WHERE day = 0 OR hash(i * 31 + day) % 100 = 0"""
    return Workload("users", ORDER_COLUMNS, ["order_id"], "order_status", range(31), rows)


def wide(scale: float) -> Workload:
    """40 mixed columns under two integer keys. 2% change on each of 20 days, and 50 keys on every one."""
    kinds = [
        ("int", "({h} % 100000)::INT"),
        ("string", "'label ' || {h} % 30"),
        ("double", "({h} % 1000000) / 64"),
        ("decimal(12,2)", "(({h} % 10000000) / 100)::DECIMAL(12,2)"),
        ("date", "DATE '2015-01-01' + ({h} % 2000)::INT"),
        ("string", "if({h} % 5 = 0, NULL, printf('%x', {h} >> 20))"),
        ("boolean", "{h} % 3 = 0"),
        ("bigint", "({h} >> 24)::BIGINT"),
    ]
    values = {f"c{n}": kinds[n % len(kinds)] for n in range(38)}
    selected = [f"{value.format(h=f'hash(i * 21 + day, {name!r})')} AS {name}" for name, (_, value) in values.items()]
    rows = f"""SELECT (i % 50)::INT AS tenant, i // 50 AS id, {", ".join(selected)}, day
        FROM range({round(1_000_000 * scale)}) AS things(i), range(21) AS days(day)
        WHERE day = 0 OR i < 50 OR hash(i * 21 + day) % 50 = 0"""
    columns = {"tenant": "int", "id": "bigint"} | {name: kind for name, (kind, _) in values.items()}
    return Workload("wide", columns, ["tenant", "id"], "c1", range(21), rows)
