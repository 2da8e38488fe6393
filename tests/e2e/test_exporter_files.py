"""Whatever lies in the state directory, a scrape succeeds and tells the truth about the rest."""

import mmap
import os
import random
import shutil
import subprocess
import sys
import time

import pytest
from forged import HOSTILE_CLEANED, SECOND, constant, path, stuck_wait
from harness import RAILSCOPE, need, until
from scraping import promtool

pytest_plugins = ["forged", "scraping"]

SPOILED_FIELDS = [
    ("corrupt", {"header": {"magic": 7}}),
    ("corrupt", {"header": {"file_bytes": 7}}),
    ("corrupt", {"header": {"rail_count": 1 << 31}}),
    ("corrupt", {"header": {"rail_slot_count": 1 << 20}}),
    ("corrupt", {"header": {"comm_slot_count": 257}}),
    ("corrupt", {"rail_slots": [{"rail": 4}]}),
    ("corrupt", {"surveys": [{"wait_count": 129}]}),
    ("corrupt", {"surveys": [{"path_count": 513}]}),
    ("corrupt", {"surveys": [{"path_count": 1, "paths": [{"rail": 4}]}]}),
    ("corrupt", {"surveys": [{"wait_count": 1, "waits": [{"path_count": 17}]}]}),
    ("other_version", {"header": {"version": 99}}),
    ("duplicate", {"header": {"self": {"process": 1}}}),
]


def test_bad_fields_are_skipped_and_counted(forge, serve):
    good, exporter = forge(), serve()
    for reason, fields in SPOILED_FIELDS:
        bad = forge().set(**fields)
        scrape = exporter.scrape()
        assert scrape.skipped() == {reason: 1}, fields
        assert scrape.by("process", "process_info") == {good.label: 1}
        bad.path.unlink()


def test_bad_files_are_skipped_counted_and_left_alone(job, forge, serve):
    good, directory = forge(), job.state_dir
    for size in (0, 10, 300, constant("FILE_BYTES") - 1, 1 << 40):
        os.truncate(forge().release().path, size)
    shutil.copy(good.path, directory / "copy.state")
    os.link(good.path, directory / "00000000000000ff.state")
    os.mkfifo(directory / "fifo.state")
    (directory / "link.state").symlink_to(good.path)
    (directory / "loop.state").symlink_to("loop.state")
    (directory / "directory.state").mkdir()
    (directory / "notes.txt").write_text("none of the exporter's business")
    before = set(directory.iterdir())

    exporter = serve("--grace-period=1ms", "--keep-files=1ms")
    scrape = exporter.scrape()
    expected = {"truncated": 4, "oversized": 1, "duplicate": 2, "not_a_file": 4}
    assert scrape.skipped() == exporter.status()["skipped_files"] == expected
    assert scrape.total("exporter_files_read") == 1
    assert set(directory.iterdir()) == before


RESTLESS_WRITER = """
import os, sys, time
fd = os.open(sys.argv[1], os.O_RDWR)
whole = os.pread(fd, 1 << 24, 0)
for _ in range(100_000):
    os.ftruncate(fd, 4096)
    os.pwrite(fd, whole, 0)
    time.sleep(0.0005)
"""


def test_a_file_that_is_cut_while_it_is_read(forge, serve):
    good, restless, exporter = forge(), forge().make_troubled(), serve()
    outcomes = set()

    def seen_both_ways():
        scrape = exporter.scrape()
        assert scrape.find("process_info", process=good.label)
        assert scrape.total("exporter_files_read") + sum(scrape.skipped().values()) == 2
        outcomes.add(bool(scrape.skipped()))
        return len(outcomes) == 2

    writer = subprocess.Popen([sys.executable, "-c", RESTLESS_WRITER, restless.path])
    try:
        until(seen_both_ways, "the file to be both read and skipped")
    finally:
        writer.kill()
        writer.wait()


def test_random_damage_never_spoils_a_scrape(job, forge, serve):
    chance = random.Random(4)
    good = forge()
    for _ in range(40):
        damaged = forge().make_troubled()
        with damaged.path.open("r+b") as file, mmap.mmap(file.fileno(), 0) as data:
            used = [at for at in range(0, len(data), 512) if data[at : at + 512].strip(b"\0")]
            for _ in range(12):
                at = chance.choice(used) + 8 * chance.randrange(64)
                extremes = [b"\xff" * 8, b"\0" * 7 + b"\x80", b"\xff" * 7 + b"\x7f"]
                junk = chance.choice([*extremes, chance.randbytes(72)])
                data[at : at + len(junk)] = junk

    exporter = serve()
    scrape = exporter.scrape()
    assert scrape.find("process_info", process=good.label)
    assert scrape.skipped() and scrape.total("exporter_files_read") > 10
    assert scrape.total("exporter_files_read") + sum(scrape.skipped().values()) == 41
    assert exporter.status()["jobs"]
    top = subprocess.run([RAILSCOPE, "top", f"--state-dir={job.state_dir}"], capture_output=True)
    assert (top.returncode, top.stderr) == (1, b"")


def test_text_from_a_job_stays_text(forge, serve):
    need("promtool")
    forge().make_hostile()
    exporter = serve()
    scrape = exporter.scrape()
    promtool("check", "metrics", stdin=scrape.text)
    info = scrape.one("process_info").labels
    assert {info[key] for key in ("job_id", "user", "host", "provider")} == {HOSTILE_CLEANED}
    assert scrape.one("comm_info").labels["name"] == HOSTILE_CLEANED
    assert scrape.one("connection_stuck_seconds").labels["peer"] == f"{HOSTILE_CLEANED}/rank1"
    assert scrape.one("path_unhealthy_seconds").labels["rail"] == HOSTILE_CLEANED
    assert exporter.status()["jobs"][0]["job_id"] == HOSTILE_CLEANED


