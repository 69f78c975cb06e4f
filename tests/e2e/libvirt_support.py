"""A real libvirtd for the tests, whose sockets, settings and state are in a folder of its own.

It has only the QEMU driver and a network with nothing in it. scant and virsh are given its socket
by name, and may not start another. It is both imported and loaded as a plugin, hence
PYTEST_DONT_REWRITE.
"""
import contextlib
import json
import os
import platform
import select
import shutil
import signal
import subprocess
import sys
import tempfile
from pathlib import Path

import pytest

from harness import BUILD, ENGINE, PATIENCE, wait_until
from processes import PR_SET_CHILD_SUBREAPER, children

DAEMON = "/usr/sbin/libvirtd"
QEMU_ID, USER_ID = 64055, 64999  # of the system daemon's QEMU, and of a user who may connect to it
# Were it open to libvirtd, but no KVM, libvirtd would examine QEMU anew for every request.
HIDE_KVM = '[ ! -e /dev/kvm ] || mount --bind "$HOME/forbidden" /dev/kvm\n'
# A system daemon's paths are fixed, so it gets its own in a mount namespace.
PRIVATE_SYSTEM = """
for path in /run /var/lib /var/cache /var/log /sys/fs/cgroup; do mount -t tmpfs own $path; done
mount -t overlay -o lowerdir="$HOME/etc:/etc" own /etc
"""
# QEMU is an orphan, and libvirtd waits until it is reaped, which a container's init may never do.
REAPER = f"""
import contextlib, ctypes, os, subprocess, sys
ctypes.CDLL(None).prctl({PR_SET_CHILD_SUBREAPER}, 1, 0, 0, 0)
print(subprocess.Popen(sys.argv[1:], stdout=sys.stderr).pid, flush=True)
sys.stdin.read()
with contextlib.suppress(ChildProcessError):
    while True:
        os.wait()
"""


def require_libvirt():
    options = json.loads((BUILD / "meson-info" / "intro-dependencies.json").read_text())
    if not any(entry["name"] == "libvirt" for entry in options):
        pytest.skip("this build has no libvirt engine")
    if not os.path.exists(DAEMON):
        pytest.skip("needs Debian's libvirt-daemon")


def copy_build(scant, folder, leave_out=()):
    """Has `scant` run a copy of the build, which any user can read."""
    (folder / "src").mkdir(parents=True)
    shutil.copytree(BUILD / "src/libexec", folder / "src/libexec",
                    ignore=shutil.ignore_patterns("*.p", "scant-door", "scant-image", *leave_out))
    scant.program = shutil.copy(BUILD / "scant", folder)
    subprocess.run(["chmod", "-R", "a+rX", folder], check=True)


def assert_works_without_libvirt(scant):
    scant.env["LIBVIRT_DEFAULT_URI"] = f"qemu+unix:///session?socket={scant.root}/none"
    scant.env["LIBVIRT_AUTOSTART"] = "0"
    for words in (["run", "--engine", "libvirt", "true"], ["drill", "--engine", "libvirt"]):
        said = scant(*words, status=125).stderr
        assert "this scant was built without libvirt" in said and "-Dlibvirt=enabled" in said
    assert scant.records() == []
    assert scant.run("--engine", ENGINE, "echo", "ran").stdout == "ran\n"


