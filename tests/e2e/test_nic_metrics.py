"""What the exporter serves of NICs, and the alerts on it."""

import re
import shutil
from pathlib import Path

import pytest
from described_nics import DescribedHost
from harness import ROOT, KiB, link, need, until
from monitoring import Prometheus, target
from scraping import promtool

pytest_plugins = ["forged", "scraping"]

RULES = ROOT / "dashboards/nic_alerts.yml"
PAGE = ROOT / "docs/nics.md"
QUICK = ["--nic-interval=100ms", "--max-cpu=100"]
GBIT = 10**9 // 8


@pytest.fixture
def host(tmp_path):
    return DescribedHost(tmp_path / "sys")


def wait_read(exporter, rails):
    def has_all(scrape):
        return scrape.by("rail", "nic_info").keys() == set(rails)

    return exporter.scrape_when(has_all, f"readings of {rails}")


def wait_value(exporter, name, value, **labels):
    def has_it(scrape):
        return [sample.value for sample in scrape.find(f"nic_{name}", **labels)] == [value]

    return exporter.scrape_when(has_it, f"{name} of {labels} to be {value}")


def figures(scrape, rail):
    """The series that are not 0 and have no further label, by their short names."""
    return {
        sample.name.removeprefix("railscope_nic_").removesuffix("_total"): sample.value
        for sample in scrape.find(rail=rail)
        if sample.value and len(sample.labels) == 1 and not re.search("_age_|pcie", sample.name)
    }


def test_each_kind_of_nic_is_served_on_an_idle_node(host, serve):
    worn = host.add_port("mlx5_0")
    (worn / "counters").write(link_downed=255, port_rcv_errors=14, symbol_error="N/A (no PMA)")
    (worn / "hw_counters").write(packet_seq_err=2, implied_nak_seq_err=3)
    (host.add_port("mlx5_1", "Ethernet") / "hw_counters").write(rp_cnp_handled=7)
    host.add_interface("roce1", host.cards["mlx5_1"]).write(carrier_down_count=2)
    efa = host.add_port("rdmap0", "Unknown", vendor="0x1d0f")
    (efa / "hw_counters").write(retrans_pkts=9, rx_drops=1)
    host.add_port("mlx4_0").write(state="1: DOWN", phys_state="2: Polling")
    host.add_port("mlx4_0", number=2)
    host.add_interface("wired0", host.add_card("wired0")).write(carrier=0, speed=-1)

    kinds = {"mlx5_0": "infiniband", "mlx5_1": "roce", "roce1": "ethernet", "rdmap0-rdm": "efa"}
    kinds |= {"mlx4_0:1": "infiniband", "mlx4_0": "infiniband", "wired0": "ethernet"}
    scrape = wait_read(serve(host.option, *QUICK), kinds)
    assert {s.labels["rail"]: s.labels["kind"] for s in scrape.find("nic_info")} == kinds
    assert scrape.one("nic_info", rdma_rail="mlx5_1", model="15b3:1021").labels["rail"] == "roce1"
    assert scrape.by("rail", "nic_state", state="down").keys() == {"mlx4_0:1", "wired0"}

    speed = {"speed_bytes_per_second": 400 * GBIT}
    counted = {"link_downs": 255, "receive_errors": 14, "sequence_errors": 5}
    assert figures(scrape, "mlx5_0") == speed | {"lanes": 4} | counted
    notified = {"link_downs": 2, "congestion_notifications_received": 7}
    assert figures(scrape, "mlx5_1") == speed | notified
    assert figures(scrape, "rdmap0-rdm") == speed | {"retransmissions": 9, "receive_drops": 1}
    assert figures(scrape, "mlx4_0:1") == figures(scrape, "wired0") == {}
    assert scrape.one("nic_saturated").labels == {"rail": "mlx5_0", "counter": "link_downs"}
    assert not scrape.find("nic_symbol_errors_total", rail="mlx5_0")
    assert 20 <= len(scrape.find(rail="mlx5_0")) <= 35

    served = re.findall(r"^# TYPE railscope_nic_(\w+)", scrape.text, re.M)
    assert re.findall(r"^\| `(\w+)` \|", PAGE.read_text().split("## What")[0], re.M) == served
    need("promtool")
    promtool("check", "metrics", stdin=scrape.text)


