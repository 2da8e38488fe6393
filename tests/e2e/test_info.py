"""railscope info."""

import re

import commanding
import pytest
from harness import until

pytestmark = pytest.mark.no_sanitizer("thread")

shell = commanding.shell


def by_name(entries):
    return {entry["name"]: entry for entry in entries}


def rails_of(info):
    return [[rail["name"] for rail in device["rails"]] for device in info["devices"]]


def test_shows_what_the_plugin_then_uses(shell, job):
    info = shell.run("info", "--json", rails="lo,lo;lo").json
    state = job.spawn(1, rails="lo,lo;lo")[0].state()
    assert rails_of(info) == [["lo", "lo#1"], ["lo#2"]]
    assert [entry["name"] for entry in info["providers"] if entry["in_use"]] == [state.provider]
    assert (info["warnings"], info["error"]) == ([], None)


def test_says_where_a_device_is_and_why_gpudirect_is_off(shell):
    (device,) = shell.run("info", "--json", rails="lo,lo").json["devices"]
    assert (device["gpu"], device["pci_path"], device["nccl_limit_mbps"]) == (None, None, None)
    assert device["speed_mbps"] == sum(rail["link_mbps"] for rail in device["rails"])
    assert not device["gpudirect"]["on"] and not device["dmabuf"]["on"]
    reason = device["gpudirect"]["why_not"]
    assert f"GPUDirect and dmabuf are off: {reason}\n" in shell.run("info", rails="lo,lo").out


def test_says_that_two_rails_on_one_nic_protect_nothing(shell):
    (device,) = shell.run("info", "--json", rails="lo,lo").json["devices"]
    assert (device["protection"], device["standbys"]) == ("unprotected", [])
    text = shell.run("info", rails="lo", standby="off").out
    assert re.search(r" lo .* own\n +unprotected: .*RAILSCOPE_STANDBY is off\n", text)


def test_says_why_each_interface_is_unused(shell, network):
    host = network.host(rails=3)
    host["rail1"].down()
    host.ip("link add bare0 up type veth peer name bare1", "link set bare1 up")
    env = {"NCCL_SOCKET_IFNAME": "^rail2"}

    def reasons():
        unused = shell.run("info", "--json", on=host, env=env).json["unused"]
        return {entry["name"]: entry["reason"] for entry in unused}

    until(lambda: "address" in reasons()["bare0"], "bare0 to come up")
    text = shell.run("info", on=host, env=env).out
    assert re.search(r"device 0: rail0 .*\n +rail0 +" + re.escape(host["rail0"].address), text)
    for name, reason in [
        ("rail1", "link is down"),
        ("rail2", "NCCL_SOCKET_IFNAME"),
        ("bare0", "no usable IP address"),
        ("lo", "loopback"),
    ]:
        assert len(re.findall(f"^  {name} .*{reason}", text, re.M)) == 1, text


def test_settings_show_their_value_and_origin(shell):
    text = shell.run("info", rails="lo", stuck_after="3s", env={"SLURM_JOB_ID": "42\x1b"}).out
    assert re.search(r"RAILSCOPE_STUCK_AFTER +3s +set\n", text)
    assert re.search(r"RAILSCOPE_PEER_TIMEOUT +5m +default\n", text)
    assert re.search(r"RAILSCOPE_JOB_ID +42\? +from SLURM_JOB_ID\n", text)


def test_bad_settings_are_a_problem(shell):
    info = shell.run("info", "--json", rails="lo", stuck_after="soon", rials="lo", expect=1).json
    assert by_name(info["settings"])["RAILSCOPE_STUCK_AFTER"]["value"] == "10s"
    assert len(info["warnings"]) == 2
    assert any("soon" in warning for warning in info["warnings"])
    assert any("RAILSCOPE_RAILS" in warning for warning in info["warnings"])


def test_says_when_the_plugin_would_not_start(shell):
    text = shell.run("info", rails="nonesuch", expect=1).out
    assert re.search("The plugin would not start\n.*there is no rail 'nonesuch'", text)
