"""What is installed beside the programs, each piece by its own checker, and the manual's links."""

import re
import shlex

import pytest
import scraping
import yaml
from harness import EXPORTER, RAILSCOPE, ROOT, need
from installed import make, run

pytestmark = pytest.mark.no_sanitizer

serve = scraping.serve

UNIT = "lib/systemd/system/railscope-exporter.service"


@pytest.fixture(scope="session")
def prefix(tmp_path_factory):
    made = tmp_path_factory.mktemp("installed") / "100% a&b"
    make("install", PREFIX=made)
    return made


def complete(prefix, line, cwd=None):
    """What bash would offer at the end of the line."""
    words = line.replace("=", " = ").split(" ")
    script = """
        source "$0"
        COMP_WORDS=("$@") COMP_CWORD=$(($# - 1))
        $(complete -p "$1" | cut -d ' ' -f 3) "$1" "${COMP_WORDS[-1]}" "${COMP_WORDS[-2]}"
        printf '%s\\n' "${COMPREPLY[@]}"
    """
    source = prefix / "share/bash-completion/completions" / words[0]
    return set(run("bash", "-uc", script, source, *words, cwd=cwd).splitlines()) - {""}


def rendered(page):
    assert run("mandoc", "-Tlint", page) == ""
    return re.sub(".\b", "", run("mandoc", "-Tascii", "-Owidth=1000", page))


def test_manual_pages_and_completion_have_all_that_help_has(prefix):
    need("mandoc")
    commands = re.findall(r"^  (\w+) ", run(RAILSCOPE, "--help"), re.M)
    commands += ["bench failover", "bench scale", "trace record", "trace show", "trace export"]
    for program, forms in (RAILSCOPE, commands), (EXPORTER, [""]):
        page = "".join(rendered(prefix / f"share/man/man1/{program.name}.1").split())
        for form in forms:
            words = form.split()
            said = run(program, *words, "--help")
            assert "".join(re.sub("^(Usage|  or):", "", said, flags=re.M).split()) in page.replace(
                "DESCRIPTION", ""
            )
            options = {"--help", *re.findall(r"^  (?:-., |    )(--\S+)", said, re.M)}
            assert complete(prefix, shlex.join([program.name, *words, "--"])) == options

    page = rendered(prefix / "share/man/man7/railscope-settings.7")
    info = run(RAILSCOPE, "info", "--json", env={"RAILSCOPE_RAILS": "lo"})
    for setting in yaml.safe_load(info)["settings"]:
        assert f"{setting['name']} (default: {setting['default']}" in page

    (prefix / "a trace").mkdir()
    (prefix / "a file").touch()
    for line, offers in {
        "railscope t": {"top", "trace"},
        "railscope trace ex": {"export"},
        "railscope bench f": {"failover"},
        "railscope bench --json f": set(),
        "railscope demo --ranks ": set(),
        "railscope why a": {"a trace"},
        "railscope top --state-dir=a": {"a trace"},
        "railscope trace export -o a": {"a trace", "a file"},
        "railscope trace record -- ls --": set(),
    }.items():
        assert complete(prefix, line, cwd=prefix) == offers, line


def test_systemd_accepts_the_unit_and_its_user_and_directory(prefix, network, tmp_path):
    need("systemd-analyze", "systemd-sysusers", "systemd-tmpfiles")
    # systemd-analyze writes in /run, which an ordinary user may only in a namespace.
    host = network.host()
    host.run("mount", "-t", "tmpfs", "run", "/run")
    analyze = [*host.prefix, "systemd-analyze"]
    assert "railscope" not in run(*analyze, "verify", "--man=no", prefix / UNIT)
    # The threshold is an exposure of 1.5, on a scale to 10.
    run(*analyze, "security", "--offline=yes", "--threshold=15", prefix / UNIT)

    root, as_root = tmp_path / "root", host.prefix
    (root / "etc").mkdir(parents=True)
    run(*as_root, "systemd-sysusers", f"--root={root}", prefix / "lib/sysusers.d/railscope.conf")
    user = re.search(r"^User=(.*)", (prefix / UNIT).read_text(), re.M)[1]
    assert (root / "etc/passwd").read_text().startswith(f"{user}:")

    # An ordinary user's namespace has no other id to give the directory to.
    (root / "etc/passwd").write_text(f"{user}:x:0:0::/:/bin/false\n")
    (root / "etc/group").write_text(f"{user}:x:0:\n")
    entry = prefix / "lib/tmpfiles.d/railscope.conf"
    run(*as_root, "systemd-tmpfiles", f"--root={root}", "--create", entry)
    default = re.search(r"/dev/shm/\w+", run(EXPORTER, "--help"))[0]
    assert (root / default[1:]).stat().st_mode == 0o41777


@pytest.mark.parametrize("name", ["daemonset", "sidecar"])
def test_a_manifest_runs_the_exporter_as_it_really_is(name, serve):
    pod = yaml.safe_load((ROOT / f"docs/examples/{name}.yaml").read_text())["spec"]["template"]
    containers = pod["spec"]["initContainers"] + pod["spec"]["containers"]
    default = re.search(r"/dev/shm/\w+", run(EXPORTER, "--help"))[0]
    for container in containers:
        assert {"name": "railscope", "mountPath": default} in container["volumeMounts"]

    (container,) = [each for each in containers if each.get("command", [""])[0] == EXPORTER.name]
    (port,) = container["ports"]
    assert f"--web.listen-address=:{port['containerPort']}" in container["command"]
    mounts = ["off", *(mount["mountPath"] for mount in container["volumeMounts"])]
    assert any(f"--evidence-dir={mount}" in container["command"] for mount in mounts)
    here = ["--web.listen-address=127.0.0.1:0", "--evidence-dir=off"]
    exporter = serve(*container["command"][1:], *here)
    for probe in [container[key]["httpGet"] for key in container if key.endswith("Probe")]:
        assert probe["port"] == port["name"]
        assert scraping.get(exporter.url + probe["path"])


def anchors_of(page):
    headings = re.findall(r"^#+ (.*)", page.read_text(), re.M)
    return {re.sub(r"[^\w -]", "", heading).lower().replace(" ", "-") for heading in headings}


def test_every_link_in_the_manual_leads_somewhere():
    for page in [
        ROOT / "README.md",
        ROOT / "CHANGELOG.md",
        *ROOT.glob("docs/**/*.md"),
        *ROOT.glob("tests/*/README.md"),
    ]:
        for path, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", page.read_text()):
            target = page.parent / path if path else page
            assert target.exists(), f"{page.name}: {path}"
            assert not anchor or anchor in anchors_of(target), f"{page.name}: {path}#{anchor}"
