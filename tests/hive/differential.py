#!/usr/bin/env python3
"""Runs generated expressions on Hive and on lalian, and prints where their answers differ.

    tests/hive/differential.py --hive hive --lalian "$PWD/target/debug/lalian sql"

Both commands are called with `-S -f FILE`, in UTC and in a temporary folder. The exit code is 1 if
an answer differs for a reason that known_differences.tsv does not give.
"""

import argparse
import hashlib
import itertools
import json
import math
import os
import re
import shlex
import subprocess
import sys
import tempfile
from collections import Counter
from pathlib import Path

from expressions import TABLE, Expression, generate

HERE = Path(__file__).resolve().parent
SLT = HERE.parent / "slt"
PER_SELECT = 8
TAILS = {"constant": " limit 1", "row": "", "aggregate": "", "window": " order by id"}

# The value in each row, or the error's message.
Answer = list[str] | str


def select(batch: list[Expression], numbers: dict[Expression, int]) -> str:
    """A marker goes before each value, which may itself hold tabs and line ends."""
    columns = [f"'@@{numbers[e]}' as n{at}, {e.sql} as v{at}" for at, e in enumerate(batch)]
    shape = batch[0].shape
    first = "id" if shape == "window" else "0"
    return f"select '@@row', {first}, {', '.join(columns)} from t{TAILS[shape]};\n"


def run_script(command: list[str], script: str) -> tuple[dict[int, list[str]], str]:
    """The values by marker, and what the command wrote to standard error."""
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "script.sql")
        path.write_text(f"{TABLE};\n{script}", encoding="utf-8")
        arguments = [*command, "-S", "--hivevar", f"rows={SLT / 'rows'}", "-f", str(path)]
        done = subprocess.run(arguments, cwd=folder, capture_output=True, env={**os.environ, "TZ": "UTC"}, check=False)
    values: dict[int, list[str]] = {}
    for marker, value in re.findall(r"@@(\d+)\t(.*?)[\t\n](?=@@|\Z)", done.stdout.decode(errors="replace"), re.DOTALL):
        values.setdefault(int(marker), []).append(value)
    return values, done.stderr.decode(errors="replace").strip()


def ask(command: list[str], expressions: list[Expression]) -> dict[str, Answer]:
    """Asks in batches, then one by one for the batches that failed."""
    numbers = {expression: at for at, expression in enumerate(expressions)}
    answers: dict[str, Answer] = {}
    for size in (PER_SELECT, 1):
        pending: list[list[Expression]] = []
        for shape in TAILS:
            left = [e for e in expressions if e.shape == shape and e.sql not in answers]
            pending += [left[at : at + size] for at in range(0, len(left), size)]
        while pending:
            values, errors = run_script(command, "".join(select(b, numbers) for b in pending))
            # A command may stop at an error, so what follows the last that it reached is asked again.
            reached = [at for at, batch in enumerate(pending) if numbers[batch[0]] in values]
            done = max(reached, default=-1) + 1
            if not done or len(values[numbers[pending[done - 1][0]]]) == pending[done - 1][0].rows:
                done += 1
            for batch in pending[:done]:
                if all(len(values.get(numbers[e], [])) == e.rows for e in batch):
                    answers.update({e.sql: values[numbers[e]] for e in batch})
                elif size == 1:
                    answers[batch[0].sql] = errors[:200]
            pending = pending[done:]
    return answers


def hive_answers(command: str, expressions: list[Expression], cache: Path | None) -> dict[str, Answer]:
    table = hashlib.sha256(TABLE.encode() + (SLT / "rows/t/rows.txt").read_bytes()).hexdigest()
    kept = json.loads(cache.read_text(encoding="utf-8")) if cache and cache.exists() else {}
    answers: dict[str, Answer] = kept.get(table, {})
    arguments = [*shlex.split(command), "--hiveconf", "hive.cli.errors.ignore=true"]
    answers |= ask(arguments, [e for e in expressions if e.sql not in answers])
    if cache:
        cache.write_text(json.dumps({table: answers}, ensure_ascii=False, indent=0), encoding="utf-8")
    return answers


def nearly_equal(ours: str, theirs: str) -> bool:
    """Whether two doubles differ only as Java's and C's maths libraries do."""
    try:
        long = max(len(ours), len(theirs)) > 15 and "." in ours and "." in theirs
        return ours == theirs or (long and math.isclose(float(ours), float(theirs), rel_tol=1e-15))
    except ValueError:
        return False


def verdict(expression: Expression, hive: Answer, ours: Answer, known: dict[str, str]) -> str:
    if isinstance(hive, str):
        return "refused by Hive"
    if ours == hive:
        return "equal"
    inexact = expression.family in ("maths", "aggregates")
    if inexact and isinstance(ours, list) and all(map(nearly_equal, ours, hive)):
        return "known: last digit of a double"
    return f"known: {known[expression.sql]}" if expression.sql in known else "DIFFERENT"


def cell(value: str) -> str:
    """A value as tests/it/slt.rs shows it: quoted if it is empty or holds white space."""
    return json.dumps(value, ensure_ascii=False) if value.split() != [value] else value


def write_sample(expressions: list[Expression], hive: dict[str, Answer]) -> None:
    """Writes one .slt file for each family."""
    for family in dict.fromkeys(e.family for e in expressions):
        text = "# Hive 2.3.9's answers, written by tests/hive/differential.py --sample.\n"
        text += f"\nstatement ok\n{TABLE}\n"
        for e in (e for e in expressions if e.family == family):
            values = "\n".join(map(cell, hive[e.sql]))
            text += f"\nquery T\nselect {e.sql} from t{TAILS[e.shape]}\n----\n{values}\n"
        (SLT / "generated" / f"{family}.slt").write_text(text, encoding="utf-8")


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--hive", required=True, help="the command that runs Hive 2.3")
    parser.add_argument("--lalian", help="the command that runs `lalian sql`; omit to only ask Hive")
    parser.add_argument("--seed", type=int, default=1)
    parser.add_argument("--count", type=int, default=3000)
    parser.add_argument("--cache", type=Path, help="a file that keeps Hive's answers between runs")
    parser.add_argument("--sample", type=int, help="write the first N equal answers to tests/slt")
    options = parser.parse_args()

    expressions = list(itertools.islice(generate(options.seed), options.count))
    hive = hive_answers(options.hive, expressions, options.cache)
    answered = [e for e in expressions if isinstance(hive[e.sql], list)]
    print(f"Hive answered {len(answered)} of {len(expressions)} expressions")
    if not answered or not options.lalian:
        return 0 if answered else 1

    ours = ask(shlex.split(options.lalian), answered)
    lines = (HERE / "known_differences.tsv").read_text(encoding="utf-8").splitlines()
    known = {sql: reason for reason, sql in (line.split("\t") for line in lines)}
    verdicts = {e: verdict(e, hive[e.sql], ours.get(e.sql, ""), known) for e in expressions}
    for e in (e for e in expressions if verdicts[e] == "DIFFERENT"):
        print(f"{e.sql}\n    hive   {hive[e.sql]}\n    lalian {ours[e.sql]}")
    for name, count in Counter(verdicts.values()).most_common():
        print(f"{count:6} {name}")
    if options.sample:
        equal = [e for e in answered if ours[e.sql] == hive[e.sql]]
        write_sample(equal[: options.sample], hive)
    return int("DIFFERENT" in verdicts.values())


if __name__ == "__main__":
    sys.exit(main())
