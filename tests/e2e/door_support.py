"""What the tests of doors share: a network of their own, a server that records, and bare doors.

It is both imported and loaded as a plugin, hence PYTEST_DONT_REWRITE.
"""
import ctypes
import gzip
import hashlib
import http.client
import http.server
import json
import os
import select
import socket
import ssl
import subprocess
import tempfile
import threading
from pathlib import Path

import pytest

from harness import BUILD, PATIENCE

CLONE_NEWNET = 0x40000000
NAMES = ("api.test", "other.test", "git.test", "npm.test", "pip.test", "apt.test", "*.wild.test",
         "*.deep.wild.test", "api.anthropic.com", "registry.test",
         "gateway.test", "repo.maven.apache.org", "rubygems.org", "index.rubygems.org", "pypi.org",
         "files.pythonhosted.org", "api.openai.com", "generativelanguage.googleapis.com")
SECRET = "sk-test-7Qw9/Zk2+Lm4Xv8Rt6Yp"
PATTERN = bytes(range(251)) * 4096


def run(*argv, **options):
    done = subprocess.run(list(map(str, argv)), capture_output=True, text=True,
                          **{"timeout": PATIENCE, **options})
    assert done.returncode == 0, f"{argv}: status {done.returncode}\n{done.stderr[-3000:]}"
    return done.stdout


@pytest.fixture
def network():
    """Moves the test, and all that it starts, into a network that has nothing but loopback."""
    libc = ctypes.CDLL(None, use_errno=True)
    with open("/proc/thread-self/ns/net") as before:
        if libc.unshare(CLONE_NEWNET) != 0:
            pytest.skip("needs a network namespace: run as root, or under `unshare -rn`")
        run("/bin/ip", "link", "set", "lo", "up")
        yield
        assert libc.setns(before.fileno(), CLONE_NEWNET) == 0


@pytest.fixture(scope="session")
def pki(tmp_path_factory):
    """A folder with ca.pem, and the servers' certificate and key in server.pem and server.key."""
    folder = tmp_path_factory.mktemp("pki")
    request = ["openssl", "req", "-x509", "-newkey", "ec", "-pkeyopt", "ec_paramgen_curve:P-256",
               "-nodes", "-days", "2"]
    run(*request, "-subj", "/CN=test ca", "-keyout", "ca.key", "-out", "ca.pem", cwd=folder)
    run(*request, "-subj", "/O=test", "-keyout", "server.key", "-out", "server.pem",
        "-CA", "ca.pem", "-CAkey", "ca.key", "-addext", "basicConstraints=CA:FALSE",
        "-addext", "subjectAltName=" + ",".join(f"DNS:{name}" for name in NAMES), cwd=folder)
    return folder


