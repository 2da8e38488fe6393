"""The stand-in for InfiniBand refuses what the other tests count on it to refuse."""

import signal
import subprocess

import pytest
from harness import BUILD, environment
from harness.basics import PATIENCE

COMPLAINTS = {
    "transition": "cannot go from state 0 to 2",
    "mask": "lacks the attributes 0x8000",
    "path_mtu": "path_mtu is 4",
    "early_post": "is in state 2",
    "psn": "acknowledged as a repeat",
    "qp_access": "does not allow a write",
    "mr_access": "gives no access",
    "bounds": "gives no access",
    "local_key": "does not serve",
    "inline_size": "more inline data",
    "inline_gpu": "the CPU cannot read",
    "unsignalled": "no completion will ever free",
    "cq_overflow": "has overflowed",
    "cq_in_use": "still uses it",
    "pd_in_use": "still in it",
}


@pytest.mark.no_sanitizer
def test_each_misuse_ends_the_process(cluster):
    host = cluster.verbs_host("infiniband", nics=1, mtu=1024)

    def run(rule):
        command = [*host.prefix, "prlimit", "--core=0", BUILD / "tests/misuse", rule]
        env = environment(host.env)
        return subprocess.run(command, env=env, capture_output=True, text=True, timeout=PATIENCE)

    assert run("none").returncode == 0
    for rule, complaint in COMPLAINTS.items():
        done = run(rule)
        assert done.returncode == -signal.SIGABRT and complaint in done.stderr, rule
