"""railscope info."""

import re

import commanding
import pytest
from harness import PLUGIN, until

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


@pytest.mark.parametrize("variable", ["HOME", "NCCL_CONF_FILE"])
def test_sees_the_rails_that_nccl_conf_gives_a_job(shell, job, network, variable):
    host = network.host(rails=2)
    conf = shell.directory / ".nccl.conf"
    conf.write_text("# ours\r\nNCCL_SOCKET_IFNAME==rail1\r\nRAILSCOPE_WORKERS=2\r\n")
    env = {variable: shell.directory if variable == "HOME" else conf}
    info = shell.run("info", "--json", on=host, env=env, expect=1).json
    # As NCCL before 2.30.3 passes it on.
    rank = job.rank(host, env={"NCCL_SOCKET_IFNAME": "=rail1\r"})
    assert rails_of(info) == [["rail1"]]
    assert rank.lines("device 0 is rail1,")
    assert by_name(info["other_settings"])["NCCL_SOCKET_IFNAME"]["file"] == f"{conf}:2"
    assert any("carriage return" in warning for warning in info["warnings"])
    text = shell.run("info", on=host, env=env, expect=1).out
    assert re.search(rf"RAILSCOPE_WORKERS +2 +from {re.escape(str(conf))}:3\n", text)


@pytest.mark.no_sanitizer
def test_the_systems_nccl_conf_comes_last(shell, network):
    host = network.host(rails=1)
    (shell.directory / ".nccl.conf").write_text("RAILSCOPE_WORKERS=2\n")
    etc = shell.directory / "etc"
    etc.mkdir()
    (etc / "nccl.conf").write_text("RAILSCOPE_WORKERS=3\nRAILSCOPE_EAGER=off\n")
    # Only this host's own mount namespace sees it. The loader needs the other two.
    script = 'cp -RP /etc/ld.so.cache /etc/alternatives "$0"; mount --bind "$0" /etc'
    host.run("sh", "-c", script, etc)
    info = shell.run("info", "--json", on=host, env={"HOME": shell.directory}).json
    settings = by_name(info["settings"])
    assert settings["RAILSCOPE_WORKERS"]["value"] == "2"
    assert settings["RAILSCOPE_EAGER"]["file"] == "/etc/nccl.conf:2"


@pytest.mark.no_sanitizer
def test_the_readers_take_the_state_directory_of_nccl_conf(shell):
    conf = shell.directory / "nccl.conf"
    conf.write_text("RAILSCOPE_STATE_DIR=/nonesuch/states\n")
    top = shell.run("top", "--json", env={"NCCL_CONF_FILE": conf}, expect=2)
    assert "/nonesuch/states" in top.err


@pytest.mark.no_sanitizer
@pytest.mark.parametrize("command", ["bench --sizes 8 --iterations 20 --runs 1", "demo"])
def test_the_commands_that_run_the_plugin_read_nccl_conf(shell, command):
    conf = shell.directory / "nccl.conf"
    conf.write_text("RAILSCOPE_WORKERS=many\n")
    done = shell.run(*command.split(), env={"NCCL_CONF_FILE": conf})
    assert "RAILSCOPE_WORKERS=many is not understood" in done.out + done.err


@pytest.mark.no_sanitizer
def test_fi_provider_is_read_as_it_was_meant(shell, network):
    host = network.host(rails=1)

    def provider(**env):
        info = shell.run("info", "--json", on=host, env=env).json
        return [entry["name"] for entry in info["providers"] if entry["in_use"]]

    expected = provider(RAILSCOPE_PROVIDER="tcp")
    assert expected in (["tcp"], ["net"])
    for value in ("tcp", "tcp;ofi_rxm", "tcp\r", "", " "):
        assert provider(FI_PROVIDER=value) == expected, repr(value)


@pytest.mark.no_sanitizer
def test_names_between_spaces_are_all_used_and_warned_of(shell, network):
    env = {"NCCL_SOCKET_IFNAME": "rail0 rail1"}
    info = shell.run("info", "--json", on=network.host(rails=3), env=env, expect=1).json
    assert rails_of(info) == [["rail0", "rail1"]]
    assert "NCCL_SOCKET_IFNAME=rail0 rail1 has a space" in info["warnings"][0]


BYPASSES = [
    ({"NCCL_NET_PLUGIN": "railscope", "NCCL_NET": "railscope"}, None),
    ({"NCCL_NET_PLUGIN": PLUGIN}, None),
    ({"NCCL_NET_PLUGIN": "ofi,railscope", "NCCL_NET": "Railscope"}, None),
    ({"NCCL_NET_PLUGIN": "railscope", "NCCL_NET": "Socket"}, "NCCL_NET is 'Socket'"),
    ({"NCCL_NET_PLUGIN": "ofi"}, "NCCL_NET_PLUGIN is 'ofi'"),
    ({"NCCL_NET_PLUGIN": "ofi,railscope"}, "another plugin first"),
    ({"NCCL_NET_PLUGIN": "/nonesuch/libnccl-net-railscope.so"}, "cannot load"),
    ({}, "NCCL_NET_PLUGIN is unset"),
]


@pytest.mark.no_sanitizer
def test_says_when_a_job_would_bypass_the_plugin(shell):
    for env, cause in BYPASSES:
        text = shell.run("info", rails="lo", env=env | {"LD_LIBRARY_PATH": PLUGIN.parent}).out
        told = text.partition("A job would bypass the plugin\n")[2]
        assert cause in told if cause else not told, env