class Daemon:
    """`kind` is "session" or "system"."""

    def __init__(self, kind):
        require_libvirt()
        # A Unix socket's path is short, and pytest's folders are not.
        self.folder = Path(tempfile.mkdtemp(prefix="virt"))
        self.folder.chmod(0o755)
        self.kind = kind
        self.pidfd = None
        self.reapers = []
        self.sockets = self.folder / "t,&'"  # TMPDIR for scant, with what XML and QEMU must escape
        self.sockets.mkdir()
        self.sockets.chmod(0o1777)
        self.env = {
            "LIBVIRT_DEFAULT_URI": f"qemu+unix:///{kind}?socket={self.folder}/libvirt-sock",
            "LIBVIRT_AUTOSTART": "0",
            "TMPDIR": str(self.sockets),
        }
        self.write_settings()

    def write_settings(self):
        settings = self.folder / "etc" / "libvirt"
        settings.mkdir(parents=True)
        (settings / "qemu.conf").write_text(
            'stdio_handler = "file"\ncgroup_controllers = []\nnamespaces = []\n')
        (settings / "libvirtd.conf").write_text(
            f'unix_sock_dir = "{self.folder}"\nauth_unix_rw = "none"\nauth_unix_ro = "none"\n'
            'unix_sock_ro_perms = "0700"\n' + (self.kind == "system")
            * f'unix_sock_group = "+{USER_ID}"\nunix_sock_rw_perms = "0770"\n')
        users = {"root": 0, "libvirt-qemu": QEMU_ID, "user": USER_ID}.items()
        (self.folder / "etc" / "passwd").write_text(
            "".join(f"{name}:x:{number}:{number}::/:/bin/false\n" for name, number in users))
        (self.folder / "etc" / "group").write_text(
            "".join(f"{name}:x:{number}:\n" for name, number in users))
        (self.folder / "forbidden").touch(mode=0)
        # It would examine every emulator on PATH, and load every driver.
        (self.folder / "parts").mkdir()
        for path in (Path(shutil.which(f"qemu-system-{platform.machine()}")),
                     *Path("/usr/lib").glob("*/libvirt/connection-driver/libvirt_driver_qemu.so")):
            (self.folder / "parts" / path.name).symlink_to(path)

    def command(self):
        script = "" if ENGINE == "kvm" else HIDE_KVM
        outer, inner = ["unshare", "--mount", "--net"], []
        if self.kind == "system":
            script += PRIVATE_SYSTEM
        else:
            # libvirtd is a session daemon if its user is not root.
            outer += ["--user", "--map-root-user"]
            inner = [shutil.which("unshare"), f"--map-user={os.geteuid() or 65534}",
                     f"--map-group={os.getegid() or 65534}"]
        tied = ["setpriv", "--pdeathsig", "KILL"]
        return [*tied, sys.executable, "-c", REAPER, *tied, *outer, "sh", "-ec",
                script + 'PATH=$HOME/parts exec "$@"', "sh", *inner, DAEMON,
                "--config", self.folder / "etc/libvirt/libvirtd.conf",
                "--pid-file", self.folder / "pid"]

    def start(self):
        """Starts it unless it runs, and returns once it has examined QEMU."""
        if self.lives():
            return
        env = {name: str(self.folder / part) for name, part in {
            "HOME": "", "XDG_CONFIG_HOME": "etc", "XDG_CACHE_HOME": "cache",
            "XDG_RUNTIME_DIR": "run", "LIBVIRT_DRIVER_DIR": "parts"}.items()}
        with open(self.folder / "output", "w") as output:
            reaper = subprocess.Popen(self.command(), env={**env, "PATH": "/usr/bin:/bin"},
                                      stdin=subprocess.PIPE, stdout=subprocess.PIPE, stderr=output)
        self.reapers.append(reaper)
        with reaper.stdin, reaper.stdout:
            self.pidfd = os.pidfd_open(int(reaper.stdout.readline()))

        def answers():
            assert self.lives(), (self.folder / "output").read_text()
            return self.virsh("capabilities", check=False)
        wait_until(answers, "libvirtd answers")

    def virsh(self, *words, check=True):
        result = subprocess.run(["/usr/bin/virsh", "--quiet", *words], capture_output=True,
                                text=True, env={**self.env, "HOME": str(self.folder)},
                                timeout=PATIENCE)
        assert not check or result.returncode == 0, result.stderr
        return result.stdout.strip()

    def domains(self):
        return self.virsh("list", "--all", "--uuid").split()

    def lives(self, patience=0):
        return self.pidfd is not None and not select.select([self.pidfd], [], [], patience)[0]

    def send_signal(self, number):
        signal.pidfd_send_signal(self.pidfd, number)

    def kill(self):
        if self.lives():
            self.send_signal(signal.SIGKILL)
            assert not self.lives(PATIENCE)
            os.close(self.pidfd)
            self.pidfd = None

    def serve(self, scant):
        """Has `scant` run its guests here."""
        self.start()
        scant.engine = "libvirt"
        scant.env.update(self.env)
        return scant

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.kill()
        for reaper in self.reapers:
            for orphan in children(reaper.pid) if reaper.poll() is None else ():
                with contextlib.suppress(ProcessLookupError):
                    os.kill(orphan, signal.SIGKILL)
            reaper.wait(PATIENCE)
        shutil.rmtree(self.folder)


@pytest.fixture(scope="session")
def libvirtd():
    """A session daemon, which `serve` starts, or starts again if a test has killed it."""
    with Daemon("session") as daemon:
        yield daemon
