"""Timing, peak memory, and the comparison of results."""

import multiprocessing
import os
import resource
import shutil
import statistics
import subprocess
import time
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from dataclasses import dataclass
from pathlib import Path

import duckdb

from .workloads import quote

# A run that takes longer is not repeated.
LONG_SECONDS = 20


@dataclass(frozen=True)
class Timing:
    """Seconds of wall time, the peak of resident memory in MB, and seconds of processor time."""

    seconds: float
    peak: float
    cpu: float = 0


def median(runs: int, once: Callable[[], Timing]) -> Timing:
    """The median time and the highest peak of several runs."""
    timings = [once()]
    timings += [once() for _ in range(1, runs if timings[0].seconds < LONG_SECONDS else 0)]
    return Timing(statistics.median(t.seconds for t in timings), max(t.peak for t in timings))


def process(command: list[str]) -> Timing:
    """Time a whole process, whose rows go nowhere unless it names a file."""
    os.sync()
    began = time.perf_counter()
    with subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.PIPE, text=True) as child:
        messages = child.stderr.read() if child.stderr else ""
        _, status, usage = os.wait4(child.pid, 0)
    if status != 0:
        raise SystemExit(f"{' '.join(command)} failed:\n{messages}")
    return Timing(time.perf_counter() - began, usage.ru_maxrss / 1024, usage.ru_utime + usage.ru_stime)


def apart(work: Callable[[], Timing]) -> Timing:
    """Call `work` in a fresh process, so that no peak includes this one's memory."""
    with ProcessPoolExecutor(1, multiprocessing.get_context("forkserver")) as pool:
        return pool.submit(work).result()


def peer(query: Callable[[], float]) -> Timing:
    """Run a peer's query, which times itself, without the start of its process."""
    os.sync()
    return Timing(query(), resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024)


def remove(path: Path) -> Path:
    """Make sure that nothing is at `path`."""
    if path.is_dir():
        shutil.rmtree(path)
    path.unlink(missing_ok=True)
    return path


def relation(path: Path) -> str:
    """A DuckDB table function that reads a result: a file, or a folder of Parquet files."""
    if path.is_dir():
        return f"read_parquet({quote(path / '*.parquet')}, hive_partitioning = false)"
    if path.suffix in {".csv", ".tsv"}:
        delimiter, header = (",", True) if path.suffix == ".csv" else ("\t", False)
        return f"read_csv({quote(path)}, all_varchar = true, delim = '{delimiter}', header = {header})"
    return quote(path)


def digest(path: Path) -> object:
    """The number of rows and a sum of their hashes, which depends on neither their order nor types."""
    rows = f"SELECT concat_ws('|', *COLUMNS(*)) AS line FROM {relation(path)}"
    return duckdb.connect().execute(f"SELECT count(*), sum(hash(line)) FROM ({rows})").fetchone()
