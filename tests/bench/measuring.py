"""What the benchmarks on the end-to-end harness share: set-up, runs and report."""

import argparse
import contextlib
import statistics
import sys
import tempfile
import time
from pathlib import Path

import pytest
from harness import Job, Network

SKIPPED = 77


@contextlib.contextmanager
def new_job():
    with (
        tempfile.TemporaryDirectory(prefix="railscope-bench-") as directory,
        contextlib.closing(Job(Path(directory))) as job,
    ):
        yield job


@contextlib.contextmanager
def new_job_and_network():
    with contextlib.closing(Network()) as network, new_job() as job:
        yield job, network


def longest_stall_ms(links, disturb=lambda: None, seconds=1):
    """The longest gap between receives on any link, from `disturb` until `seconds` after it."""
    for each in links:
        each.rx.longest_gap()
    disturb()
    time.sleep(seconds)
    return 1000 * max(each.wait_more(1).rx.longest_gap() for each in links)


def _number(value):
    return f"{value:,.0f}" if value >= 100 else f"{value:.3g}"


def report(runs):
    """Each run is a dictionary from a figure's name to its value."""
    for name in runs[0]:
        values = [run[name] for run in runs]
        spread = f"({_number(min(values))} to {_number(max(values))})" if len(runs) > 1 else ""
        line = f"  {name:58} {_number(statistics.median(values)):>9}  {spread}"
        print(line.rstrip(), flush=True)


@contextlib.contextmanager
def exit_if_skipped():
    try:
        yield
    except pytest.skip.Exception as reason:
        print(f"cannot run: {reason}")
        sys.exit(SKIPPED)


def main(description, *cases):
    """A case is a function that makes one run. The first line of its docstring is its title."""
    by_name = {case.__name__.replace("_", "-"): case for case in cases}
    parser = argparse.ArgumentParser(description=description)
    parser.add_argument("--runs", type=int, default=5)
    parser.add_argument("only", nargs="*", help=f"any of {', '.join(by_name)}")
    options = parser.parse_args()
    if options.runs < 1 or set(options.only) - set(by_name):
        parser.error(f"give at least one run, and cases among {', '.join(by_name)}")
    print(f"The median of {options.runs} runs, and their range. A ratio is taken within each run.")
    with exit_if_skipped():
        for name in options.only or by_name:
            print(f"{name}: {by_name[name].__doc__.splitlines()[0]}", flush=True)
            report([by_name[name]() for _ in range(options.runs)])
