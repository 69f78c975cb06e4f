"""One image, made by umoci and skopeo, in every form of archive and from a real registry.

Its first layer is a small tree. Set SCANT_TEST_ROOTFS to use another, such as one that debootstrap
has made.
"""
import base64
import io
import json
import os
import shutil
import socket
import stat
import struct
import subprocess
import tarfile
from contextlib import contextmanager
from pathlib import Path

import pytest

from harness import wait_until
from image_kit import BUSYBOX, entry, named_images, own_cache, tar

pytestmark = [pytest.mark.once,
              pytest.mark.skipif(os.geteuid() != 0, reason="umoci keeps owners only as root")]

# Version 2, effective, with CAP_NET_RAW.
CAPABILITY = struct.pack("<5I", 0x02000001, 1 << 13, 0, 0, 0)
# What scant adds to every image, or mounts over.
FURNISHED = ("dev", "proc", "sys", "workspace", "run", "tmp", "root", "home", "etc/hosts",
             "etc/resolv.conf", "etc/nsswitch.conf", "etc/passwd", "etc/group")


def call(*words, **options):
    return subprocess.run(list(map(str, words)), check=True, stdout=subprocess.PIPE, **options)


def first_layer(root):
    if source := os.environ.get("SCANT_TEST_ROOTFS"):
        call("cp", "-a", f"{source}/.", root)
    for name in ("etc/x", "srv/gone/deep/x", "srv/opaque/sub/old", "srv/kind", "srv/changed"):
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).write_text(name)
    shutil.copy(BUSYBOX, root / "busybox")
    os.link(root / "srv/changed", root / "srv/twin")


def second_layer(root):
    srv = root / "srv"
    shutil.rmtree(srv / "gone")
    shutil.rmtree(root / "usr/share/doc", ignore_errors=True)
    (srv / "kind").unlink()
    (srv / "kind").mkdir(mode=0o700)
    (srv / "changed").unlink()
    (srv / "changed").write_bytes(os.urandom(3 << 20))
    os.link(srv / "changed", srv / "kind" / ("long-\u00e9" * 30))
    os.chown(srv / "changed", 70000, 42)
    (srv / "changed").chmod(0o6755)
    os.setxattr(srv / "changed", "security.capability", CAPABILITY)
    os.setxattr(srv / "kind", "user.note", b"a\0b")
    (srv / "link").symlink_to("../" + "x" * 200)
    os.lchown(srv / "link", 5, 6)
    os.mkfifo(srv / "pipe")
    os.mknod(srv / "null", stat.S_IFCHR | 0o666, os.makedev(1, 3))


@pytest.fixture(scope="module")
def made(tmp_path_factory):
    """A folder with the layout "gzip", which has three layers, and umoci's own unpacking of it."""
    top = tmp_path_factory.mktemp("forms")
    image = f"{top}/gzip:app"
    call("umoci", "init", "--layout", top / "gzip")
    call("umoci", "new", "--image", image)
    for change in (first_layer, second_layer):
        call("umoci", "unpack", "--image", image, top / "bundle")
        change(top / "bundle" / "rootfs")
        call("umoci", "repack", "--image", image, top / "bundle")
        shutil.rmtree(top / "bundle")
    (top / "opaque.tar").write_bytes(tar(
        entry("srv/opaque/sub", type=tarfile.DIRTYPE, mode=0o1777), entry("srv/opaque/sub/new"),
        entry("srv/opaque/.wh..wh..opq")))
    call("umoci", "raw", "add-layer", "--image", image, top / "opaque.tar")
    call("umoci", "unpack", "--image", image, top / "bundle")
    yield top
    shutil.rmtree(top)


def skopeo_copy(made, target, *options):
    call("skopeo", "--insecure-policy", "copy", "--quiet", *options, f"oci:{made}/gzip:app", target)


def describe(archive):
    """Each name in a tar archive, with all that is compared of it."""
    tree, names_of = {}, {}
    with tarfile.open(fileobj=io.BytesIO(archive)) as members:
        for member in members:
            name = os.path.normpath(member.name)
            if name == "." or any(Path(name).is_relative_to(path) for path in FURNISHED):
                continue
            if member.islnk():
                first = os.path.normpath(member.linkname)
                tree[name] = tree[first]
                names_of[first].add(name)
                continue
            names_of[name] = {name}
            content = hash(members.extractfile(member).read()) if member.isreg() else None
            tree[name] = (member.type, member.mode & 0o7777, member.uid, member.gid, content,
                          member.linkname, member.devmajor, member.devminor, names_of[name],
                          None if member.isdir() else member.mtime)
    return tree


