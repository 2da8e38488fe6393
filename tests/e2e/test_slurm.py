"""A login node and three compute nodes under real Slurm, with the shipped batch script."""

import os
import re
import subprocess
import sys
from pathlib import Path

import pytest
from harness import BUILD, RAILSCOPE, ROOT, environment, need, until
from tracing import as_objects, ranks_of

pytest_plugins = ["scraping"]
pytestmark = pytest.mark.no_sanitizer

# Slurm then changes no ids and no groups, which the namespaces of an ordinary user would forbid.
AS_NOBODY = ["unshare", "--map-user=nobody", "--map-group=nogroup"]

CONFIG = """
ClusterName=test
SlurmUser=nobody
SlurmdUser=nobody
SlurmctldHost=login
AuthType=auth/none
CredType=cred/none
ProctrackType=proctrack/linuxproc
MpiDefault=none
ReturnToService=2
KillWait=2
SchedulerParameters=batch_sched_delay=0
SlurmdParameters=config_overrides
StateSaveLocation=/run/slurmctld
SlurmdSpoolDir=/run
JobCompType=jobcomp/filetxt
JobCompLoc={directory}/completed
NodeName=gpu[0-2] NodeAddr={addresses} CPUs=2
PartitionName=all Nodes=ALL Default=YES
"""


class Cluster:
    """The login node has no address for a compute node's name, so it has to ask Slurm."""

    def __init__(self, directory, network, serve):
        self.directory = directory
        self.login, *self.nodes = (
            network.host(name, rails=1) for name in ("login", "gpu0", "gpu1", "gpu2")
        )
        addresses = ",".join(node["rail0"].address for node in self.nodes)
        config = directory / "slurm.conf"
        config.write_text(CONFIG.format(directory=directory, addresses=addresses))
        # It uses no cgroups, and must not look for any.
        (directory / "cgroup.conf").write_text("CgroupPlugin=cgroup/v1\n")
        names = [f"{host['rail0'].address} {host.name}\n" for host in (self.login, *self.nodes)]
        path = f"{RAILSCOPE.parent}:{os.environ['PATH']}"
        self._env = environment(
            {"SLURM_CONF": config, "PATH": path, "BUILD": BUILD}, stuck_after="1s"
        )
        self._daemons = {}
        for host in (self.login, *self.nodes):
            host.run("sh", "-c", "mount -t tmpfs run /run && mount -t tmpfs shm /dev/shm")
            known = "".join(names[:1] if host is self.login else names)
            host.run(
                "sh", "-c", "cat >/run/hosts && mount --bind /run/hosts /etc/hosts", stdin=known
            )
        self.start_controller()
        for node in self.nodes:
            self._start(node, "slurmd", "-D")
            options = ["--state-dir=/dev/shm/railscope", "--web.listen-address=:10168"]
            serve(*options, "--evidence-dir=/run/evidence", on=node)

    def _start(self, host, *command):
        """In a process namespace, so that what it starts ends with it."""
        contained = ["unshare", "--pid", "--mount-proc", "--kill-child"]
        with (self.directory / f"{host.name}.slurm").open("a") as log:
            self._daemons[host] = subprocess.Popen(
                [*host.prefix, *contained, *AS_NOBODY, *command],
                env=self._env,
                stdout=log,
                stderr=log,
            )

    def stop(self, host):
        daemon = self._daemons.pop(host)
        daemon.kill()
        daemon.wait()

    def start_controller(self):
        """It remembers no job."""
        self._start(self.login, "slurmctld", "-D", "-c")
        until(lambda: self.login.run("ss", "-Hltn", "sport", "=", "6817"), "the controller")

    def close(self):
        for host in list(self._daemons):
            self.stop(host)

    def run(self, *command):
        return subprocess.run(
            [*self.login.prefix, *AS_NOBODY, *command],
            env=self._env,
            capture_output=True,
            text=True,
        ).stdout

    def submit(self, name, *more):
        """Returns the job's id and its directory, once its ring runs."""
        directory = self.directory / name
        directory.mkdir()
        until(lambda: self.run("sinfo", "-ho", "%D %t") == "3 idle\n", "the nodes to be idle")
        options = ["--parsable", "--nodes=3", f"--chdir={directory}", "--output=output"]
        task = [sys.executable, Path(__file__).with_name("slurm_task.py")]
        job_id = self.run(
            "sbatch", *options, *more, ROOT / "docs/examples/job.sbatch", *task
        ).strip()
        until(lambda: len(list(directory.glob("running.*"))) == 3, f"job {job_id} to run")
        return job_id, directory

    def wait_end(self, job_id):
        until(lambda: not self.run("squeue", "-hj", job_id), f"job {job_id} to end")

    def culprits(self, *arguments):
        report = as_objects(self.run("railscope", "why", "--json", *arguments))
        return [(finding.cause, ranks_of(finding.culprits)) for finding in report.findings]


@pytest.fixture
def cluster(job, network, serve):
    need("slurmctld", "slurmd", "sbatch")
    made = Cluster(job.directory, network, serve)
    yield made
    made.close()


def test_the_job_id_is_enough_during_a_hang_and_after_slurm_has_forgotten_the_job(cluster):
    crashed, directory = cluster.submit("crashed", "--array=3")
    assert "Nothing is stuck" in cluster.run("railscope", "why", "--job", f"{crashed}_3")
    (directory / "signal.2").symlink_to("SIGKILL")
    cluster.wait_end(crashed)
    assert re.search(r"[Cc]ulprit: rank 2 \(gpu2, ", (directory / "output").read_text())

    hung, directory = cluster.submit("hung")
    (directory / "signal.1").symlink_to("SIGSTOP")
    until(lambda: "1 stopped_processes" in cluster.run("railscope", "top", "--job", hung), "top")
    assert cluster.culprits("--job", hung) == [("stopped", [1])]
    cluster.run("scancel", "--batch", "--signal=USR1", hung)
    until(lambda: "Culprit: rank 1 (gpu1" in (directory / "output").read_text(), "its diagnosis")
    cluster.run("scancel", hung)
    cluster.wait_end(hung)
    assert cluster.culprits("--job", hung) == [("stopped", [1])]

    cluster.stop(cluster.login)
    cluster.start_controller()
    for node in cluster.nodes:
        node.run("rm", "-r", "/dev/shm/railscope")
    assert not cluster.run("squeue", "-ht", "all")
    assert cluster.culprits("--job", hung) == [("stopped", [1])]
    assert cluster.culprits("--job", crashed) == [("gone", [2])]
    assert cluster.culprits(min(directory.glob("railscope-*"))) == [("stopped", [1])]
