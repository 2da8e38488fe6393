"""Times `railscope check` on many hosts made of namespaces: `make bench-check`."""

import argparse
import tempfile
import time
from pathlib import Path

from commanding import Shell
from measuring import exit_if_skipped, new_job_and_network


def introduce(hosts):
    """All namespaces share one table of learnt neighbours, which holds 1,024 by default."""
    macs = {
        nic: host.run("cat", f"/sys/class/net/{nic.name}/address").strip()
        for host in hosts
        for nic in host.nics
    }
    for host in hosts:
        others = [(nic, mac) for nic, mac in macs.items() if nic.host is not host]
        host.ip(*(f"neigh add {nic.address} lladdr {mac} dev {nic.name}" for nic, mac in others))


def make_hosts(network, options):
    hosts = [network.host(f"gpu{number:02}") for number in range(1, options.nodes + 1)]
    for number, host in enumerate(hosts, 1):
        for rail in range(options.rails):
            nic = host.add_nic(f"rail{rail}", rail, address=f"10.77.{rail}.{number}")
            nic.shape(options.mbit)
    introduce(hosts)
    return hosts


def plant_faults(hosts, options):
    hosts[6].nics[-1].unplug()
    hosts[6].wait_link(hosts[6].nics[-1].name, up=False)
    hosts[-9].nics[-1].drop()
    hosts[-2].nics[0].shape(options.mbit * 0.55)


def run_check(shell, hosts, arguments):
    place = ["--ranks", len(hosts), "--root", hosts[0].nics[0].address, *arguments]
    start = time.monotonic()
    nodes = [shell.start("check", *place, "--rank", i, on=host) for i, host in enumerate(hosts)]
    statuses = {node.process.wait() for node in nodes}
    seconds, report = time.monotonic() - start, nodes[0].out
    print(f"{report}\n{seconds:.1f} s, {report.count(chr(10))} lines, exit status {statuses}\n")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(prog="make bench-check ARGS=...", description=__doc__)
    parser.add_argument("--nodes", type=int, default=64, choices=range(16, 251), metavar="N")
    parser.add_argument("--rails", type=int, default=2)
    parser.add_argument("--mbit", type=float, default=20, help="of each rail")
    options, for_check = parser.parse_known_args()
    with exit_if_skipped(), new_job_and_network() as (_, network):
        hosts = make_hosts(network, options)
        with tempfile.TemporaryDirectory() as directory:
            shell = Shell(Path(directory))
            run_check(shell, hosts, for_check)
            plant_faults(hosts, options)
            run_check(shell, hosts, for_check)
