"""Makes small archives, OCI layouts and registries, honest or not, for the tests of images."""
import gzip
import hashlib
import http.server
import io
import json
import platform
import socket
import tarfile
import threading

from harness import BUILD

ARCHITECTURE = {"x86_64": "amd64", "aarch64": "arm64"}[platform.machine()]
BUSYBOX = BUILD / "src/image/busybox"
MANIFEST = "application/vnd.oci.image.manifest.v1+json"
CONFIG = "application/vnd.oci.image.config.v1+json"
LAYER = "application/vnd.oci.image.layer.v1.tar"


def entry(name, content=b"", **fields):
    """A member for `tar`. `fields` are TarInfo's."""
    info = tarfile.TarInfo(name)
    info.size = len(content)
    for field, value in fields.items():
        setattr(info, field, value)
    return info, content


def symlink(name, target):
    return entry(name, type=tarfile.SYMTYPE, linkname=str(target))


def hard_link(name, target):
    return entry(name, type=tarfile.LNKTYPE, linkname=str(target))


def shell_entries():
    return [entry("bin/busybox", BUSYBOX.read_bytes(), mode=0o755), symlink("bin/sh", "busybox")]


def tar(*entries):
    stream = io.BytesIO()
    with tarfile.open(fileobj=stream, mode="w") as archive:
        for info, content in entries:
            archive.addfile(info, io.BytesIO(content))
    return stream.getvalue()


def zeros_layer(size):
    """A gzip layer with one file of `size` zeros. Joined gzip streams read as one."""
    header = entry("zeros", size=size)[0].tobuf(tarfile.GNU_FORMAT)
    step = 16 << 20
    return gzip.compress(header) + gzip.compress(bytes(step)) * (size // step + 1)


def digest(data):
    return "sha256:" + hashlib.sha256(data).hexdigest()


class Blobs(dict):
    """Blobs by digest."""

    def add(self, value, **fields):
        data = value if isinstance(value, bytes) else json.dumps(value).encode()
        self[digest(data)] = data
        return {"digest": digest(data), "size": len(data), **fields}

    def image(self, *layers, architecture=ARCHITECTURE, **settings):
        """Returns the descriptor of a manifest."""
        configuration = {"os": "linux", "architecture": architecture, "config": settings,
                         "rootfs": {"type": "layers", "diff_ids": list(map(digest, layers))}}
        return self.add({"schemaVersion": 2, "config": self.add(configuration, mediaType=CONFIG),
                         "layers": [self.add(layer, mediaType=LAYER) for layer in layers]},
                        mediaType=MANIFEST)

    def layout(self, *manifests):
        """The entries of an OCI layout."""
        index = json.dumps({"schemaVersion": 2, "manifests": manifests}).encode()
        return [entry("oci-layout", b'{"imageLayoutVersion": "1.0.0"}'), entry("index.json", index),
                *(entry("blobs/" + name.replace(":", "/"), data) for name, data in self.items())]


def image_archive(*layers, **settings):
    blobs = Blobs()
    return tar(*blobs.layout(blobs.image(*layers, **settings)))


def own_cache(scant):
    """Gives a test an empty cache in place of the shared one, and returns it."""
    scant.env["XDG_CACHE_HOME"] = str(scant.root / "cache")
    return scant.root / "cache" / "scant"


def named_images(scant):
    return {row["name"]: row for row in scant.json("image", "ls") if row["kind"] == "named"}


def import_bytes(scant, data, *words, **options):
    path = scant.root / "input.tar"
    path.write_bytes(data)
    return scant("image", "import", path, *words, **options)


class Handler(http.server.BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"

    def do_GET(self):
        self.body = self.rfile.read(int(self.headers.get("Content-Length", 0))).decode()
        self.server.seen.append(self)
        self.close_connection = True
        self.server.answer(self)

    do_POST = do_CONNECT = do_GET

    def reply(self, status, body=b"", cut_at=None, **headers):
        self.send_response(status)
        for name, value in {"Content-Length": len(body), "Connection": "close", **headers}.items():
            self.send_header(name.replace("_", "-"), value)
        self.end_headers()
        self.wfile.write(body[:cut_at])

    def log_message(self, *_):
        pass


class Server(http.server.ThreadingHTTPServer):
    """Serves on loopback for as long as its `with` lasts. `answer` gets each Handler."""

    def __init__(self, answer, tls=None):
        super().__init__(("127.0.0.1", 0), Handler)
        self.answer = answer
        self.tls = tls
        self.seen = []
        self.host = f"127.0.0.1:{self.server_port}"
        threading.Thread(target=self.serve_forever, args=(0.02,)).start()

    def finish_request(self, request, client_address):
        if self.tls:
            request = self.tls.wrap_socket(request, server_side=True)
        elif request.recv(1, socket.MSG_PEEK) == b"\x16":  # a TLS handshake
            return request.sendall(b"HTTP/1.1 400 Bad Request\r\n\r\n")
        return super().finish_request(request, client_address)

    def handle_error(self, *_):
        """Clients hang up on purpose in these tests."""

    def __exit__(self, *_):
        self.shutdown()
        self.server_close()
