"""Real Prometheus and Alertmanager, on the shipped configurations."""

import http.server
import json
import math
import re
import shutil
import subprocess
import threading
import urllib.parse

import pytest
from harness import ROOT, need, until
from harness.basics import PATIENCE
from scraping import get

DASHBOARDS = ROOT / "dashboards"
RULES = "".join(path.read_text() for path in DASHBOARDS.glob("*alerts.yml"))


class Server:
    def __init__(self, log_path, command):
        need(command[0])
        self._log = log_path
        with log_path.open("w") as log:
            self._process = subprocess.Popen(
                [*command, "--web.listen-address=127.0.0.1:0"], stderr=log
            )

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self._process.kill()
        self._process.wait(PATIENCE)

    def _log_has(self, pattern):
        log = self._log.read_text()
        assert self._process.poll() is None, log
        return re.search(pattern, log)

    @property
    def address(self):
        return until(lambda: self._log_has(r'"Listening on" address=(\S+)'), "a server to start")[1]


class Prometheus(Server):
    """Its rules take a second for whatever they ask, or with `minute` keep their proportions."""

    def __init__(self, directory, targets, *, minute=None, alertmanager=None):
        config = (DASHBOARDS / "prometheus.yml").read_text().replace("15s", "500ms")
        config = config.replace('["localhost:10168"]', json.dumps(targets))
        config = config.replace(
            '["localhost:9093"]', json.dumps([alertmanager] * bool(alertmanager))
        )
        (directory / "prometheus.yml").write_text(config)
        for path in DASHBOARDS.glob("*alerts.yml"):
            (directory / path.name).write_text(_hurried(path.read_text(), minute))
        options = [
            f"--config.file={directory / 'prometheus.yml'}",
            f"--storage.tsdb.path={directory / 'tsdb'}",
            "--scrape.discovery-reload-interval=100ms",
        ]
        super().__init__(directory / "prometheus.log", ["prometheus", *options])

    def query(self, expression):
        until(lambda: self._log_has("Server is ready"), "Prometheus to start")
        url = f"http://{self.address}/api/v1/query?{urllib.parse.urlencode({'query': expression})}"
        results = json.loads(get(url))["data"]["result"]
        found = [(result["metric"], float(result["value"][1])) for result in results]
        return [(labels, value) for labels, value in found if math.isfinite(value)]

    def wait_query(self, expression):
        """On a loaded machine a scrape may time out, which leaves a gap in every series."""
        return until(lambda: self.query(expression), f"data for {expression}")

    def firing(self, *labels, severity=".*"):
        """Each firing alert's name without its prefix, and these labels of it."""
        return {
            (alert["alertname"].removeprefix("Railscope"), *map(alert.get, labels))
            for alert, _ in self.query(f'ALERTS{{alertstate="firing", severity=~"{severity}"}}')
        }

    def wait_firing(self, expected, *labels, **options):
        try:
            until(lambda: self.firing(*labels, **options) == expected, "the right alerts")
        except pytest.fail.Exception:
            assert self.firing(*labels, **options) == expected


def target(exporter):
    return exporter.url.removeprefix("http://")


def _hurried(rules, minute):
    if minute:
        return re.sub(r"(for: |\[)(\d+)m", lambda m: f"{m[1]}{int(m[2]) * minute}s", rules)
    return re.sub(r"for: \w+", "for: 1s", rules).replace("[2m]", "[3s]")


class Alertmanager(Server):
    """`notifications` has the title and the text of each message that it has sent to Slack."""

    def __init__(self, directory):
        notifications = self.notifications = []

        class Slack(http.server.BaseHTTPRequestHandler):
            def do_POST(self):
                body = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
                notifications.extend((each["title"], each["text"]) for each in body["attachments"])
                self.send_response(200)
                self.end_headers()
                self.wfile.write(b"ok")

            def log_message(self, *_):
                pass

        self._slack = http.server.HTTPServer(("127.0.0.1", 0), Slack)
        threading.Thread(target=self._slack.serve_forever, daemon=True).start()
        config = (DASHBOARDS / "alertmanager.yml").read_text()
        config = config.replace("localhost:9/", f"127.0.0.1:{self._slack.server_port}/")
        config = config.replace("wait: 30s", "wait: 1s").replace("interval: 5m", "interval: 2s")
        (directory / "alertmanager.yml").write_text(config)
        shutil.copy(DASHBOARDS / "notification.tmpl", directory)
        options = [
            f"--config.file={directory / 'alertmanager.yml'}",
            f"--storage.path={directory / 'alertmanager'}",
            "--cluster.listen-address=",
        ]
        super().__init__(directory / "alertmanager.log", ["prometheus-alertmanager", *options])

    def __exit__(self, *_):
        super().__exit__()
        self._slack.shutdown()
        self._slack.server_close()
