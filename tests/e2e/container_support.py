"""What the tests of containers share: a registry on loopback, images for it, and Docker's programs.

It is both imported and loaded as a plugin, hence PYTEST_DONT_REWRITE.
"""
import fcntl
import hashlib
import re
import shutil
import socket
import subprocess
from pathlib import Path

import pytest

from door_support import Handler, Server, run
from harness import BUILD, IN_RIG, wait_until
from image_kit import entry, image_archive, shell_entries, symlink, tar
from trees import write

APPLETS = "cat cp echo grep head httpd id ip ls mkdir nc nslookup sleep tail test true wget".split()
LARGE = ("--cpus", "2", "--memory", "1G")


def busybox_layer(*more):
    accounts = (b"root:x:0:0::/root:/bin/sh\ndev:x:1234:1300::/home/dev:/bin/sh\n"
                b"toor:x:0:0::/root:/bin/sh\n")
    return tar(*shell_entries(), *(symlink(f"bin/{name}", "busybox") for name in APPLETS),
               entry("etc/passwd", accounts), entry("etc/group", b"dev:x:1300:\nstaff:x:50:dev\n"),
               *more)


def host_entries(*paths):
    """These files of the host's, and the libraries that they load."""
    listing = subprocess.run(["ldd", *paths], capture_output=True, text=True).stdout
    needed = {*paths, *re.findall(r"(/\S+) \(0x", listing)}
    return [entry(name.lstrip("/"), Path(name).read_bytes(), mode=0o755) for name in sorted(needed)]


class Registry:
    """Debian's docker-registry, which a guest knows as registry.test."""

    def __init__(self, folder, pki):
        with socket.create_server(("127.0.0.1", 0)) as probe:
            self.port = probe.getsockname()[1]
        self.folder = folder
        write(folder, {"registry.yml": (
            f"version: 0.1\nstorage: {{filesystem: {{rootdirectory: {folder}/blobs}}}}\n"
            f"http: {{addr: '127.0.0.1:{self.port}', "
            f"tls: {{certificate: {pki}/server.pem, key: {pki}/server.key}}}}\n")})
        self.process = subprocess.Popen(["docker-registry", "serve", folder / "registry.yml"],
                                        stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL)
        self.keys = f"to=127.0.0.1:{self.port},ca={pki}/ca.pem"
        self.door = ("--door", f"registry:registry.test,{self.keys}")
        wait_until(self.answers, "the registry listens")

    def answers(self):
        with socket.socket() as probe:
            return probe.connect_ex(("127.0.0.1", self.port)) == 0

    def push(self, name, *layers, **settings):
        (self.folder / "image.tar").write_bytes(image_archive(*layers, **settings))
        run("skopeo", "--insecure-policy", "copy", "--dest-tls-verify=false",
            f"oci-archive:{self.folder}/image.tar", f"docker://127.0.0.1:{self.port}/{name}")


@pytest.fixture
def registry(network, pki, tmp_path):
    instance = Registry(tmp_path / "registry", pki)
    yield instance
    instance.process.kill()
    instance.process.wait()


def apt_server(folder, files):
    """Serves a flat repository with the one package `sample`, which has these files."""
    control = ("Package: sample\nVersion: 1\nArchitecture: all\n"
               "Maintainer: test <test@example.com>\nDescription: a sample\n")
    write(folder / "sample", {"DEBIAN/control": control, **files})
    run("dpkg-deb", "--build", folder / "sample", folder / "sample.deb")
    package = (folder / "sample.deb").read_bytes()
    index = (f"{control}Filename: ./sample.deb\nSize: {len(package)}\n"
             f"SHA256: {hashlib.sha256(package).hexdigest()}\n").encode()
    release = ("Date: Sat, 01 Jan 2000 00:00:00 UTC\nSHA256:\n"
               f" {hashlib.sha256(index).hexdigest()} {len(index)} Packages\n").encode()
    served = {"sample.deb": package, "Packages": index, "Release": release}

    class Files(Handler):
        def serve_ok(self):
            body = served.get(self.path.split("/")[-1])
            self.reply(body or b"", 200 if body else 404)
    return Files


def serve_apt(folder, files, pki=None):
    return Server(pki, handler=apt_server(folder, files))


@pytest.fixture(scope="session")
def docker():
    """A folder for --tool. Installed, Debian's package would start its daemon on this machine."""
    folder = BUILD / "test-cache/docker"
    if not IN_RIG:
        folder.mkdir(parents=True, exist_ok=True)
        with open(folder / "lock", "w") as lock:
            fcntl.flock(lock, fcntl.LOCK_EX)
            if not (folder / "tool").exists():
                unpack_docker(folder)
    elif not (folder / "tool").exists():
        pytest.skip("the rig has no network; the pass on qemu unpacks docker.io")
    return folder / "tool"


def unpack_docker(folder):
    for package in ("docker.io", "docker-cli", "containerd", "runc"):
        subprocess.run(["apt-get", "download", package], cwd=folder, capture_output=True)
    if not list(folder.glob("docker.io_*.deb")):
        pytest.skip("apt cannot fetch docker.io")
    for archive in folder.glob("*.deb"):
        run("dpkg-deb", "--extract", archive, folder / "unpacked")
    (folder / "new/bin").mkdir(parents=True, exist_ok=True)
    for program in (folder / "unpacked/usr").glob("*bin/*"):
        if not program.is_symlink():
            shutil.copy(program, folder / "new/bin")
    (folder / "new").rename(folder / "tool")
