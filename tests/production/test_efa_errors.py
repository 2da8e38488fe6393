"""The provider's own account of a fault reaches the operator."""

import pytest
from harness import link, until
from test_efa_traffic import BOTH, each_fabric, spawn
from tracing import events

UNRESPONSIVE = 13


def cut_until_reported(hosts, stream):
    stream.wait_traffic(BOTH)
    hosts[1].efa[0].cut()
    sender = stream.tx.rank
    return until(lambda: sender.warnings("vendor code"), "the provider's error")


@each_fabric
def test_a_cut_is_told_once_in_the_log_and_the_state_file(job, cluster, libfabric, provider):
    hosts, (a, b) = spawn(job, cluster, libfabric=libfabric, provider=provider, mbit=400)
    cluster.set(timeout_ms=100)
    stream = link(a, b).stream(None)
    cut_until_reported(hosts, stream)
    failed = hosts[0].efa[0].failed()
    until(lambda: hosts[0].efa[0].failed() >= failed + 3, "the NIC to fail further probes")
    stream.finish()

    errors = [error for error in a.state().provider_errors if error.rail == "efa_0-rdm"]
    assert any(error.vendor_text.startswith("Unresponsive re") for error in errors)
    for error in errors:
        lines = f"rail efa_0-rdm.*{error.error_text}.*vendor code {error.vendor_code}\\): \\w"
        assert len(a.warnings(lines)) <= 1 <= len(a.lines(lines)) <= 2


@pytest.mark.no_sanitizer
def test_a_cut_is_told_in_the_trace_and_by_why(job, cluster, lab, shell):
    hosts = cluster.hosts()
    cluster.set(mbit=400, timeout_ms=100)
    lab.daemon(lab.adopt(hosts[0]))
    trace = lab.session(hosts[0])
    a, b = job.rank(hosts[0], trace="on"), job.rank(hosts[1])
    lab.wait_registered(hosts[0], [a])
    stream = link(a, b).stream(None, gpu=True)
    cut_until_reported(hosts, stream)
    lab.end_session(hosts[0])

    traced = next(each for each in events(trace, "provider_error") if each["rail"] == "efa_0-rdm")
    assert traced["vendor_code"] == UNRESPONSIVE
    assert traced["vendor_text"].startswith("Unresponsive remote")
    why = shell.start("why", "--state-dir", job.state_dir)
    why.process.wait()
    assert "Unresponsive remote" in " ".join(why.out.split())
    stream.finish()


def test_a_failed_handshake_of_efa_is_told_and_aborts_nobody(job, cluster):
    """`efa` greets a target before its first write, and has no operation to blame for a failure."""
    hosts, (a, b) = spawn(job, cluster, nics=1, provider="efa")
    cluster.set(timeout_ms=20)
    made = link(a, b)
    hosts[1].efa[0].cut("in")
    made.stream(20)
    assert a.wait_for("provider_errors", operation="endpoint").vendor_text
    hosts[1].efa[0].heal()
    made.finish()
