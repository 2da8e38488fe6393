"""Prometheus's conventions, the command line, and the limits on clients."""

import contextlib
import gzip
import http.client
import select
import signal
import socket
import ssl
import subprocess

import pytest
from harness import EXPORTER, environment, need, until
from harness.basics import PATIENCE
from scraping import Scrape, get

pytest_plugins = ["forged", "scraping"]


def request(exporter, path, method="GET", **headers):
    with contextlib.closing(http.client.HTTPConnection(*exporter.address, PATIENCE)) as connection:
        connection.request(method, path, headers=headers)
        response = connection.getresponse()
        return response, response.read()


def connect(exporter):
    return socket.create_connection(exporter.address, PATIENCE)


def is_closed(client):
    poller = select.poll()
    poller.register(client, select.POLLRDHUP)
    return bool(poller.poll(0))


def run(*options, **settings):
    command = [EXPORTER, "--web.listen-address=127.0.0.1:0", "--evidence-dir=off", *options]
    env = environment(**settings)
    return subprocess.run(command, env=env, capture_output=True, text=True, timeout=PATIENCE)


def test_routes_and_content_types(serve):
    exporter = serve()
    for path, status, kind in [
        ("/metrics?x=1", 200, "text/plain; version=0.0.4; charset=utf-8"),
        ("/-/healthy", 200, "text/plain; charset=utf-8"),
        ("/status.json", 200, "application/json"),
        ("/", 200, "text/html; charset=utf-8"),
        ("/page/../index.html", 404, "text/plain; charset=utf-8"),
    ]:
        response, body = request(exporter, path)
        assert (response.status, response.headers["Content-Type"]) == (status, kind) and body
    response, body = request(exporter, "/metrics", "HEAD")
    assert (response.status, body) == (200, b"")
    response, _ = request(exporter, "/metrics", "POST")
    assert (response.status, response.headers["Allow"]) == (405, "GET, HEAD")


def test_gzip_only_for_those_who_accept_it(forge, serve):
    forge()
    exporter = serve()
    accepted = {"gzip": True, "br, GZIP ;q=0.5": True, "gzip;q=0": False, "gzipped": False}
    for header, packed in accepted.items():
        response, body = request(exporter, "/metrics", **{"Accept-Encoding": header})
        assert response.headers["Content-Encoding"] == ("gzip" if packed else None)
        assert Scrape(gzip.decompress(body) if packed else body).find("process_info")


def test_a_connection_is_kept_alive(serve):
    with contextlib.closing(http.client.HTTPConnection(*serve().address)) as connection:
        for _ in range(3):
            connection.request("GET", "/metrics")
            response = connection.getresponse()
            assert response.read() and not response.will_close


def test_ipv6(serve):
    exporter = serve("--web.listen-address=[::1]:0")
    assert exporter.url.startswith("http://[::1]:")
    assert exporter.scrape().find("exporter_build_info")


def test_the_default_address_serves_both_families(job, network):
    host = network.host()
    command = [*host.prefix, EXPORTER, f"--state-dir={job.state_dir}", "--evidence-dir=off"]
    fetch = "exec 3<>/dev/tcp/$0/10168; printf 'GET /-/healthy HTTP/1.0\\r\\n\\r\\n' >&3; cat <&3"
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True) as exporter:
        try:
            assert exporter.stderr.readline() == "listening on http://[::]:10168\n"
            for address in ("127.0.0.1", "::1"):
                assert "Healthy" in host.run("bash", "-c", fetch, address)
        finally:
            exporter.send_signal(signal.SIGINT)
    assert exporter.returncode == 0


def make_certificate(stem):
    need("openssl")
    certificate, key = stem.with_suffix(".crt"), stem.with_suffix(".key")
    command = "openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -subj /CN=test"
    more = ["-addext", "subjectAltName=IP:127.0.0.1", "-out", certificate, "-keyout", key]
    subprocess.run([*command.split(), *more], check=True, capture_output=True)
    return certificate, key


def test_tls(tmp_path, serve):
    certificate, key = make_certificate(tmp_path / "ours")
    exporter = serve(f"--web.tls-cert={certificate}", f"--web.tls-key={key}")
    with pytest.raises((OSError, http.client.HTTPException)):
        request(exporter, "/metrics")
    body = get(f"{exporter.url}/metrics", ssl.create_default_context(cafile=certificate))
    assert exporter.url.startswith("https://") and Scrape(body).find("exporter_build_info")

    _, other_key = make_certificate(tmp_path / "other")
    done = run(f"--web.tls-cert={certificate}", f"--web.tls-key={other_key}")
    assert done.returncode == 2 and "cannot start TLS" in done.stderr


