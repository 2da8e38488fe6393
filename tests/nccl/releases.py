"""Debian's builds of NCCL, as `make test-production` has installed and judged them."""

import re
import warnings
from typing import NamedTuple

import pytest
from application import start
from harness import BUILD

_VERDICTS = {
    "playable": "which is new to the stand-in for CUDA. Only the basic tests run on it",
    "unusable": "which the stand-in for CUDA cannot run (see {log}). No test runs on it",
}


class Release(NamedTuple):
    suite: str
    verdict: str  # see judge.sh
    package_version: str

    def __str__(self):
        return ".".join(map(str, self.version))

    @property
    def version(self):
        return tuple(map(int, re.search(r"(\d+)\.(\d+)\.(\d+)", self.package_version).groups()))

    @property
    def directory(self):
        return BUILD / "tests/nccl" / self.suite

    @property
    def program(self):
        return self.directory / "rank"

    def spawn(self, job, where, **options):
        """Starts a number of loopback ranks, or one on each of a list of hosts."""
        hosts = [None] * where if isinstance(where, int) else where
        return [start(job, self.program, host, **options) for host in hosts]


def _judged(suite):
    path = BUILD / "tests/nccl" / suite / "verdict"
    assert path.exists(), f"{path} is missing; make test-production makes it"
    verdict, _, version = path.read_text().strip().partition(" ")
    release = Release(suite, verdict, version)
    if verdict != "known":
        warnings.warn(_news(release), stacklevel=1)
    return release


def _news(release):
    if release.verdict == "absent":
        return f"Debian {release.suite} has no NCCL."
    consequence = _VERDICTS[release.verdict].format(log=release.directory / "trial.log")
    return (
        f"Debian {release.suite} has moved to NCCL {release.package_version}, {consequence}. "
        'See "When Debian moves" in tests/nccl/README.md.'
    )


def _usable():
    judged = [_judged("trixie"), _judged("sid")]
    if judged[-1].verdict != "known":
        judged.append(_judged("testing"))
    usable = [release for release in judged if release.verdict in ("known", "playable")]
    return list({release.package_version: release for release in usable}.values())


USABLE = _usable()


def on_releases(since=(0,), *, basic=False, newest=False):
    """Repeats a test for each release from `since` on, or runs it on the newest, as `nccl`.

    A basic test asks no more of the stand-in than trial.py does, so it runs on new builds too.
    """
    chosen = [r for r in USABLE if r.version >= since and (basic or r.verdict == "known")]
    if newest:
        chosen = sorted(chosen, key=lambda release: release.version)[-1:]

    def leave_out(test):
        """A skip would fail in CI, although the plugin has not changed."""
        warnings.warn(f"{test.__name__} did not run: no usable NCCL has its feature.", stacklevel=2)
        test.__test__ = False
        return test

    return pytest.mark.parametrize("nccl", chosen, ids=str) if chosen else leave_out
