"""`make install`, `make uninstall` and `make deb`, each into a directory of the test's own."""

import os
import re
import shutil
from pathlib import Path

import pytest
import tracing
from harness import PLUGIN, ROOT, need
from installed import demo_and_trace, files_under, make, run

pytestmark = pytest.mark.no_sanitizer

lab = tracing.lab


def clone_of_this_tree(directory):
    """By way of a repository of its own, since the tree may be a tarball's or have changes."""
    origin = directory / "origin"
    shutil.copytree(ROOT, origin, ignore=shutil.ignore_patterns(".git", "build", "__pycache__"))
    git = ["git", "-c", "user.name=test", "-c", "user.email=test@localhost"]
    alone = {"GIT_CONFIG_GLOBAL": os.devnull, "GIT_DIR": None, "GIT_INDEX_FILE": None}
    for words in ["init"], ["add", "."], ["commit", "-m", "All"]:
        run(*git, *words, cwd=origin, env=alone)
    run(*git, "clone", origin.as_uri(), directory / "a clone", env=alone)
    shutil.rmtree(origin)
    return directory / "a clone"


def test_an_install_outlives_its_clone_and_uninstall_leaves_nothing(lab, tmp_path):
    need("git")
    clone, prefix = clone_of_this_tree(tmp_path), tmp_path / "R&D's tools/rail scope"
    run("make", "-j2", "install", f"PREFIX={prefix}", "CFLAGS=-O0", cwd=clone)
    shutil.rmtree(clone)
    assert (prefix / "lib" / PLUGIN.name).is_file()
    demo_and_trace(lab, prefix)
    make("uninstall", PREFIX=prefix)
    assert not prefix.parent.exists()


def test_a_staged_install_keeps_to_destdir_and_spares_what_was_there(tmp_path):
    stage, prefix, libdir = tmp_path / "the stage", tmp_path / "prefix", tmp_path / "lib 64"
    staged = stage / prefix.relative_to("/")
    (staged / "share/man/man1").mkdir(parents=True)
    (staged / "bin").mkdir()
    (staged / "bin/other").touch()
    before = files_under(stage)

    make("install", DESTDIR=stage, PREFIX=f"{prefix}/", LIBDIR=libdir)
    plugin = stage / libdir.relative_to("/") / PLUGIN.name
    with plugin.open() as in_use:
        make("install", DESTDIR=stage, PREFIX=prefix, LIBDIR=libdir)
        assert os.fstat(in_use.fileno()).st_ino != plugin.stat().st_ino
    assert list(tmp_path.iterdir()) == [stage]
    assert (staged / "lib/railscope" / PLUGIN.name).samefile(plugin)
    for path in stage.rglob("*"):
        content = os.readlink(path).encode() if path.is_symlink() else b""
        assert bytes(stage) not in (path.read_bytes() if path.is_file() else b"") + content, path

    make("uninstall", DESTDIR=stage, PREFIX=prefix)
    assert files_under(stage) == before
    assert "has put nothing under" in make("uninstall", DESTDIR=stage, PREFIX=prefix)


def test_the_installed_alias_serves_only_jobs_that_have_loaded_the_plugin(job, tmp_path):
    need("ldconfig")
    prefix, libdir = tmp_path / "prefix", tmp_path / "elsewhere"
    make("install", PREFIX=prefix, LIBDIR=libdir)
    rank = job.rank(plugin=prefix / "lib/railscope" / PLUGIN.name, rails="lo")
    assert f"{libdir}/railscope/nccl-net-alias.so" in Path(f"/proc/{rank.pid}/maps").read_text()

    # For each library that it sees, ldconfig makes a link that is named after the soname.
    run("ldconfig", "-n", libdir, libdir / "railscope")
    assert not list(tmp_path.rglob("libnccl-net.so"))
    make("uninstall", PREFIX=prefix)
    assert not libdir.exists()


def test_a_relative_prefix_is_refused():
    assert "PREFIX must be an absolute path, not 'here'" in make("install", PREFIX="here", expect=2)
    assert not (ROOT / "here").exists()


def check_with_lintian(package):
    findings = set(
        re.findall(r"^[EW]: railscope: (\S+)", run("lintian", package, expect=None), re.M)
    )
    # The project has no licence to copy there, and the default maintainer is nobody.
    unnamed = {"bogus-mail-host", "bogus-mail-host-in-debian-changelog", "root-in-contact"}
    assert findings - unnamed == {"no-copyright-file"}


def test_the_package_installs_works_and_is_purged(lab, tmp_path):
    need("dpkg-shlibdeps", "lintian", "systemd-sysusers")
    make("deb", DEB_DIR=tmp_path)
    (package,) = tmp_path.glob("railscope_*.deb")
    check_with_lintian(package)
    depends = set(re.findall(r"(?:^|, )(\S+)", run("dpkg-deb", "--field", package, "Depends")))
    for library in "libfabric", "liblttng-ust", "libbabeltrace2", "libmicrohttpd", "libhwloc":
        assert any(name.startswith(library) for name in depends), depends

    # With this system's list of packages, dpkg checks the dependencies.
    root = tmp_path / "root"
    for directory in "var/lib/dpkg/updates", "var/lib/dpkg/info", "etc":
        (root / directory).mkdir(parents=True)
    shutil.copy("/var/lib/dpkg/status", root / "var/lib/dpkg")
    shutil.copy("/var/lib/dpkg/info/format", root / "var/lib/dpkg/info")
    (root / "lib").symlink_to("usr/lib")
    dpkg = ["dpkg", f"--root={root}", f"--log={tmp_path}/log", "--force-script-chrootless"]
    dpkg = [*lab.host().prefix, *dpkg, "--path-include=*"]

    run(*dpkg, "--install", package)
    assert (root / "etc/passwd").read_text().startswith("railscope:")
    assert (
        root / "etc/systemd/system/multi-user.target.wants/railscope-exporter.service"
    ).is_symlink()
    demo_and_trace(lab, root / "usr")
    assert list(root.glob("usr/lib/*/railscope/nccl-net-alias.so"))

    run(*dpkg, "--purge", "railscope")
    assert [path for path in files_under(root) if "railscope" in path] == []