class Handler(http.server.BaseHTTPRequestHandler):
    """Answers by the path's last segment, with the method `serve_NAME`, or else `serve_ok`."""
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def log_message(self, *_):
        pass

    def body_parts(self):
        left = int(self.headers.get("Content-Length", 0))
        while left and (part := self.rfile.read1(min(left, 1 << 20))):
            left -= len(part)
            yield part
        while "Transfer-Encoding" in self.headers:
            size = int(self.rfile.readline(), 16)
            yield self.rfile.read(size + 2)[:size]
            if size == 0:
                break

    def read_body(self):
        return b"".join(self.body_parts())

    def reply(self, body, status=200, **headers):
        self.send_response(status)
        for name, value in {"Content_Length": len(body), **headers}.items():
            if value is not None:
                self.send_header(name.replace("_", "-"), value)
        self.end_headers()
        if self.command != "HEAD":
            self.wfile.write(body)

    def start_stream(self):
        self.reply(b"", Content_Length=None, Transfer_Encoding="chunked",
                   Content_Type="text/event-stream")

    def chunk(self, data):
        self.wfile.write(b"%x\r\n%s\r\n" % (len(data), data))

    def dispatch(self):
        self.server.seen.append({"method": self.command, "path": self.path,
                                 "headers": self.headers, "peer": self.client_address})
        path, _, self.query = self.path.partition("?")
        getattr(self, "serve_" + path.split("/")[-1], self.serve_ok)()

    do_GET = do_HEAD = do_POST = do_PUT = do_DELETE = dispatch

    def serve_ok(self):
        self.read_body()
        self.reply(b"ok\n")

    def serve_echo(self):
        text = str(self.headers).encode()
        self.reply(text, X_Echo=self.headers.get("Authorization"), Set_Cookie="session=1",
                   X_Hop="1", Connection="keep-alive, x-hop")

    def serve_gzip(self):
        self.reply(gzip.compress(str(self.headers).encode()), Content_Encoding="gzip")

    def serve_status(self):
        empty = self.query in ("204", "304")
        self.reply(b"" if empty else b"body", int(self.query), Location="https://other.test/",
                   **({"Content_Length": None} if empty else {}))

    def serve_sum(self):
        digest = hashlib.sha256()
        for part in self.body_parts():
            digest.update(part)
            self.server.received += len(part)
        self.reply(digest.hexdigest().encode())

    def serve_bytes(self):
        """As many copies of PATTERN as the query says."""
        self.reply(b"", Content_Length=int(self.query) * len(PATTERN))
        for _ in range(int(self.query)):
            self.wfile.write(PATTERN)
            self.server.sent += len(PATTERN)

    def serve_events(self):
        """The second event comes only when the test, or a request for /go, says so."""
        self.start_stream()
        self.chunk(b"data: one\n\n")
        self.server.go.wait(PATIENCE)
        self.chunk(b"data: two\n\n")
        self.chunk(b"")

    def serve_go(self):
        self.server.go.set()
        self.serve_ok()

    def serve_wait(self):
        self.server.go.wait(PATIENCE)
        self.serve_ok()

    def serve_cut(self):
        self.start_stream()
        self.chunk(b"half")
        self.close_connection = True


class Server(http.server.ThreadingHTTPServer):
    """Records each request in `seen`. With `pki`, it speaks TLS."""
    request_queue_size = 1024

    def __init__(self, pki=None, address=("127.0.0.1", 0), handler=Handler):
        super().__init__(address, handler)
        self.seen, self.received, self.sent, self.go = [], 0, 0, threading.Event()
        self.keys = f"to=127.0.0.1:{self.server_port}"
        if pki:
            self.keys += f",ca={pki}/ca.pem"
            self.socket = server_context(pki).wrap_socket(self.socket, server_side=True,
                                                          do_handshake_on_connect=False)
        threading.Thread(target=self.serve_forever, args=(0.05,), daemon=True).start()

    def server_bind(self):
        """Skips the reverse lookup that HTTPServer makes."""
        self.socket.bind(self.server_address)
        self.server_port = self.socket.getsockname()[1]

    def handle_error(self, *_):
        """Doors are killed in the middle of requests on purpose."""

    def __exit__(self, *_):
        self.go.set()
        self.shutdown()
        self.server_close()

    def paths(self):
        return [request["path"] for request in self.seen]


def proxy_to(server):
    """An HTTPS proxy whose every tunnel leads to `server`."""
    class Tunnel(Handler):
        def do_CONNECT(self):
            self.server.seen.append({"path": self.path, "headers": self.headers})
            with socket.create_connection(("127.0.0.1", server.server_port)) as onward:
                self.reply(b"", Content_Length=None)
                ends = {onward: self.connection, self.connection: onward}
                while data := (ready := select.select(ends, [], [])[0][0]).recv(65536):
                    ends[ready].sendall(data)
    return Server(handler=Tunnel)


def server_context(pki):
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.load_cert_chain(pki / "server.pem", pki / "server.key")
    return context


@pytest.fixture
def server(network, pki):
    with Server(pki) as instance:
        yield instance


def with_files(folder, **files):
    """Words that run a program with its own /etc/NAME, for each file; _ stands for a dot."""
    script = ""
    for name, text in files.items():
        (folder / name).write_text(text)
        script += f"mount --bind {folder / name} /etc/{name.replace('_', '.')}; "
    return ["unshare", "--mount", "sh", "-ec", script + 'exec "$@"', "sh"]