def assert_guest_matches_umoci(scant, made, name):
    script = "tar -cf - $(ls -A | grep -Evx 'proc|sys|dev')"
    expected = describe(call(BUSYBOX, "sh", "-c", script, cwd=made / "bundle/rootfs").stdout)
    found = scant.run("--image", name, "--root", "/busybox", "sh", "-c", f"cd /; {script}",
                      text=False)
    assert describe(found.stdout) == expected
    assert "srv/opaque/sub/new" in expected and "srv/opaque/sub/old" not in expected


def test_every_form_of_archive_gives_the_tree_that_umoci_unpacks(scant, made):
    own_cache(scant)
    out = scant.root
    skopeo_copy(made, f"oci:{out}/zstd:app", "--dest-compress-format", "zstd")
    assert any(path.read_bytes()[:4] == b"\x28\xb5\x2f\xfd" for path in out.glob("zstd/blobs/*/*"))
    skopeo_copy(made, f"oci-archive:{out}/oci.tar:app")
    skopeo_copy(made, f"docker-archive:{out}/docker.tar:docker:1")
    for source in (made / "gzip", out / "zstd", out / "oci.tar", out / "docker.tar"):
        scant("image", "import", source)
    with subprocess.Popen(["gzip", "-1c", out / "docker.tar"], stdout=subprocess.PIPE) as packer:
        scant("image", "import", "-", "--name", "piped", stdin=packer.stdout)
    images = named_images(scant)
    assert set(images) == {"gzip", "zstd", "oci", "docker:1", "piped"}
    assert len({row["digest"] for row in images.values()}) == 1
    assert_guest_matches_umoci(scant, made, "zstd")

    call("tar", "--xattrs", "--xattrs-include=*", "-C", made / "bundle/rootfs", "-cf",
         out / "root.tar", ".")
    scant("image", "import", out / "root.tar")
    assert_guest_matches_umoci(scant, made, "root")
    for name in ("zstd", "root"):
        notes = scant.run("--image", name, "--root", "--tool", "getfattr", "--", "getfattr", "-dm-",
                          "-ehex", "/srv/changed", "/srv/kind").stdout.split()
        assert {f"security.capability=0x{CAPABILITY.hex()}", "user.note=0x610062"} <= set(notes)


def is_listening(port):
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", port)) == 0


@contextmanager
def docker_registry(folder, **settings):
    with socket.create_server(("127.0.0.1", 0)) as spare:
        port = spare.getsockname()[1]
    (folder / "registry.yml").write_text(json.dumps({
        "version": "0.1", "http": {"addr": f"127.0.0.1:{port}"},
        "storage": {"filesystem": {"rootdirectory": str(folder / "registry")}}, **settings}))
    with subprocess.Popen(["docker-registry", "serve", folder / "registry.yml"],
                          stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL) as server:
        try:
            wait_until(lambda: server.poll() is not None or is_listening(port), "it listens")
            yield f"127.0.0.1:{port}"
        finally:
            server.kill()


def test_a_real_registry_gives_the_same_image_with_and_without_a_login(scant, made):
    own_cache(scant)
    scant("image", "import", made / "gzip")
    with docker_registry(scant.root) as host:
        for kind in ("oci", "v2s2"):
            skopeo_copy(made, f"docker://{host}/app:{kind}", "--dest-tls-verify=false", "--format",
                        kind, "--digestfile", scant.root / "digest")
            scant("image", "pull", f"{host}/app:{kind}", "--name", kind)
        scant("image", "pull", f"{host}/app@{(scant.root / 'digest').read_text()}")
        assert "status 404" in scant("image", "pull", f"{host}/app:none", status=125).stderr

    call("htpasswd", "-cbB", scant.root / "users", "ada", "secret")
    guard = {"htpasswd": {"realm": "test", "path": str(scant.root / "users")}}
    with docker_registry(scant.root, auth=guard) as host:
        words = ("image", "pull", f"{host}/app:oci", "--name", "private")
        assert f"docker login {host}" in scant(*words, status=125).stderr
        for login, status in ((b"ada:wrong", 125), (b"ada:secret", 0)):
            (scant.home / "config.json").write_text(
                json.dumps({"auths": {host: {"auth": base64.b64encode(login).decode()}}}))
            scant(*words, status=status, env={"DOCKER_CONFIG": str(scant.home)})
    images = named_images(scant)
    assert len(images) == 5 and len({row["digest"] for row in images.values()}) == 1
