"""`railscope why` once the job has ended, and what it says when the evidence is not enough."""

import gzip
import os
import shutil
import signal
import subprocess
import tarfile
import time
import zipfile

import pytest
from hangs import running_ring, stuck, wait_stuck
from harness import KiB, MiB, link, until
from tracing import railscope, ranks_of, why

pytestmark = pytest.mark.no_sanitizer("thread")


def verdict(report):
    return [
        (each.cause, ranks_of(each.culprits), ranks_of(each.holds_up)) for each in report.findings
    ]


def kill_together(ranks):
    for number in (signal.SIGSTOP, signal.SIGKILL):
        for rank in ranks:
            rank.process.send_signal(number)
    for rank in ranks:
        rank.kill()


def hang_in_a_ring(job, count=4, **settings):
    """Rank 0 stops posting, with no request of its own pending."""
    ranks = job.spawn(count, rails="lo", **settings)
    links = [link(a, b) for a, b in zip(ranks, [*ranks[1:], ranks[0]], strict=True)]
    for each in links[:-1]:
        each.rx.stream(1)
    links[-1].tx.stream(1)
    return ranks, links


def watchdog(ranks, links, *, aborts=True):
    """As PyTorch's: each rank that waits aborts its communicator and dies, one after another."""
    for rank in ranks:
        if aborts:
            for end in (end for each in links for end in (each.tx, each.rx) if end.rank is rank):
                end.close()
            rank.finalize()
        time.sleep(0.3)
        rank.kill()


@pytest.mark.parametrize("order", [(1, 2, 3), (3, 1, 2)], ids=str)
@pytest.mark.parametrize("aborts", [True, False], ids=["abort", "sigkill"])
def test_the_verdict_after_a_watchdog_is_the_one_from_before(job, order, aborts):
    ranks, links = hang_in_a_ring(job, stuck_after="300ms")
    wait_stuck(ranks[1:])
    until(lambda: len(stuck(ranks[3])) == 2, "both waits of the last rank")
    before = verdict(why(job.state_dir))
    assert [(culprits, behind) for _, culprits, behind in before] == [([0], [1, 2, 3])]

    watchdog([ranks[number] for number in order], links, aborts=aborts)
    assert ranks_of(why(job.state_dir).findings[0].culprits) == [0]
    ranks[0].kill()
    report = why(job.state_dir)
    assert (verdict(report), report.status) == (before, 1), report.text


def test_waits_that_are_given_up_count_although_they_were_not_yet_stuck(job):
    ranks, links = hang_in_a_ring(job, stuck_after="10m")
    for rank in ranks[1:]:
        until(lambda rank=rank: any(wait.age > 2e9 for wait in rank.state().waits), "a long wait")
    watchdog(ranks[1:], links)
    ranks[0].kill()

    report = why(job.state_dir)
    assert [culprits for _, culprits, _ in verdict(report)] == [[0]], report.text
    assert "gave up after waiting" in report.text


def test_an_abort_is_forgiven_once_the_job_goes_on(job):
    a, b = job.spawn(2, rails="lo", stuck_after="300ms")
    given_up = link(a, b).rx.stream(1)
    wait_stuck([b])
    given_up.close()
    assert why(job.state_dir).verdict == "stuck"

    link(a, b).stream(size=4 * KiB)
    report = until(lambda: (report := why(job.state_dir)).verdict == "healthy" and report)
    assert "Went on after a wait was aborted or failed: rank 1" in report.text


def test_a_stopped_rank_is_named_on_its_own_host_and_after_it_is_killed(job, network):
    near, far = network.hosts(2, rails=1)
    directories = [job.directory / "near"] * 2 + [job.directory / "far"] * 2
    ranks = [
        job.rank(host, state_dir=directory, stuck_after="300ms")
        for host, directory in zip([near, near, far, far], directories, strict=True)
    ]
    links = running_ring(ranks)
    ranks[1].suspend()
    until(lambda: any(wait.peer_silence > 3.5e9 for wait in stuck(ranks[2])), "a long silence")
    assert why(directories[0]).text.startswith("Culprit: rank 1 (node0, pid")

    watchdog([ranks[0], *ranks[2:]], links)
    ranks[1].kill()
    report = why(*set(directories))
    assert verdict(report) == [("stopped", [1], [0, 2, 3])], report.text


@pytest.mark.no_sanitizer
def test_a_stopped_rank_that_is_woken_only_to_be_killed_is_named(job):
    """Slurm sends SIGCONT before it ends a job."""
    ranks = job.spawn(3, rails="lo", stuck_after="300ms")
    running_ring(ranks)
    ranks[1].suspend()
    until(lambda: any(wait.peer_silence > 4e9 for wait in stuck(ranks[2])), "a long silence")
    for rank in (ranks[0], ranks[2]):
        rank.kill()
    frozen = ranks[1].state().heartbeat
    ranks[1].resume()
    until(lambda: ranks[1].state().heartbeat > frozen, "the rank to run")
    ranks[1].kill()
    report = why(job.state_dir)
    assert verdict(report) == [("stopped", [1], [0, 2])] and "was frozen from" in report.text


