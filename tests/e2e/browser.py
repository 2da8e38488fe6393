"""Headless Chromium, driven through its DevTools pipe. It can reach nothing but loopback."""

import base64
import itertools
import json
import os
import select
import subprocess

from harness import need, until
from harness.basics import PATIENCE

_FLAGS = [
    *("--headless", "--disable-gpu", "--disable-quic", "--no-first-run", "--disable-sync"),
    *("--disable-background-networking", "--disable-component-update", "--no-proxy-server"),
    "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1",
    "--remote-debugging-pipe",
    *("--window-size=1280,900", "--hide-scrollbars"),
    *(["--no-sandbox"] if os.geteuid() == 0 else []),
]


class Browser:
    """`events` has what the page has asked for and complained about."""

    def __init__(self, directory):
        need("chromium")
        # Chromium takes commands on descriptor 3 and answers on 4.
        redirect = ["sh", "-c", 'exec "$@" 3<&0 4>&1 </dev/null >&2', "sh"]
        command = [*redirect, "chromium", *_FLAGS, f"--user-data-dir={directory / 'chromium'}"]
        pipe = subprocess.PIPE
        self._process = subprocess.Popen(command, stdin=pipe, stdout=pipe, bufsize=0)
        self._numbers = itertools.count(1)
        self._received = b""
        self._session = {}
        self.events = []

    def __enter__(self):
        return self

    def __exit__(self, *_):
        try:
            self._process.communicate(timeout=PATIENCE)  # it ends with its pipe
        finally:
            self._process.kill()

    def _receive(self):
        while b"\0" not in self._received:
            assert select.select([self._process.stdout], [], [], PATIENCE)[0], "Chromium hangs"
            more = self._process.stdout.read(1 << 16)
            assert more, "Chromium has ended"
            self._received += more
        message, self._received = self._received.split(b"\0", 1)
        return json.loads(message)

    def call(self, method, **params):
        request = {"id": next(self._numbers), "method": method, "params": params, **self._session}
        self._process.stdin.write(json.dumps(request).encode() + b"\0")
        while (message := self._receive()).get("id") != request["id"]:
            self.events.append(message)
        assert "result" in message, message
        return message["result"]

    def open(self, url):
        target = self.call("Target.createTarget", url="about:blank")
        self._session = self.call("Target.attachToTarget", flatten=True, **target)
        for domain in ("Network", "Runtime", "Log"):
            self.call(f"{domain}.enable")
        self.call("Page.navigate", url=url)

    def evaluate(self, script):
        answer = self.call("Runtime.evaluate", expression=script, returnByValue=True)
        assert "exceptionDetails" not in answer, answer
        return answer["result"].get("value")

    def texts(self, selector):
        """What each matching element shows; a table row's cells are separated by tabs."""
        found = f"[...document.querySelectorAll({json.dumps(selector)})]"
        return self.evaluate(f"{found}.filter(e => e.checkVisibility()).map(e => e.innerText)")

    def wait_for(self, selector, text):
        def find():
            return next((shown for shown in self.texts(selector) if text in shown), None)

        return until(find, f"{text!r} in {selector}")

    def happened(self, method):
        return [event["params"] for event in self.events if event.get("method") == method]

    def screenshot(self, path):
        clip = self.call("Page.getLayoutMetrics")["cssContentSize"] | {"scale": 1}
        shot = self.call("Page.captureScreenshot", clip=clip, captureBeyondViewport=True)
        path.write_bytes(base64.b64decode(shot["data"]))
