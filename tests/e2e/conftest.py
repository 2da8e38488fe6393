"""The fixtures that every test may use, and the suite's link to tests/run.sh."""

import os
from pathlib import Path

import pytest

pytest.register_assert_rewrite("harness")

from harness import Job, Network  # noqa: E402

_outcomes = {}


@pytest.fixture
def job(tmp_path):
    """Starts ranks. Afterwards each must exit cleanly, unless the test killed it."""
    made = Job(tmp_path)
    yield made
    made.close()


@pytest.fixture
def network():
    """Makes hosts, or skips the test where namespaces cannot be made."""
    made = Network()
    yield made
    made.close()


def pytest_addoption(parser):
    parser.addoption("--outcomes", type=Path, help="write each test's outcome to this file")


def _shuns(item, sanitizers):
    marks = item.iter_markers("no_sanitizer")
    return any(not mark.args or set(mark.args) & sanitizers for mark in marks)


def pytest_collection_modifyitems(config, items):
    if sanitizers := os.environ.get("SANITIZE"):
        left_out = [item for item in items if _shuns(item, set(sanitizers.split(",")))]
        items[:] = [item for item in items if item not in left_out]
        config.hook.pytest_deselected(items=left_out)


@pytest.hookimpl(hookwrapper=True)
def pytest_runtest_makereport(item):
    """Shows the ranks' logs with a failure."""
    report = (yield).get_result()
    if report.failed and "job" in (getattr(item, "funcargs", None) or {}):
        for rank in getattr(item.funcargs["job"], "ranks", []):
            report.sections.append((f"log of {rank}", rank.log()[-8000:]))


def pytest_runtest_logreport(report):
    if (report.when == "call" or not report.passed) and _outcomes.get(report.nodeid) != "failed":
        _outcomes[report.nodeid] = report.outcome


def pytest_collectreport(report):
    if not report.passed:
        _outcomes[report.nodeid] = report.outcome


def pytest_sessionfinish(session):
    path = session.config.getoption("outcomes")
    if path and not hasattr(session.config, "workerinput"):
        path.write_text("".join(f"{outcome}\n" for outcome in _outcomes.values()))