@pytest.mark.no_sanitizer
def test_a_stopped_rank_is_named_although_no_wait_leads_to_it(job):
    a, b = job.spawn(2, rails="lo")
    link(a, b).transfer(1)
    b.suspend()
    report = until(lambda: (report := why(job.state_dir)).verdict != "healthy" and report)
    assert verdict(report) == [("stopped", [1], [])]


@pytest.mark.parametrize("status", [None, 3])
def test_the_rank_that_ended_first_is_named_with_how(job, status):
    ranks = job.spawn(4, rails="lo")
    running_ring(ranks)
    if status:
        ranks[2].fail(status)
    else:
        ranks[2].kill()
    others = [rank for rank in ranks if rank is not ranks[2]]
    since = time.time_ns() + 10**8
    until(
        lambda: all(rank.state().heartbeat > since for rank in others), "the others to outlive it"
    )
    kill_together(others)

    report = why(job.state_dir)
    assert [(cause, culprits) for cause, culprits, _ in verdict(report)] == [("gone", [2])], (
        report.text
    )
    assert "rank 2 (" in report.text and "ended first" in report.text
    assert ("by exit(3)" if status else "by a signal") in report.text


def test_a_job_that_has_ended_is_not_called_healthy(job):
    ranks = job.spawn(2, rails="lo")
    link(*ranks).transfer(1)
    for rank in ranks:
        rank.exit()

    report = why(job.state_dir)
    assert (report.verdict, report.status) == ("inconclusive", 2)
    assert "Nothing in the evidence runs: 2 processes exited with status 0" in report.text


def test_copies_and_processes_without_a_communicator_show_no_health(job):
    (rank,) = job.spawn(1, rails="lo")
    report = why(shutil.copytree(job.state_dir, job.directory / "copy"))
    assert report.status == 2 and "cannot show that the job still runs" in report.text
    rank.finalize()
    report = why(job.state_dir)
    assert report.status == 2 and "has a communicator open" in report.text


@pytest.mark.parametrize("env", [{"TORCHELASTIC_RUN_ID": "none"}, {"SLURM_JOB_ID": "7"}], ids=str)
def test_attempts_under_one_id_are_kept_apart_and_the_live_one_comes_first(job, env):
    def attempt(comm, hung):
        a, b = (
            job.rank(rank=rank, comm=comm, job_id=None, env=env, rails="lo", stuck_after="300ms")
            for rank in range(2)
        )
        if hung is not None:
            waiter = (b, a)[hung]
            link((a, b)[hung], waiter).rx.stream(1)
            wait_stuck([waiter])
        return [a, b]

    kill_together(attempt(1, hung=0))
    second = attempt(2, hung=None)
    report = why("--state-dir", job.state_dir)
    assert report.verdict == "healthy" and "Left out: 2 ended processes" in report.text
    top = railscope("top", "--state-dir", job.state_dir).stdout
    name = env.get("SLURM_JOB_ID", "(no id)")
    assert [
        line.endswith("ended") for line in top.splitlines() if line.startswith(f"Job {name},")
    ] == [False, True]

    kill_together(second)
    attempt(3, hung=1)
    copies = shutil.copytree(job.state_dir, job.directory / "copies")
    for evidence in (job.state_dir, copies):
        assert verdict(why(evidence)) == [("not_sending", [1], [0])]
        report = why("--all", evidence)
        assert verdict(report) == [("not_sending", [1], [0]), ("not_sending", [0], [1])]
        assert "an earlier one, started" in report.text


@pytest.mark.no_sanitizer
def test_unrelated_jobs_with_no_id_are_shown_apart(job):
    for comm in (1, 2):
        for rank in range(2):
            job.rank(
                rank=rank, comm=comm, job_id=None, env={"TORCHELASTIC_RUN_ID": "none"}, rails="lo"
            )
    assert railscope("top", "--state-dir", job.state_dir).stdout.count("\nJob (no id)") == 2


@pytest.mark.parametrize(
    ("other", "cause", "words"),
    [
        (
            {"env": {"NCCL_SOCKET_FAMILY": "AF_INET6"}, "rails": "rail0"},
            "ip_family_mismatch",
            "NCCL_SOCKET_FAMILY",
        ),
        ({"provider": "shm"}, "provider_mismatch", "uses shm"),
    ],
    ids=["family", "provider"],
)
def test_hosts_that_differ_are_told_the_difference(job, network, other, cause, words):
    hosts = network.hosts(2, rails=1)
    hosts[1].ip("address add fd77::2/64 dev rail0")
    a = job.rank(hosts[0], stuck_after="300ms", connect_timeout="2s")
    end = a.connect(job.rank(hosts[1], **other).listen().handle)
    end.wait_error()

    report = why(job.state_dir)
    assert [finding.cause for finding in report.findings] == [cause], report.text
    assert words in report.text and "firewall" not in report.text
    assert a.warnings(cause)


