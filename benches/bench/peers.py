"""The peers. Each function runs one query with all cores and gives the seconds that it took."""

import shutil
import time
from pathlib import Path

import duckdb

from . import forms
from .workloads import OPEN_END, Workload, quote


def source(load: Workload, folder: Path, days: str = "*") -> str:
    """A DuckDB table function that reads some of a workload's days."""
    columns = ", ".join(f"{name}: '{kind}'" for name, kind in load.columns.items())
    return f"""read_csv({quote(folder / f"dt={days}" / "*")}, delim = '\t', header = false, quote = '', nullstr = '\\N',
        auto_detect = false, columns = {{{columns}}}, hive_partitioning = true, hive_types = {{dt: VARCHAR}})"""


def duck(query: str, output: Path) -> float:
    """DuckDB, writing a query's rows in the format that the name of `output` tells."""
    options = {
        ".parquet": "FORMAT parquet, COMPRESSION snappy",
        ".tsv": "FORMAT csv, DELIMITER '\t', HEADER false",
        ".csv": "FORMAT csv",
        ".jsonl": "FORMAT json",
        ".json": "FORMAT json, ARRAY true",
    }
    connection = duckdb.connect()
    connection.execute("SET preserve_insertion_order = false; SET enable_progress_bar = false")
    began = time.perf_counter()
    connection.execute(f"COPY ({query}) TO {quote(output)} ({options[output.suffix]})")
    return time.perf_counter() - began


def duck_in_place(load: Workload, history: Path, today: str, output: Path) -> float:
    """DuckDB, with UPDATE and INSERT in a table of its own. Only the check reads `output`."""
    pristine, database = history.with_suffix(".duckdb"), output.with_suffix(".duckdb")
    if not pristine.exists():
        with duckdb.connect(pristine) as connection:
            connection.execute("SET enable_progress_bar = false")
            connection.execute(f"CREATE TABLE history AS FROM {quote(history)} ORDER BY start_date")
    shutil.copy(pristine, database)
    on = " AND ".join(f"history.{name} = today.{name}" for name in load.key)
    with duckdb.connect(database) as connection:
        connection.execute("SET enable_progress_bar = false")
        began = time.perf_counter()
        connection.execute(
            f"""BEGIN; CREATE TEMP TABLE today AS FROM {today};
            UPDATE history SET end_date = '{load.day(-2)}' FROM today WHERE {on} AND end_date = '{OPEN_END}';
            INSERT INTO history SELECT *, '{OPEN_END}' FROM today; COMMIT"""
        )
        seconds = time.perf_counter() - began
        connection.execute(f"COPY history TO {quote(output)}")
    return seconds


def polars_merge(load: Workload, history: Path, folder: Path, output: Path) -> float:
    """Polars, streaming, with the merge rewritten around `is_in`. The key is one column of text."""
    import polars as pl

    began = time.perf_counter()
    schema = dict.fromkeys(load.columns, pl.String)
    today = pl.read_csv(folder / f"dt={load.day(-1)}" / "*", separator="\t", has_header=False, schema=schema)
    ends = pl.col(load.key[0]).is_in(today[load.key[0]].implode()) & (pl.col("end_date") == OPEN_END)
    old = pl.scan_parquet(history).with_columns(end_date=pl.when(ends).then(pl.lit(load.day(-2))).otherwise("end_date"))
    new = today.lazy().with_columns(start_date=pl.lit(load.day(-1)), end_date=pl.lit(OPEN_END))
    pl.concat([old, new]).sink_parquet(output, compression="snappy", maintain_order=False)
    return time.perf_counter() - began


def polars_load(load: Workload, folder: Path, output: Path) -> float:
    """Polars, loading all days but the last by a sort and a shift."""
    import polars as pl

    began = time.perf_counter()
    schema = dict.fromkeys(load.columns, pl.String)
    days = [
        pl.scan_csv(folder / f"dt={day}" / "*", separator="\t", has_header=False, schema=schema).with_columns(
            start_date=pl.lit(day), before=pl.lit(day).str.to_date("%Y%m%d").dt.offset_by("-1d").dt.strftime("%Y%m%d")
        )
        for day in map(load.day, range(len(load.days) - 1))
    ]
    key = pl.col(load.key[0])
    end = pl.when(key.shift(-1) == key).then(pl.col("before").shift(-1)).otherwise(pl.lit(OPEN_END))
    rows = pl.concat(days).sort(key, "start_date").with_columns(end_date=end).drop("before")
    rows.sink_parquet(output, compression="snappy")
    return time.perf_counter() - began


def datafusion(load: Workload, history: Path | None, folder: Path, output: Path) -> float:
    """DataFusion as it comes, with the example's SQL translated: the first load, or the last merge."""
    import datafusion as df

    context = df.SessionContext()
    began = time.perf_counter()
    columns = ", ".join(f"{name} VARCHAR" for name in load.columns)
    context.sql(
        f"""CREATE EXTERNAL TABLE source ({columns}, dt VARCHAR) STORED AS CSV PARTITIONED BY (dt)
        LOCATION {quote(f"{folder}/")} OPTIONS ('format.delimiter' '\t', 'format.has_header' 'false')"""
    ).collect()
    versions = forms.started(load, f"source WHERE dt < '{load.day(-1)}'")
    if history:
        context.register_parquet("history", str(history))
        versions = forms.together(load, "history", f"source WHERE dt = '{load.day(-1)}'")
    query = forms.lag(load, "datafusion", versions)
    context.sql(f"COPY ({query}) TO {quote(output)} STORED AS PARQUET OPTIONS (compression snappy)").collect()
    return time.perf_counter() - began
