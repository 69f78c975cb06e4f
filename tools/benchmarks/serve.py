"""`scant serve`, beside the commands that do the same."""
import http.client
import json
import struct
import subprocess
import time
from collections.abc import Callable
from typing import Any

from .contenders import BUILD, MEMORY_MIB
from .session import Session

SCANT = str(BUILD / "scant")
KEY = "e2b_" + "1" * 40
FILE_MIB = 256
FIRST = "create to first output, ms"


def seconds(work: Callable[[], object]) -> float:
    began = time.monotonic()
    work()
    return time.monotonic() - began


class Client:
    def __init__(self, url: str) -> None:
        self.connection = http.client.HTTPConnection(url.partition("//")[2], blocksize=1 << 20)
        self.headers = {"X-API-Key": KEY, "Content-Type": "application/json"}

    def ask(self, method: str, path: str, body: Any = None) -> http.client.HTTPResponse:
        self.connection.request(method, path, body, self.headers)
        reply = self.connection.getresponse()
        assert reply.status < 300, reply.read()
        return reply

    def create(self) -> str:
        about = json.load(self.ask("POST", "/sandboxes", '{"timeout": 3600}'))
        self.headers["X-Access-Token"] = about["envdAccessToken"]
        return str(about["sandboxID"])

    def await_pool(self) -> None:
        while b'"pooled"} 1' not in self.ask("GET", "/metrics").read():
            time.sleep(0.2)


def first_output(session: Session, client: Client, needs: list[str]) -> None:
    command = b'{"process": {"cmd": "/bin/echo"}}'
    for _ in range(session.rounds or 5):
        client.await_pool()
        session.settle()
        began = time.monotonic()
        with subprocess.Popen([SCANT, "run", *needs, "--no-workspace", "--tool=everyday",
                               "/bin/echo"], stdin=subprocess.DEVNULL,
                              stdout=subprocess.PIPE) as run:
            assert run.stdout and run.stdout.readline()
            session.note(FIRST, "scant run", 1000 * (time.monotonic() - began))
        session.settle()
        began = time.monotonic()
        name = client.create()
        stream = client.ask("POST", "/process.Process/Start",
                            struct.pack(">BI", 0, len(command)) + command)
        while b"stdout" not in stream.read1():
            continue
        session.note(FIRST, "with a pool", 1000 * (time.monotonic() - began))
        stream.read()
        client.ask("DELETE", f"/sandboxes/{name}").read()


def transfers(session: Session, client: Client) -> None:
    source, copy = session.folder / "large", session.folder / "copy"
    source.write_bytes(bytes(range(256)) * (FILE_MIB << 12))
    name = client.create()
    client.await_pool()

    def upload() -> None:
        with open(source, "rb") as file:
            client.ask("POST", "/files?path=/tmp/large", file).read()

    def download() -> None:
        with open(copy, "wb") as file, client.ask("GET", "/files?path=/tmp/large") as reply:
            while part := reply.read1(1 << 20):
                file.write(part)

    def scant(*words: object) -> None:
        subprocess.run([SCANT, *map(str, words)], check=True, stdin=subprocess.DEVNULL)

    ways: dict[str, tuple[Callable[[], None], Callable[[], None]]] = {
        "the server": (upload, download),
        "scant cp": (lambda: scant("cp", source, f"{name}:/tmp/large"),
                     lambda: scant("cp", f"{name}:/tmp/large", copy))}
    for _ in range(session.rounds or 3):
        for way, (up, down) in ways.items():
            scant("exec", name, "--", "sh", "-c", "rm -f /tmp/large; sync")
            session.note("a file's upload, MiB per second", way, FILE_MIB / seconds(up))
            session.note("a file's download, MiB per second", way, FILE_MIB / seconds(down))
            copy.unlink()
    client.ask("DELETE", f"/sandboxes/{name}").read()


def measure(session: Session) -> None:
    (session.folder / "key").write_text(KEY)
    needs = [f"--engine={session.engine}", "--cpus=1", f"--memory={MEMORY_MIB}M", "--sudo"]
    with subprocess.Popen([SCANT, "serve", f"--key-file={session.folder}/key", "--listen=0",
                           "--pool=1", *needs], stdout=subprocess.PIPE, text=True) as server:
        assert server.stdout
        try:
            client = Client(server.stdout.readline().strip())
            first_output(session, client, needs)
            if session.engine == "qemu":  # an emulated host would take an hour
                transfers(session, client)
        finally:
            server.terminate()