def test_a_pcie_link_is_held_to_what_both_its_ends_support(host, serve):
    rails = ["narrow", "in_an_old_slot", "behind_a_slow_switch", "virtual"]
    for rail in rails:
        host.add_port(rail)
    host.cards["narrow"].describe_pcie(lanes=8).write(aer_dev_correctable="A 1\nTOTAL_ERR_COR 6")
    (host.cards["in_an_old_slot"].describe_pcie("16.0") / "..").describe_pcie(most_speed="16.0")
    (host.cards["behind_a_slow_switch"] / "../..").describe_pcie("2.5")
    host.cards["virtual"].write(current_link_speed="Unknown", current_link_width=0)

    scrape = wait_read(serve(host.option, *QUICK), rails)
    names = ["transfers_per_second", "max_transfers_per_second", "lanes", "max_lanes"]
    assert [[scrape.total(f"nic_pcie_{name}", rail=rail) for name in names] for rail in rails] == [
        [32e9, 32e9, 8, 16],
        [16e9, 16e9, 16, 16],
        [2.5e9, 32e9, 16, 16],
        [0, 0, 0, 0],
    ]
    assert scrape.total("nic_pcie_corrected_errors_total") == 6


def test_a_nic_that_hangs_or_vanishes_holds_up_nothing(host, serve):
    (host.add_port("hung") / "counters").hang("symbol_error")
    counters = (host.add_port("sound") / "counters").write(symbol_error=40)
    exporter = serve(host.option, *QUICK)
    wait_value(exporter, "symbol_errors_total", 40, rail="sound")
    counters.write(symbol_error=2)
    scrape = wait_value(exporter, "symbol_errors_total", 42, rail="sound")
    assert scrape.one("nic_reading_age_seconds", rail="hung").value >= 1

    shutil.move(host.cards["sound"].path, host.path / "removed")
    scrape = wait_value(exporter, "state", 1, rail="sound", state="absent")
    assert scrape.total("nic_symbol_errors_total") == 42
    assert len(list(Path(f"/proc/{exporter.process.pid}/task").iterdir())) <= 6


@pytest.mark.no_sanitizer("thread")
def test_virtual_interfaces_are_served_only_for_jobs_and_within_a_limit(host, serve, forge):
    host.add_port("mlx5_0")
    host.add_port("mlx5_1")
    (host.cards["mlx5_1"] / "physfn").write()
    for number in range(120):
        host.add_interface(f"veth{number}")
    exporter = serve(host.option, *QUICK)
    wait_read(exporter, ["mlx5_0"])

    names = ["mlx5_1", "../net/veth0", *(f"veth{number}" for number in range(120))]
    job = forge().set(rails=[{"name": name} for name in names])
    job.set(header={"rail_count": len(names)})
    wait_read(exporter, ["mlx5_0", "mlx5_1", *names[2:33]])
    job.path.unlink()
    wait_read(exporter, ["mlx5_0"])


@pytest.mark.no_sanitizer
def test_a_real_jobs_rails_join_their_nics(job, network, serve):
    hosts = network.hosts(rails=2)
    link(*job.spawn(hosts)).transfer(1, 64 * KiB)
    exporter = serve(f"--sysfs=/proc/{hosts[0].pid}/root/sys", *QUICK)
    scrape = wait_read(exporter, exporter.scrape().by("rail", "rail_info", rank="0"))
    assert scrape.by("rail", "nic_state", state="up") == {"rail0": 1, "rail1": 1}

    hosts[0]["rail1"].unplug()
    wait_value(exporter, "state", 1, rail="rail1", state="down")
    downs = scrape.total("nic_link_downs_total", rail="rail1")
    wait_value(exporter, "link_downs_total", downs + 1, rail="rail1")


@pytest.mark.no_sanitizer
def test_the_rules_pass_their_unit_tests():
    need("promtool")
    promtool("test", "rules", RULES.with_name("nic_alerts_test.yml"))


@pytest.mark.no_sanitizer
def test_alerts_fire_on_an_idle_node(job, host, serve):
    ports = [host.add_port(f"mlx5_{number}") for number in range(4)]
    host.cards["mlx5_1"].describe_pcie(lanes=4)
    exporter = serve(host.option, *QUICK)
    with Prometheus(job.directory, [target(exporter)]) as prometheus:
        until(lambda: len(prometheus.query("railscope_nic_lanes")) == 4, "the first figures")
        ports[2].write(rate="200 Gb/sec (2X NDR)")
        (ports[3] / "counters").write(symbol_error=500)
        expected = {
            ("NicPcieDegraded", "mlx5_1"),
            ("NicLinkSlow", "mlx5_2"),
            ("NicLinkWorsening", "mlx5_3"),
        }
        prometheus.wait_firing(expected, "rail")
