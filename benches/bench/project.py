"""A workload as a lalian project."""

import json
import os
import shutil
from dataclasses import dataclass
from functools import partial
from pathlib import Path

from . import forms, measure
from .workloads import OPEN_END, Workload

INSERT = "INSERT OVERWRITE TABLE history PARTITION (dt = '${dt}')\n"
HISTORY = "history WHERE dt = '${prev_dt}'"
TODAY = "source WHERE dt = '${dt}'"
YESTERDAY = "from_unixtime(unix_timestamp('${dt}', 'yyyyMMdd') - 86400, 'yyyyMMdd')"


def merge_sql(load: Workload, form: str) -> str:
    """The query of a day's merge."""
    if form == "lag":
        return forms.lag(load, "hive", forms.together(load, HISTORY, TODAY))
    return forms.joined(load, form, HISTORY, TODAY, YESTERDAY)


@dataclass(frozen=True)
class Project:
    """A folder whose pipeline keeps the table `history`."""

    root: Path

    @classmethod
    def create(cls, root: Path, load: Workload, source: Path, form: str, init_day: str) -> "Project":
        """Write a project with nothing built."""
        columns = ", ".join(f"{name} {kind}" for name, kind in load.columns.items())
        files = {
            "lalian.toml": f"""
                [locations]
                "hdfs://source" = {json.dumps(str(source))}
                [pipeline.history]
                sources = ["source"]
                target = "history"
                key = {json.dumps(load.key)}
                start = "start_date"
                end = "end_date"
                open_end = "{OPEN_END}"
                day_format = "yyyyMMdd"
                day_partition = "dt"
                init_day = "{init_day}"
                keep_days = 3""",
            "sql/tables.sql": f"""
                CREATE EXTERNAL TABLE source ({columns}) PARTITIONED BY (dt string)
                ROW FORMAT DELIMITED FIELDS TERMINATED BY '\\t' LOCATION 'hdfs://source';
                CREATE TABLE history ({columns}, start_date string, end_date string)
                PARTITIONED BY (dt string) STORED AS PARQUET;""",
            "sql/history/init.sql": INSERT
            + forms.lag(load, "hive", forms.started(load, "source WHERE dt BETWEEN '${first_dt}' AND '${dt}'")),
            "sql/history/merge.sql": INSERT + merge_sql(load, form),
        }
        (measure.remove(root) / "sql/history").mkdir(parents=True)
        for name, text in files.items():
            (root / name).write_text(text, encoding="utf-8")
        return cls(root)

    def call(self, *arguments: object) -> measure.Timing:
        """Run and time lalian in it."""
        command = [os.environ["LALIAN"], "--project", str(self.root), *map(str, arguments)]
        return measure.apart(partial(measure.process, command))

    def partition(self, day: str) -> Path:
        """The folder that holds the history as known on `day`."""
        return self.root / "warehouse/history" / f"dt={day}"

    def copy(self, root: Path, built_through: str) -> "Project":
        """A copy that shares the data files, and has had a run since it was made."""

        def link_data(old: str, new: str) -> None:
            (os.link if old.endswith(".parquet") else shutil.copy2)(old, new)

        shutil.copytree(self.root, measure.remove(root), copy_function=link_data)
        copy = Project(root)
        copy.call("run", "--through", built_through)
        return copy
