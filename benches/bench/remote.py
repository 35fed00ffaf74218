"""What a store or a cluster costs beside a local run. The servers share this machine's cores."""

import os
import socket
import statistics
import subprocess
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager

from . import measure, workloads
from .jobs import Bench
from .project import Project
from .workloads import Workload, quote


def run_days(bench: Bench, load: Workload, name: str, warehouse: str | None = None, *options: str) -> object:
    """Time a first load and the last three days, and give the digest of the table."""
    source = load.generate(bench.work)
    project = Project.create(bench.work / "loaded", load, source, "lag", load.day(-4))
    if warehouse:
        settings = project.root / "lalian.toml"
        text = settings.read_text(encoding="utf-8").replace(str(source), f"{warehouse}/source")
        settings.write_text(f'warehouse = "{warehouse}"\n{text}', encoding="utf-8")
        copy = f"""CREATE EXTERNAL TABLE landing LIKE source LOCATION {quote(f"file:{source}")};
            MSCK REPAIR TABLE landing; SET hive.exec.dynamic.partition.mode=nonstrict;
            INSERT OVERWRITE TABLE source PARTITION (dt) SELECT * FROM landing; DROP TABLE landing"""
        project.call("sql", "-e", copy)
    first = project.call("run", "--through", load.day(-4), *options)
    merges = [project.call("run", "--through", load.day(index), *options) for index in (-3, -2, -1)]
    merge = sorted(merges, key=lambda timing: timing.seconds)[1]
    result = bench.work / "answer.parquet"
    every = f"SELECT * FROM history WHERE dt = '{load.day(-1)}'"
    project.call("sql", "-e", every, "--output", measure.remove(result))
    count = "SELECT order_status, count(*) FROM as_of('history', '20180220') GROUP BY order_status"
    query = statistics.median(project.call("sql", "-e", count, *options).seconds for _ in range(bench.runs))
    print(
        f"{name:<12}first load {first.seconds:6.2f} s ({first.cpu:5.2f} s of the client's CPU)   "
        f"daily merge {merge.seconds:5.2f} s ({merge.cpu:5.2f})   as-of GROUP BY {query:5.2f} s",
        flush=True,
    )
    return measure.digest(result)


def stores(bench: Bench) -> None:
    """Orders with everything on HDFS, and on S3. Run it under tests/servers/with."""
    load, folder = workloads.orders(bench.scale), f"bench-{time.time_ns()}"
    places = {"HDFS": f"hdfs://{os.environ['LALIAN_TEST_NAMENODE']}/{folder}", "S3": f"s3://lalian/{folder}"}
    expected = run_days(bench, load, "disk")
    for name, warehouse in places.items():
        if run_days(bench, load, name, warehouse) != expected:
            raise SystemExit(f"the table on {name} differs from the one on disk")


@contextmanager
def serving(*arguments: str) -> Iterator[None]:
    """A process of a cluster, from its first word until the block ends."""
    command = [os.environ["LALIAN"], "cluster", *arguments]
    with subprocess.Popen(command, stderr=subprocess.PIPE) as server:
        try:
            if server.stderr:
                server.stderr.readline()
            yield
        finally:
            server.kill()


def cluster(bench: Bench) -> None:
    """Orders on a scheduler and two executors of one thread. It needs the feature `cluster`."""
    load = workloads.orders(bench.scale)
    with socket.create_server(("127.0.0.1", 0)) as free:
        address = f"127.0.0.1:{free.getsockname()[1]}"
    expected = run_days(bench, load, "local")
    with ExitStack() as servers:
        servers.enter_context(serving("scheduler", "--listen", address))
        for _ in range(2):
            servers.enter_context(serving("executor", "--scheduler", address, "--threads", "1"))
        if run_days(bench, load, "cluster", None, "--cluster", address) != expected:
            raise SystemExit("the table that the cluster built differs from the local one")


JOBS = [stores, cluster]
