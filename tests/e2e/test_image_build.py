"""`scant image build`: install once through a door, then run with none."""
import hashlib
import os
import subprocess
import zipfile

import pytest

from door_support import SECRET, Handler, Server, run
from harness import BUILD, PATIENCE, TOP
from image_kit import entry, import_bytes, named_images, own_cache, shell_entries, tar

pytest_plugins = ["door_support"]


def serving(files):
    class Files(Handler):
        def do_GET(self):
            self.server.seen.append({"path": self.path, "headers": self.headers})
            content = files.get(self.path.replace("/./", "/"))
            self.reply(content or b"", 200 if content else 404, Content_Type="text/html")
    return Files


def apt_repository(folder):
    """One package, which depends on another that the image has, and has a script to run."""
    control = ("Package: greeter\nVersion: 1\nArchitecture: all\nDepends: coreutils\n"
               "Maintainer: test <test@example.com>\nDescription: greets\n")
    for name, text in {"DEBIAN/control": control, "usr/bin/greet": "#!/bin/sh\ncat /etc/greeting\n",
                       "DEBIAN/postinst": "#!/bin/sh\necho hello >/etc/greeting\n"}.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(text)
        (folder / name).chmod(0o755)
    run("dpkg-deb", "--root-owner-group", "--build", folder, folder / "greeter.deb")
    package = (folder / "greeter.deb").read_bytes()
    index = (f"{control}Filename: greeter.deb\nSize: {len(package)}\n"
             f"SHA256: {hashlib.sha256(package).hexdigest()}\n")
    return {"/greeter.deb": package, "/Packages": index.encode()}


@pytest.mark.slow_in_rig
def test_a_package_from_a_door_stays_and_the_door_does_not(scant, network, pki):
    script = """echo 'deb [trusted=yes] https://apt.test/ ./' >/tmp/sources.list
        apt="apt-get -qqy -o Dir::Etc::SourceList=/tmp/sources.list -o Acquire::Languages=none"
        $apt update >&2; $apt install greeter >&2
        tail -n 3 $SSL_CERT_FILE | head -n 1"""
    with Server(pki, handler=serving(apt_repository(scant.root / "package"))) as server:
        built = scant("image", "build", "test-greeter", *scant.needs(
            "--tool", "apt", "--root", "--door", f"https://apt.test,secret=KEY,{server.keys}",
            "--env", "PASSWORD", "--", "sh", "-ec", script),
            env={"KEY": SECRET, "PASSWORD": "only-for-the-build"})
        assert SECRET in server.seen[-1]["headers"]["Authorization"]
    try:
        found = scant.sh("greet; cat /etc/hosts; ls -A /run /tmp; env", "--image", "test-greeter")
        assert found.stdout.startswith(
            "hello\n127.0.0.1 localhost scant\n::1 localhost\n/run:\n\n/tmp:\n")
        assert "SSL_CERT_FILE" not in found.stdout and "KEY" not in found.stdout
        image = (BUILD / "test-cache/scant/images/test-greeter.img").read_bytes()
        authority = built.stdout.strip()
        assert len(authority) == 64
        for private in (SECRET, "only-for-the-build", authority):
            assert private.encode() not in image
    finally:
        scant("image", "rm", "test-greeter")


def test_a_build_keeps_the_tree_and_nothing_that_was_deleted(scant):
    cache = own_cache(scant)
    import_bytes(scant, tar(*shell_entries(), entry("old")), "--name", "start")
    script = """cd /; rm old; echo deleted-$((6 * 7)) >gone; sync; rm gone; echo 1 >/workspace/note
        mkdir many; cd many; seq 2000 | xargs touch; echo text >1; ln 1 twin; ln -s 1 link
        chown 7:8 1; chmod 4711 1; mkfifo pipe; seq 400000 >long; truncate -s 50M sparse"""
    scant("image", "build", "next", *scant.needs("--image", "start", "--root", "sh", "-ec", script))
    assert b"deleted-42" not in (cache / "images/next.img").read_bytes()
    assert named_images(scant)["next"]["size"] < 10 << 20
    check = """cd /many; ls | wc -l; cat link; stat -c '%u:%g %a %h' twin; stat -c %s sparse
        test -p pipe; seq 400000 | cmp - long; test ! -e /old; ls /workspace"""
    assert scant.sh(check, "--image", "next", "--root", "--no-workspace").stdout.split() == [
        "2005", "text", "7:8", "4711", "2", str(50 << 20)]


@pytest.mark.once
def test_a_failed_build_leaves_the_old_image(scant):
    cache = own_cache(scant)
    import_bytes(scant, tar(entry("old")), "--name", "kept")
    before = named_images(scant)
    for status, words, needs in [
        (3, "was not made", ["sh", "-c", "exit 3"]),
        (125, "pass the limit of 64", ["truncate", "-s", "65G", "/home/guest/huge"]),
        (125, "usage", []),
    ]:
        assert words in scant("image", "build", "kept", *scant.needs(*needs), status=status).stderr
    assert named_images(scant) == before and os.listdir(cache / "images") == ["kept.img"]


@pytest.mark.slow
@pytest.mark.once
def test_the_recipe_for_pip(scant, network):
    wheel = scant.root / "greeter-1-py3-none-any.whl"
    with zipfile.ZipFile(wheel, "w") as archive:
        archive.writestr("greeter.py", "print('hello')")
        archive.writestr("greeter-1.dist-info/METADATA", "Name: greeter\nVersion: 1\n")
        archive.writestr("greeter-1.dist-info/WHEEL", "Wheel-Version: 1.0\nRoot-Is-Purelib: true\n")
        archive.writestr("greeter-1.dist-info/RECORD", "")
    files = {"/simple/greeter/": f'<!DOCTYPE html><a href="{wheel.name}">it</a>'.encode(),
             f"/simple/greeter/{wheel.name}": wheel.read_bytes()}
    (scant.workspace / "requirements.txt").write_text("greeter\n")
    own_cache(scant)
    with Server(handler=serving(files)) as server:
        index = f"http://localhost:{server.server_port}/simple/"
        subprocess.run([TOP / "images/pip", "app", "-r", "requirements.txt"], check=True,
                       cwd=scant.workspace, timeout=PATIENCE, stdin=subprocess.DEVNULL,
                       env={**scant.env, "PATH": f"{BUILD}:{scant.env['PATH']}",
                            "PIP_INDEX_URL": index})
    assert scant.run("--image", "app", "python3", "-m", "greeter").stdout == "hello\n"