class Doors:
    """Real doors with no VM. The test is the guest, and speaks straight to their ports."""

    def __init__(self, folder, specs, flags=(), env=None, prefix=()):
        self.folder = folder
        words = [word for spec in specs for word in ("--door", spec)]
        self.process = subprocess.Popen(
            [*prefix, BUILD / "tests/unit/doors/door-host", folder, "--no-workspace", *words,
             *flags], stdin=subprocess.PIPE, stdout=subprocess.PIPE, stderr=subprocess.PIPE,
            text=True, env={"PATH": os.environ["PATH"], "KEY": SECRET, **(env or {})})
        ready = self.process.stdout.readline()
        assert ready, self.process.communicate()[1]
        self.environment = dict(item.split("=", 1) for item in json.loads(ready)["environment"])

    def socket(self, port=0, name=None):
        """A connection to a door's port; with a name, over TLS as the strictest clients do it."""
        plain = socket.socket(socket.AF_UNIX)
        plain.settimeout(PATIENCE)
        plain.connect(f"{self.folder}/{port}.sock")
        return self.trust().wrap_socket(plain, server_hostname=name) if name else plain

    def trust(self):
        context = ssl.create_default_context(cafile=self.folder / "ca.pem")
        context.verify_flags |= ssl.VERIFY_X509_STRICT
        return context

    def connect(self, host="api.test", port=0, tls=True):
        connection = http.client.HTTPConnection(host)
        connection.auto_open = False
        connection.sock = self.socket(port, host if tls else None)
        return connection

    def ask(self, method, path, body=None, headers=None, **where):
        return ask(self.connect(**where), method, path, body, headers)

    def log(self, event):
        lines = map(json.loads, (self.folder / "log.jsonl").read_text().splitlines())
        return [line for line in lines if line["event"] == event]

    def pids(self):
        pid = self.process.pid
        return list(map(int, Path(f"/proc/{pid}/task/{pid}/children").read_text().split()))

    def finish(self):
        """Ends the doors. Returns the reason, the totals, and the summary as "stderr"."""
        out, err = self.process.communicate(timeout=PATIENCE)
        assert self.process.returncode == 0, err
        return {**json.loads(out), "stderr": err}


def ask(connection, method, path, body=None, headers=None):
    connection.request(method, path, body, headers or {})
    reply = connection.getresponse()
    reply.body = reply.read()
    return reply


@pytest.fixture
def open_doors(network):
    started = []
    # A Unix socket's path is short, and pytest's folders are not.
    with tempfile.TemporaryDirectory() as top:
        def start(*specs, **options):
            started.append(Doors(Path(top) / str(len(started)), specs, **options))
            return started[-1]

        yield start
        for doors in started:
            crashed = doors.process.poll() is None and any(
                "State:\tZ" in Path(f"/proc/{pid}/status").read_text() for pid in doors.pids())
            doors.process.kill()
            doors.process.wait()
            assert not crashed, "a door died"


def memory_holds(pid, needles, wanted=lambda line: True):
    """Those of `needles` that are in the process's readable mappings, and the bytes searched."""
    found, searched, overlap = set(), 0, max(map(len, needles))
    with open(f"/proc/{pid}/mem", "rb", 0) as memory:
        for line in Path(f"/proc/{pid}/maps").read_text().splitlines():
            if line.split()[1][0] != "r" or "[v" in line or not wanted(line):
                continue
            start, end = (int(edge, 16) for edge in line.split()[0].split("-"))
            for at in range(start, end, 1 << 24):
                data = os.pread(memory.fileno(), min(end - at, (1 << 24) + overlap), at)
                found.update(needle for needle in needles if needle in data)
            searched += end - start
    return found, searched


@pytest.fixture
def plain(network):
    with Server() as instance:
        yield instance


def events(scant, name, *keys):
    return [tuple(event[key] for key in keys) for event in scant.log() if event["event"] == name]
