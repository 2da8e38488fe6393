"""The lint refuses a cycle of includes or of calls between files, and names its files."""

import subprocess

import pytest
from harness import ROOT, environment, need

pytestmark = pytest.mark.no_sanitizer


def write(tree, files):
    for name, text in files.items():
        (tree / name).parent.mkdir(parents=True, exist_ok=True)
        (tree / name).write_text(text)


def including(*headers):
    return "".join(f'#include "{header}"\n' for header in headers)


def calling(name, *callees):
    declarations = "".join(f"int {function}(void);\n" for function in (name, *callees))
    calls = "".join(f" + {callee}()" for callee in callees)
    return f"{declarations}int {name}(void) {{ return 1{calls}; }}\n"


@pytest.fixture
def lint(tmp_path):
    """Runs `make lint-cycles` with the real makefiles on a small tree. Returns the steps."""
    need("make", "cc", "nm", "tsort")
    parts = ("plugin", "tracepoints", "common", "exporter", "tools", "tests")
    for name in ("Makefile", "tests/cycles.sh", *(f"{part}/build.mk" for part in parts)):
        (tmp_path / name).parent.mkdir(exist_ok=True)
        (tmp_path / name).symlink_to(ROOT / name)
    named = ["plugin/util/parse.c", "tracepoints/provider.c", "tracepoints/path_list.c"]
    write(tmp_path, dict.fromkeys([*named, "tracepoints/reader.c", "tracepoints/decode.c"], ""))

    def run(files):
        write(tmp_path, files)
        done = subprocess.run(
            [
                "make",
                "-k",
                "-C",
                tmp_path,
                "BUILD=build",
                "CATALOG_OBJECTS=",
                "NIC_OBJECTS=",
                "lint-cycles",
            ],
            env=environment({"MAKEFLAGS": None}),
            capture_output=True,
            text=True,
        )
        steps = {line.strip() for line in done.stdout.splitlines() if " -> " in line}
        assert bool(done.returncode) == bool(steps), done.stdout + done.stderr
        return steps

    return run


def test_a_tree_without_cycles_passes(lint):
    assert not lint(
        {
            "tools/main.c": including("tools/a.h", "common/b.h") + calling("main", "a", "b"),
            "tools/a.c": including("tools/a.h") + calling("a", "b"),
            "tools/a.h": including("common/b.h"),
            "common/b.c": including("common/b.h") + calling("b", "getpid"),
            "common/b.h": "",
        }
    )


def test_two_programs_may_define_the_same_symbols(lint):
    assert not lint(
        {
            "tools/main.c": calling("main", "first"),
            "tools/a.c": calling("first", "second"),
            "tools/b.c": calling("second"),
            "exporter/main.c": calling("main", "second"),
            "exporter/a.c": calling("second", "first"),
            "exporter/b.c": calling("first"),
        }
    )


def test_a_cycle_of_includes_is_refused_however_they_are_spelled(lint):
    assert lint(
        {
            "common/a.h": including("b.h"),
            "common/b.h": "\n" + including("c.h"),
            "include/c.h": including("common/a.h"),
            "common/bystander.h": including("common/a.h"),
        }
    ) == {
        "common/a.h -> common/b.h: line 1",
        "common/b.h -> include/c.h: line 2",
        "include/c.h -> common/a.h: line 1",
    }


@pytest.mark.parametrize("room", ["plugin/core", "common", "exporter", "tools/why"])
def test_a_cycle_of_calls_is_refused(lint, room):
    assert lint(
        {
            f"{room}/a.c": calling("a", "b") + calling("helper"),
            f"{room}/b.c": calling("b", "c"),
            f"{room}/c.c": calling("c", "helper"),
            f"{room}/bystander.c": calling("bystander", "a"),
        }
    ) == {
        f"{room}/a.c -> {room}/b.c: b",
        f"{room}/b.c -> {room}/c.c: c",
        f"{room}/c.c -> {room}/a.c: helper",
    }


def test_a_function_pointer_does_not_hide_a_cycle(lint):
    assert lint(
        {
            "tracepoints/provider.c": calling("a", "b") + calling("helper"),
            "tracepoints/path_list.c": calling("b") + "int helper(void), (*hook)(void) = helper;\n",
        }
    ) == {
        "tracepoints/provider.c -> tracepoints/path_list.c: b",
        "tracepoints/path_list.c -> tracepoints/provider.c: helper",
    }


@pytest.mark.parametrize("kind", ["includes", "calls"])
def test_a_missing_file_does_not_pass(tmp_path, kind):
    done = subprocess.run([ROOT / "tests/cycles.sh", kind, tmp_path / "gone"], capture_output=True)
    assert done.returncode and b"gone" in done.stderr