def test_version_and_help(serve):
    version = serve().scrape().one("exporter_build_info").labels["version"]
    assert run("--version").stdout == f"railscope-exporter {version}\n"
    assert "--web.listen-address" in run("--help").stdout


def test_bad_options_are_explained(serve):
    for options, complaint in [
        (["--web.listen-address=10168"], "is not :PORT"),
        (["--web.listen-address=::1:80"], "[IPV6]:PORT"),
        (["--web.listen-address=127.0.0.1:70000"], "is not :PORT"),
        ([f"--web.listen-address=127.0.0.1:{serve().address[1]}"], "Address already in use"),
        (["--grace-period=soon"], "--grace-period takes a time"),
        (["--web.timeout=0"], "from 1ms"),
        (["--web.tls-key=key"], "needs both"),
        (["--web.tls-cert=missing", "--web.tls-key=key"], "cannot read missing"),
        ([f"--web.tls-cert={EXPORTER}", "--web.tls-key=key"], "not a PEM file"),
        (["--nonsense"], "--help"),
        (["stray"], "unexpected argument"),
        ([], "RAILSCOPE_STATE_DIR is off"),
    ]:
        done = run(*options, state_dir="missing" if options else " OFF ")
        assert done.returncode == 2 and complaint in done.stderr, options


def test_idle_and_dripping_clients_are_dropped(serve):
    exporter = serve("--web.timeout=300ms")
    with connect(exporter) as idle, connect(exporter) as dripping:
        dripping.sendall(b"GET /metrics HTTP/1.1\r\nX-Slow: ")

        def drip():
            with contextlib.suppress(ConnectionError):
                dripping.send(b"a")
            return is_closed(dripping)

        until(drip, "the dripping client to be dropped")
        until(lambda: is_closed(idle), "the idle client to be dropped")


def test_idle_clients_make_room_for_a_scrape(serve):
    exporter = serve("--web.timeout=1h")
    with contextlib.ExitStack() as stack:
        idle = [stack.enter_context(connect(exporter)) for _ in range(400)]
        assert exporter.scrape().total("exporter_connections_dropped_total") == 401 - 128
        assert is_closed(idle[0]) and not is_closed(idle[-1])
        exporter.stop()  # with clients still there


def test_clients_that_do_not_read_cannot_hold_much_memory(forge, serve):
    for _ in range(16):  # an answer of 15 MB, which no socket's buffers can take
        forge(rail_count=128).set(rails=[{"name": f"eth{i}"} for i in range(128)])
    exporter = serve("--web.timeout=1h", "--max-cpu=1")
    with contextlib.ExitStack() as stack:
        deaf = [stack.enter_context(connect(exporter)) for _ in range(8)]
        for client in deaf:
            client.sendall(b"GET /metrics HTTP/1.1\r\nHost: x\r\n\r\n")
            client.recv(1, socket.MSG_PEEK)
        assert request(exporter, "/-/healthy")[0].status == 200
        oldest, newest = (http.client.HTTPResponse(client) for client in (deaf[0], deaf[-1]))
        with oldest, newest:
            newest.begin()
            assert len(newest.read()) > 8 << 20
            with pytest.raises((http.client.IncompleteRead, ConnectionError)):
                oldest.begin()
                oldest.read()


def test_long_and_malformed_requests_are_refused(serve):
    exporter = serve()
    for message in [
        b"GET /" + b"a" * 20_000 + b" HTTP/1.1\r\n\r\n",
        b"GET /metrics HTTP/1.1\r\nX-Long: " + b"a" * 20_000 + b"\r\n\r\n",
        b"GET /metrics HTTP/1.1\r\nContent-Length: 1000000000\r\n\r\nbody",
        b"\xff nonsense\r\n\r\n",
    ]:
        with connect(exporter) as client, contextlib.suppress(ConnectionError):
            client.sendall(message)
            assert b" 200 " not in client.makefile("rb").readline()
    assert exporter.scrape().find("exporter_build_info")
    assert exporter.log().count("\n") == 1, "clients must not be able to fill the log"


def test_a_flood_gets_repeated_answers_and_then_fresh_ones(forge, serve):
    processes = [forge() for _ in range(8)]
    exporter = serve("--max-cpu=1")

    def answer_is_repeated():
        # Each fresh answer has its own scrape_duration_seconds.
        return any(
            get(f"{exporter.url}/metrics") == get(f"{exporter.url}/metrics") for _ in range(9)
        )

    until(answer_is_repeated, "the exporter to limit its work")
    for process in processes[1:]:
        process.path.unlink()
    exporter.scrape_when(lambda scrape: scrape.total("exporter_files_read") == 1, "a fresh answer")
