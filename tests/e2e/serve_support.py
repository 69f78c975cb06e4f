"""`scant serve`, and a client that makes its requests by hand, as the Python SDK's source does.

It is both imported and loaded as a plugin, hence PYTEST_DONT_REWRITE.
"""
import base64
import http.client
import json
import struct

import pytest

from harness import PATIENCE

KEY, OTHER_KEY = "e2b_" + "1" * 40, "e2b_" + "2" * 40


def frame(message, flags=0):
    data = json.dumps(message, indent=2).encode()
    return struct.pack(">BI", flags, len(data)) + data


def frames(reply):
    while head := reply.read(5):
        yield json.loads(reply.read(struct.unpack(">BI", head)[1]))


class Served:
    def __init__(self, scant, *words, manifest=None, **options):
        self.keys = scant.root / "keys"
        if not self.keys.exists():
            self.keys.write_text(f"{KEY}\n{OTHER_KEY}\n")
        if manifest is not None:
            (scant.root / "base.json").write_text(json.dumps(manifest))
            words += ("--template", f"base={scant.root}/base.json")
        self.process = scant.spawn("serve", "--key-file", self.keys, "--listen", "0",
                                   *scant.needs(*words), **options)
        self.url = self.process.stdout.readline().decode().strip()
        assert self.url, self.process.stderr.read()
        self.port = int(self.url.rpartition(":")[2])

    def open(self, method, path, body=None, **headers):
        connection = http.client.HTTPConnection("127.0.0.1", self.port, timeout=PATIENCE)
        connection.request(method, path, json.dumps(body) if isinstance(body, dict) else body,
                           {name.replace("_", "-"): value for name, value in headers.items()})
        return connection.getresponse()

    def ask(self, method, path, body=None, status=200, **headers):
        reply = self.open(method, path, body, **headers)
        data = reply.read()
        assert reply.status == status, (reply.status, data)
        return json.loads(data) if "json" in reply.getheader("Content-Type", "") else data

    def api(self, method, path, body=None, status=200, key=KEY, **headers):
        return self.ask(method, path, body, status, X_API_Key=key, **headers)

    def create(self, **options):
        return Sandbox(self, self.api("POST", "/sandboxes", {"timeout": 1800, **options}, 201))

    def env(self):
        return {"E2B_API_URL": self.url, "E2B_SANDBOX_URL": self.url, "E2B_API_KEY": KEY}


class Sandbox:
    def __init__(self, served, about):
        self.served, self.id = served, about["sandboxID"]
        self.headers = {"X_Access_Token": about["envdAccessToken"], "E2b_Sandbox_Id": self.id,
                        "E2b_Sandbox_Port": "49983"}

    def ask(self, method, path, body=None, status=200, **headers):
        return self.served.ask(method, path, body, status, **{**self.headers, **headers})

    def call(self, name, message, status=200):
        return self.ask("POST", f"/{name}", message, status, Content_Type="application/json",
                        Content_Encoding="identity")

    def start(self, script, user="user"):
        return frames(self.served.open(
            "POST", "/process.Process/Start",
            frame({"process": {"cmd": "/bin/sh", "args": ["-c", script]}}),
            Authorization="Basic " + base64.b64encode(f"{user}:".encode()).decode(),
            Content_Type="application/connect+json", Connect_Content_Encoding="identity",
            **self.headers))

    def sh(self, script, **options):
        """Its stdout, or the error with which its stream ended."""
        *messages, end = self.start(script, **options)
        return end.get("error") or b"".join(base64.b64decode(
            message["event"].get("data", {}).get("stdout", "")) for message in messages).decode()


@pytest.fixture
def serve(scant):
    yield lambda *words, **options: Served(scant, *words, **options)
    scant.close()
    scant("kill", "--all")
