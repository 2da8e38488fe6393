"""What a failover's report and `railscope why` tell of the NICs at both ends."""

from pathlib import Path

import pytest
from described_nics import describe_rail, wait_noted
from forged import HOSTILE
from harness import KiB, link, until

pytest_plugins = ["commanding", "forged"]

RAILS = {"rail0", "rail1"}


def start_traffic(job, hosts):
    a, b = job.spawn(hosts, rails="rail0,rail1")
    made = link(a, b).stream(size=128 * KiB).wait_traffic(RAILS, 128 * KiB)
    b.wait_rails(RAILS)
    return a, b, made


def wait_report(rank, about):
    pattern = f"NIC counters after the failover. rail1 here: .*{about}"
    return until(lambda: rank.warnings(pattern), f"{rank} to report {about}")[0]


def test_a_failover_tells_of_both_ends_and_why_does_after_the_kill(job, network, shell):
    hosts = network.hosts(rails=2, mbit=50)
    far = describe_rail(hosts[1]["rail1"], job.directory)
    (far / "statistics").write(rx_crc_errors=1000)
    a, b, _ = start_traffic(job, hosts)
    for rank in (a, b):
        wait_noted(rank, "rail1")

    (far / "statistics").write(rx_crc_errors=1345)
    hosts[1]["rail1"].drop()
    near_end, far_end = wait_report(a, "receive_errors").split("rail1 of node1: ")
    assert "link up" in near_end and "receive_errors" not in near_end
    assert far_end.startswith("link up at 100 Gbit/s") and ", receive_errors +345. " in far_end
    assert "suggests the cable or an optic of rail1 of node1," in far_end
    a.wait_for("paths", rail="rail1", state="down")
    a.suspend()
    b.kill()
    a.kill()

    def explained():
        command = shell.start("why", "--json", job.state_dir)
        command.process.wait()
        (fault,) = command.json["down_rails"]
        report = fault["nic_counters"]
        assert report["suggests"] == "cable"
        ends = {end["host"]: end for end in report["ends"]}
        assert [ends[host.name]["shows_it"] for host in hosts] == [False, True]
        counts = [ends[host.name]["after_failover"]["counts"] for host in hosts]
        assert [each["receive_errors"] for each in counts] == [0, 345]
        return report["summary"]

    summary = explained()
    command = shell.start("why", job.state_dir)
    command.process.wait()
    assert summary in " ".join(command.out.split())
    b.state_path.unlink()
    explained()


@pytest.mark.no_sanitizer
def test_a_real_loss_of_carrier_is_laid_to_its_own_end(job, network):
    hosts = network.hosts(rails=2, mbit=50)
    a, b, _ = start_traffic(job, hosts)
    wait_noted(b, "rail1")
    hosts[1]["rail1"].unplug()
    report = wait_report(a, "rail1 of node1: no link; in ")
    assert "link_downs +1" in report and "an optic of rail1 of node1," in report
    wait_report(b, "an optic of rail1 here,")


def test_a_nic_that_hangs_delays_no_init_traffic_fork_or_exit(job, network):
    hosts = network.hosts(rails=2, mbit=50)
    describe_rail(hosts[1]["rail1"], job.directory).hang("carrier_down_count")
    a, b, made = start_traffic(job, hosts)
    wait_noted(b, "rail0")
    hosts[1]["rail1"].drop()
    assert "firmware" in wait_report(a, "rail1 of node1: its driver does not answer")
    made.wait_more(4).finish()

    for comm in range(1, 6):
        b.init(comm).listen()
    threads = [(task / "comm").read_text() for task in Path(f"/proc/{b.pid}/task").iterdir()]
    assert 1 <= threads.count("railscope-nics\n") <= 4
    with b.child() as pid:
        assert Path(f"/proc/{pid}").exists()
    b.exit()


@pytest.mark.no_sanitizer("thread")
def test_why_trusts_no_note(job, forge, shell):
    def note(rail, number_again):
        whole = {"number": 1, "number_again": number_again, "change": b"\xff" * 248}
        return whole | {"host": HOSTILE, "rail": rail, "time": -1}

    forged = forge(self={"host": HOSTILE})
    forged.set(rail_slots={n: {"condition": "CONDITION_LINK_DOWN"} for n in (0, 1)})
    forged.survey().set(nic_notes=[note("eth0", 1), note("eth1", 2)])
    command = shell.start("why", "--json", job.state_dir)
    assert command.process.wait() in (0, 1), command.err
    reports = {fault["rail"]: fault["nic_counters"] for fault in command.json["down_rails"]}
    assert reports["eth1"] is None, "a torn note"
    assert reports["eth0"]["summary"].isascii() and reports["eth0"]["summary"].isprintable()
    assert reports["eth0"]["ends"][0]["latest"]["state"] == "unknown"