def test_malformed_and_unterminated_text(forge, serve):
    cases = {
        "日本語 😀".encode(): "日本語 😀",
        b"overlong \xc0\xaf": "overlong ??",
        b"surrogate \xed\xa0\x80": "surrogate ???",
        b"beyond \xf4\x90\x80\x80": "beyond ????",
        b"control \xc2\x9b": "control ??",
        b"cut \xe6\x97": "cut ??",
        b'"' * 64: '"' * 63,
    }
    for raw in cases:
        forge(job_id=raw)
    assert set(serve().scrape().by("job_id", "process_info")) == set(cases.values())


def test_entries_that_read_the_same_share_a_series(forge, serve):
    forge().set(
        rails=[{"name": b"eth\xfe"}, {"name": b"eth\xff"}],
        rail_slots=[{"counters": {"sent_bytes": 3}}, {"counters": {"sent_bytes": 4}}],
    ).survey([stuck_wait(1, 20), stuck_wait(1, 500, direction=1)], [path(1, 3, "PATH_DOWN")] * 2)
    scrape = serve().scrape()
    assert scrape.one("rail_sent_bytes_total", rail="eth?").value == 7
    assert scrape.one("connection_stuck_seconds").value >= 500
    assert scrape.one("path_unhealthy_seconds").labels["rail"] == "eth3"


def test_counters_never_go_backward(forge, serve):
    process, exporter = forge(), serve()
    for stored, served in ((100, 100), (40, 100), (130, 130)):
        rail = {"sent_bytes": stored, "in_flight_bytes": stored, "probe_rtt": {"buckets": [stored]}}
        process.set(
            rail_slots=[{"counters": rail}], comm_slots=[{"counters": {"sent_bytes": stored}}]
        )
        scrape = exporter.scrape_when(
            lambda scrape, stored=stored: scrape.total("rail_in_flight_bytes") == stored,
            "the gauge",
        )
        for name in ("rail_sent_bytes_total", "comm_sent_bytes_total", "probe_rtt_seconds_count"):
            assert scrape.total(name) == served


def test_a_slot_that_is_being_reset_is_left_out(forge, serve):
    forge(comm_slot_count=2).set(comm_slots={1: {"generation": 3, "id": 0xDEF}})
    assert set(serve().scrape().by("comm", "comm_info")) == {"0xabc"}


def test_one_user_cannot_make_a_scrape_arbitrarily_large(forge, serve):
    for _ in range(130):
        forge(rail_count=0, rail_slot_count=0, comm_slot_count=0)
    forge(exited=time.time_ns())  # ended processes have an allowance of their own
    scrape = serve().scrape()
    assert scrape.skipped() == {"over_limit": 2}
    assert scrape.total("process_state", state="exited") == 1


def test_only_so_many_files_of_one_user_are_opened(job, serve):
    for number in range(1030):
        (job.state_dir / f"{number}.state").touch()
    assert serve().scrape().skipped() == {"truncated": 1024, "over_limit": 6}


def test_files_outlive_the_grace_period_but_not_forever(forge, serve):
    now = time.time_ns()
    recent, past_grace, old = (forge(exited=now - s * SECOND).release() for s in (1, 900, 7200))
    from_the_future = forge(exited=1 << 62).release()
    stopped_long_ago = forge(heartbeat=now - 7200 * SECOND)
    scrape = serve().scrape()
    assert set(scrape.by("process", "process_info")) == {recent.label, stopped_long_ago.label}
    assert recent.path.exists() and past_grace.path.exists() and stopped_long_ago.path.exists()
    assert not old.path.exists() and not from_the_future.path.exists()
    assert scrape.total("exporter_files_removed_total") == 2


def test_a_restart_loop_keeps_only_its_users_newest_files(job, forge, serve):
    files = [forge(exited=time.time_ns() - (600 + i) * SECOND).release().path for i in range(70)]
    # Only root can give files away.
    of_others = {files[3]: 60001, files[68]: 60001, files[69]: 60002} if os.geteuid() == 0 else {}
    for file, owner in of_others.items():
        os.chown(file, owner, -1)
    own = [file for file in files if file not in of_others]
    serve().scrape()
    assert set(job.state_dir.iterdir()) == {*own[:64], *of_others}


def test_the_grace_period_of_a_kill_starts_when_it_is_noticed(forge, serve):
    long_ago = time.time_ns() - 7200 * SECOND
    process, exporter = forge(started=long_ago, heartbeat=long_ago).make_troubled(), serve()
    assert exporter.scrape().states() == {"1": "stopped"}
    hasty = serve("--grace-period=100ms")
    assert hasty.scrape().states()
    process.release()
    for _ in range(2):
        scrape = exporter.scrape()
        assert scrape.states() == {"1": "killed"}
        assert not scrape.total("rail_paths") and not scrape.find("connection_stuck_seconds")

    hasty.scrape_when(lambda scrape: not scrape.states(), "the grace period to end")
    decoy = forge(exited=long_ago).release()
    until(lambda: not decoy.path.exists(), "a sweep")
    assert hasty.scrape().total("exporter_files_read") and process.path.exists()


@pytest.mark.parametrize("is_missing", [True, False])
def test_a_state_directory_that_is_missing_or_is_no_directory(job, serve, is_missing):
    job.state_dir.rmdir()
    if not is_missing:
        job.state_dir.touch()
    exporter = serve()
    assert exporter.scrape().total("exporter_state_dir_readable") == is_missing
    assert exporter.log().count("cannot read the state directory") == (not is_missing)
