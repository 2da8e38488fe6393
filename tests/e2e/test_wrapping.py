"""Counters that start just below 2^16, 2^31 and 2^32 cross it unharmed: see tests/origins/."""

import pytest
from harness import BUILD, PLUGIN, KiB, link, until

ORIGINS_PLUGIN = BUILD / "lib/origins" / PLUGIN.name
LEAD = 40
MIXED = [8, 150 * KiB, 4 * KiB, 0, 4 * KiB + 1, 100, 70_000, 1]
COUNTERS = ["packets", "buffers", "epochs", "references", "polls"]


@pytest.mark.no_sanitizer
@pytest.mark.parametrize("bits", [16, 31, 32])
def test_counters_cross_under_mixed_sizes_on_skewed_rails(job, network, bits):
    left, right = network.hosts(rails=3)
    for nic, mbit in zip(left.nics, [400, 100, 20], strict=True):
        nic.shape(mbit)
    origins = {"TEST_ORIGIN_BITS": bits, "TEST_ORIGIN_LEAD": LEAD}
    a, b = job.spawn([left, right], plugin=ORIGINS_PLUGIN, env=origins)
    first, second = link(a, b), link(a, b)
    a.wait_rails({"rail0", "rail1", "rail2"})

    first.stream(size=MIXED, window=16).wait_more(2 * LEAD)
    # The second connection's buffers cross while stripes are being revoked and sent again.
    right["rail0"].drop()
    second.stream(size=MIXED, window=32).wait_more(4 * LEAD)
    a.wait_for("paths", rail="rail0", state="down")
    moved = first.finish() + second.finish()
    assert b.state().total("received_bytes") == moved
    assert b.state().total("dropped_messages") == 0

    # The dead rail may have had no stripe to revoke, whereas an abort always ends the epochs.
    first.rx.stream(1)
    b.wait_for("waits", reason="peer_not_sending")
    first.rx.deregister()
    first.close()
    second.close()
    for rank in (a, b):
        rank.finalize()
    for counter in COUNTERS:
        until(lambda c=counter: b.lines(rf"{c} crossed 2\^{bits}$"), f"{counter} to have crossed")


def test_the_shipped_library_has_no_such_hook():
    assert b"TEST_ORIGIN" in ORIGINS_PLUGIN.read_bytes()
    assert b"TEST_ORIGIN" not in PLUGIN.read_bytes()