def test_a_foreign_handle_is_named(job):
    (rank,) = job.spawn(1, rails="lo")
    rank.connect(bytes(range(128))).wait_error()

    report = why(job.state_dir)
    assert verdict(report) == [("bad_handle", [0], [])] and "is not Railscope's" in report.text


def as_tarball(files, into):
    with tarfile.open(into / "hang.tar.gz", "w:gz") as archive:
        archive.add(files[0].parent, "node1/railscope")
    return into / "hang.tar.gz"


def as_sparse_tarball(files, into):
    subprocess.run(["tar", "-cSJf", into / "hang.txz", "-C", files[0].parent, "."], check=True)
    return into


def as_zip(files, into):
    with zipfile.ZipFile(into / "hang.zip", "w", zipfile.ZIP_DEFLATED) as archive:
        for file in files:
            archive.write(file, file.name)
    return into / "hang.zip"


def gzipped(files, into):
    for file in files:
        (into / f"{file.name}.gz").write_bytes(gzip.compress(file.read_bytes(), 1))
    return into


def renamed(files, into):
    for file, name in zip(files, ("{}.node1", "node2-{}"), strict=True):
        shutil.copy(file, into / name.format(file.name))
    return into


def linked(files, into):
    (into / "node1").symlink_to(files[0].parent)
    (into / "round").symlink_to(into)
    return into


def test_state_files_are_read_however_they_are_handed_over(job):
    a, b = job.spawn(2, rails="lo", stuck_after="300ms")
    link(a, b).rx.stream(1)
    wait_stuck([b])
    kill_together([a, b])
    files = sorted(job.state_dir.iterdir())
    for way in (as_tarball, as_sparse_tarball, as_zip, gzipped, renamed, linked):
        (job.directory / way.__name__).mkdir()
        report = why(way(files, job.directory / way.__name__))
        assert verdict(report) == [("not_sending", [0], [1])], way.__name__

    whole = (job.directory / "as_tarball/hang.tar.gz").read_bytes()
    assert "has not posted a send" in railscope("why", "/dev/stdin", input=whole).stdout
    with tarfile.open(job.directory / "as_tarball/hang.tar.gz") as archive:
        last = archive.getmembers()[-1]
    (job.directory / "cut.tar").write_bytes(gzip.decompress(whole)[: last.offset + 100])
    assert "is cut off or damaged" in why(job.directory / "cut.tar").text
    for name, content, cause in (
        ("cut.tgz", whole[:600], "runcated"),
        ("notes", b"hello" * 9, "neither"),
    ):
        (job.directory / name).write_bytes(content)
        done = railscope("why", job.directory / name)
        assert done.returncode == 2 and cause in done.stderr and "LTTng" not in done.stderr


def room_taken(directory):
    return sum(path.stat().st_blocks * 512 for path in directory.iterdir())


@pytest.mark.no_sanitizer
def test_processes_that_crash_leave_little_in_the_state_directory(job):
    ranks = job.spawn(36, rails="lo,lo")
    for a, b in zip(ranks[::2], ranks[1::2], strict=True):
        link(a, b).transfer(1, 4 * KiB)
    kill_together(ranks)
    assert len(list(job.state_dir.iterdir())) == 36 and room_taken(job.state_dir) < 4 * MiB

    for path in job.state_dir.iterdir():
        with path.open("r+b") as file:
            os.posix_fallocate(file.fileno(), 0, MiB)
    job.rank(rails="lo")
    assert 4 * MiB < room_taken(job.state_dir) < 8 * MiB


@pytest.mark.parametrize("size", [0, 8 * KiB, MiB])
def test_a_job_runs_on_when_its_state_file_is_truncated(job, size):
    a, b = job.spawn(2, rails="lo,lo")
    stream = link(a, b).stream(size=256 * KiB).wait_more(4)
    for path in [a.state_path, b.state_path]:
        os.truncate(path, size)
    for rank in (a, b):
        until(lambda rank=rank: stream.wait_more(4) and rank.warnings("cut short"), "the warning")
    stream.finish()
    link(a.init(7), b.init(7)).transfer(4)
    assert [len(rank.warnings()) for rank in (a, b)] == [1, 1]


@pytest.mark.no_sanitizer
def test_any_other_sigbus_still_ends_the_process(job):
    (rank,) = job.spawn(1, rails="lo")
    rank.killed = True
    rank.process.send_signal(signal.SIGBUS)
    assert rank.process.wait() == -signal.SIGBUS
