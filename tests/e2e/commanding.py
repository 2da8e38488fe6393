"""Runs the railscope command as a user would, and sees that it leaves nothing behind."""

import json
import shutil
import subprocess

import pytest
from harness import BUILD, EXPORTER, PLUGIN, RAILSCOPE, environment, until
from harness.basics import PATIENCE

TAMPER = BUILD / "tests/libtamper.so"


class Command:
    """A running command. After finish() it has `status`, and `out` and `err` are complete."""

    def __init__(self, words, env, stem, **popen):
        self._out, self._err = stem.with_suffix(".out"), stem.with_suffix(".err")
        with self._out.open("w") as out, self._err.open("w") as err:
            self.process = subprocess.Popen(
                [str(word) for word in words],
                env=env,
                stdin=subprocess.DEVNULL,
                stdout=out,
                stderr=err,
                **popen,
            )

    @property
    def out(self):
        return self._out.read_text()

    @property
    def err(self):
        return self._err.read_text()

    @property
    def json(self):
        return json.loads(self.out)

    def wait_for(self, text):
        until(lambda: text in self.out or self.process.poll() is not None, repr(text))
        assert text in self.out, self.err

    def children(self):
        pid = self.process.pid
        with open(f"/proc/{pid}/task/{pid}/children") as listing:
            return [int(child) for child in listing.read().split()]

    def finish(self, expect=0):
        self.status = self.process.wait(3 * PATIENCE)
        assert self.status == expect, self.out + self.err
        return self


class Shell:
    def __init__(self, directory):
        self.directory = directory
        self.scratch = directory / "scratch"
        self.scratch.mkdir()
        self.commands = []

    def start(self, *arguments, on=None, program=RAILSCOPE, env=None, **settings):
        """`on` is a host of the `network` fixture. Other keywords are RAILSCOPE_* settings."""
        words = [*(on.prefix if on else []), program, *arguments]
        env = environment(
            {"TMPDIR": self.scratch} | (on.env if on else {}) | (env or {}),
            **{"trace": "off"} | settings,
        )
        stem = self.directory / f"command{len(self.commands)}"
        self.commands.append(Command(words, env, stem))
        return self.commands[-1]

    def run(self, *arguments, expect=0, **options):
        return self.start(*arguments, **options).finish(expect)

    def install(self, plugin=PLUGIN, into=None):
        """Copies the programs and a plugin elsewhere, and returns the command there."""
        prefix = into or self.directory / "installed"
        (prefix / "bin").mkdir(parents=True)
        (prefix / "lib").mkdir()
        shutil.copy(EXPORTER, prefix / "bin")
        if plugin:
            shutil.copy(plugin, prefix / "lib" / PLUGIN.name)
        return shutil.copy(RAILSCOPE, prefix / "bin")


@pytest.fixture
def shell(tmp_path):
    made = Shell(tmp_path)
    yield made
    unfinished = [command for command in made.commands if command.process.poll() is None]
    for command in unfinished:
        command.process.kill()
        command.process.wait()
    assert unfinished or not list(made.scratch.glob("railscope-*"))
