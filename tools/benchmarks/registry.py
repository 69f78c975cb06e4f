"""A package registry on loopback, and the archives that it serves."""
import base64
import contextlib
import functools
import hashlib
import http.server
import io
import tarfile
import threading
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Literal

ORIGIN = "http://registry.test"


def archive(files: Mapping[str, str | bytes], mode: Literal["w", "w:gz"] = "w") -> bytes:
    data = io.BytesIO()
    with tarfile.open(fileobj=data, mode=mode) as tar:
        for name, text in files.items():
            member = tarfile.TarInfo(name)
            member.size = len(text)
            tar.addfile(member, io.BytesIO(text.encode() if isinstance(text, str) else text))
    return data.getvalue()


def publish(folder: Path, name: str, files: Mapping[str, str]) -> tuple[str, str]:
    """Gives the package's URL, and its hash as npm writes that."""
    data = archive(files, "w:gz")
    (folder / f"{name}.tgz").write_bytes(data)
    digest = base64.b64encode(hashlib.sha512(data).digest()).decode()
    return f"{ORIGIN}/{name}.tgz", f"sha512-{digest}"


class QuietFiles(http.server.SimpleHTTPRequestHandler):
    protocol_version = "HTTP/1.1"

    def handle(self) -> None:
        with contextlib.suppress(ConnectionResetError):
            super().handle()

    def log_message(self, format: str, *args: object) -> None:
        pass


@contextlib.contextmanager
def serving(folder: Path) -> Iterator[str]:
    """Gives the address, for a door's `to=`."""
    with http.server.ThreadingHTTPServer(
            ("127.0.0.1", 0), functools.partial(QuietFiles, directory=str(folder))) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        yield f"127.0.0.1:{server.server_port}"
        server.shutdown()
