"""Time lalian beside its peers. $LALIAN names the binary, and $LALIAN_BENCH a folder for the data."""

import argparse
import os
from pathlib import Path

from . import breadth, remote
from .jobs import JOBS, Bench


def main() -> None:
    """Run the jobs that the command line names."""
    jobs = {job.__name__.replace("_", "-"): job for job in JOBS + breadth.JOBS + remote.JOBS}
    parser = argparse.ArgumentParser(
        prog="benches/run",
        description=__doc__,
        epilog="\n".join(f"  {name:<14}{job.__doc__}" for name, job in jobs.items()),
        formatter_class=argparse.RawDescriptionHelpFormatter,
    )
    parser.add_argument("jobs", nargs="*", metavar="JOB", help="one of those below (default: the targets)")
    parser.add_argument("--scale", type=float, default=1, help="the size of the workloads (default: 1)")
    parser.add_argument("--runs", type=int, default=3, help="how many runs make a median (default: 3)")
    parser.add_argument("--no-peers", action="store_true", help="time lalian alone")
    arguments = parser.parse_args()
    if unknown := set(arguments.jobs) - set(jobs):
        parser.error(f"no such job: {', '.join(sorted(unknown))}")
    work = Path(os.environ["LALIAN_BENCH"]) / f"scale-{arguments.scale:g}"
    work.mkdir(parents=True, exist_ok=True)
    for name in arguments.jobs or list(jobs)[: len(JOBS)]:
        jobs[name](Bench(work, arguments.scale, arguments.runs, not arguments.no_peers))


if __name__ == "__main__":
    main()
