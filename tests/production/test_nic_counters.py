"""The NICs' counters under the names that the verbs back end and the EFA provider give to rails."""

import pytest
import scraping
from described_nics import wait_noted
from harness import KiB, link, until

serve = scraping.serve


@pytest.mark.parametrize("fabric", ["infiniband", "efa"])
def test_a_failover_and_the_exporter_have_the_counters_of_a_rail(job, cluster, serve, fabric):
    if fabric == "efa":
        hosts, counter, word = cluster.hosts(), "retrans_timeout_events", "timeouts"
    else:
        hosts, counter, word = cluster.verbs_hosts(fabric), "out_of_buffer", "receive_drops"
    nic, sysfs = hosts[1].rdma_nics[0], hosts[1].sysfs
    rails = {each.rail for each in hosts[1].rdma_nics}
    sysfs.set_counters(nic.name, "hw_counters", **{counter: 5})
    cluster.set(mbit=400)
    a, b = job.spawn(hosts, probe_timeout="200ms")
    link(a, b).stream(None, 256 * KiB).wait_traffic(rails)
    wait_noted(b, nic.rail)

    scrape = serve(f"--sysfs={sysfs.root}").scrape_when(
        lambda scrape: len(scrape.find("nic_info", kind=fabric)) == len(rails), "the readings"
    )
    assert scrape.by("rail", "nic_info").keys() == scrape.by("rail", "rail_info").keys() == rails
    assert scrape.by("rail", f"nic_{word}_total") == {nic.rail: 5}

    sysfs.set_counters(nic.name, "hw_counters", **{counter: 47})
    nic.cut()
    until(lambda: a.warnings(rf"{nic.rail} of node1: link up .* {word} \+42\."), "the report")
