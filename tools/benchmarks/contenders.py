"""scant and its peers behind one interface: each runs a shell script, with a folder shared, in a
new VM of one vCPU and the same memory."""
import contextlib
import os
import shutil
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

TOP = Path(__file__).resolve().parents[2]
BUILD = TOP / "build"
PEERS = BUILD / "bench"
MEMORY_MIB = 256
STALL_SECONDS = 20  # in which QEMU used under one of CPU time
MICROSANDBOX = "@superradcompany/microsandbox-linux-x64-gnu@0.7.2"

# The peer's whole init. Its kernel is scant's, which has no console but the kernel's log.
QEMU_INIT = """#!/bin/sh
mount -t proc proc /proc
mount -t devtmpfs dev /dev
mount -t virtiofs w /workspace
cd /workspace
[ -z "$job" ] || sh "$job" 2>&1 | while read -r line; do echo "<0>$line" > /dev/kmsg; done
sync
reboot -f
"""


def make_root(root: Path, with_git: bool) -> None:
    for folder in ("bin", "proc", "dev", "tmp", "etc", "workspace"):
        (root / folder).mkdir(parents=True)
    busybox = shutil.copy(BUILD / "src/image/busybox", root / "bin")
    for applet in subprocess.check_output([busybox, "--list"], text=True).split():
        if applet != "busybox":
            (root / "bin" / applet).symlink_to("busybox")
    if with_git:
        needs = subprocess.check_output(["ldd", "/usr/bin/git"], text=True).split()
        for path in ["/usr/bin/git", *(word for word in needs if word.startswith("/"))]:
            (root / path[1:]).parent.mkdir(parents=True, exist_ok=True)
            shutil.copy(path, root / path[1:])
    (root / "etc/passwd").write_text("root:x:0:0::/:/bin/sh\n")
    (root / "etc/group").write_text("root:x:0:\n")
    (root / "init").write_text(QEMU_INIT)
    (root / "init").chmod(0o755)
    subprocess.run(f"find . | cpio --quiet -o -H newc > ../{root.name}.cpio", shell=True, cwd=root,
                   check=True)


def install_peers() -> None:
    PEERS.mkdir(exist_ok=True)
    for name in ("plain", "git"):
        shutil.rmtree(PEERS / name, ignore_errors=True)
        make_root(PEERS / name, with_git=name == "git")
    if not any(PEERS.glob(f"*-{MICROSANDBOX.rpartition('@')[2]}.tgz")):
        shutil.rmtree(PEERS / "package", ignore_errors=True)
        archive = subprocess.check_output(["npm", "pack", "--silent", MICROSANDBOX], cwd=PEERS)
        subprocess.run(["tar", "-xzf", archive.strip()], cwd=PEERS, check=True)


@dataclass
class Job:
    share: Path
    script: str = ""  # with none, the guest only starts and ends
    with_git: bool = False

    def words(self) -> list[str]:
        """Leaves the script in the share, and gives the command that runs it."""
        if not self.script:
            return ["/bin/true"]
        (self.share / "job.sh").write_text(f"cd /workspace\n{self.script}\n")
        return ["/bin/sh", "/workspace/job.sh"]


class Stalled(Exception):
    pass


class Contender:
    name: str

    def start(self, job: Job) -> contextlib.AbstractContextManager[subprocess.Popen[bytes]]:
        raise NotImplementedError

    def await_output(self, process: subprocess.Popen[bytes]) -> bytes:
        return process.communicate(timeout=3600)[0]

    def run(self, job: Job) -> tuple[float, str]:
        """The seconds from start to exit, and the output."""
        began = time.monotonic()
        with self.start(job) as process:
            output = self.await_output(process).decode(errors="replace")
            elapsed = time.monotonic() - began
        if process.returncode != 0:
            raise RuntimeError(f"{self.name} ended with {process.returncode}: {output[-2000:]}")
        return elapsed, output


@contextlib.contextmanager
def running(argv: list[str], env: dict[str, str] | None = None
            ) -> Iterator[subprocess.Popen[bytes]]:
    with subprocess.Popen(argv, stdin=subprocess.DEVNULL, stdout=subprocess.PIPE,
                          stderr=subprocess.STDOUT, env=env) as process:
        try:
            yield process
        finally:
            process.kill()


class Floor(Contender):
    def __init__(self, name: str = "the floor", open_ms: int = 0):
        self.name, self.open_ms = name, open_ms

    def start(self, job: Job) -> contextlib.AbstractContextManager[subprocess.Popen[bytes]]:
        return running([str(BUILD / "tools/benchmarks/floor"), str(MEMORY_MIB), str(self.open_ms)])


class Scant(Contender):
    def __init__(self, engine: str, name: str = "scant", *needs: str):
        self.name = name
        self.needs = ["--engine", engine, "--cpus", "1", "--memory", f"{MEMORY_MIB}M", *needs]

    def start(self, job: Job) -> contextlib.AbstractContextManager[subprocess.Popen[bytes]]:
        return running([str(BUILD / "scant"), "run", *self.needs, "--workspace", str(job.share),
                        *(["--tool", "git"] if job.with_git else []), "--", *job.words()])

    @contextlib.contextmanager
    def lasting(self, share: Path) -> Iterator[list[str]]:
        """Gives the words that run a command in a new VM. The last is its id."""
        scant = str(BUILD / "scant")
        run = subprocess.check_output([scant, "start", *self.needs, "--quiet", "--discard",
                                       "--timeout=9h", "--workspace", share], text=True).strip()
        try:
            yield [scant, "exec", run]
        finally:
            subprocess.run([scant, "kill", run], capture_output=True)


class Qemu(Contender):
    """QEMU's microvm machine with virtiofsd, on scant's kernel, with no jail and no disk."""

    def __init__(self, engine: str, cache: str):
        self.name = f"QEMU cache={cache}"
        self.cache = cache
        self.accelerator = (["-accel", "kvm", "-cpu", "host"] if engine == "kvm"
                            else ["-accel", "tcg", "-cpu", "max"])
        with open("/proc/cpuinfo") as lines:
            bogomips = next(float(line.split(":")[1]) for line in lines if "bogomips" in line)
        self.clock = "" if engine == "kvm" else (
            f"tsc_early_khz={bogomips * 500:.0f} tsc=reliable no_timer_check")

    def await_output(self, process: subprocess.Popen[bytes]) -> bytes:
        used = 0
        while True:
            try:
                return process.communicate(timeout=STALL_SECONDS)[0]
            except subprocess.TimeoutExpired as waited:
                fields = Path(f"/proc/{process.pid}/stat").read_text().rpartition(")")[2].split()
                before, used = used, int(fields[11]) + int(fields[12])
                if used - before < os.sysconf("SC_CLK_TCK"):
                    raise Stalled(f"{self.name} stalled after {waited.output[-200:]!r}") from None

    def run(self, job: Job) -> tuple[float, str]:
        """Now and then this peer stands idle for good in the middle of a job."""
        for _ in range(3):
            try:
                return super().run(job)
            except Stalled as stall:
                print(f"bench: {stall}; trying again", file=sys.stderr)
                shutil.rmtree(job.share / "new", ignore_errors=True)
        return super().run(job)

    def server(self, socket: Path, share: Path) -> list[str]:
        if Path("/usr/libexec/virtiofsd").exists():
            return ["/usr/libexec/virtiofsd", f"--socket-path={socket}", f"--shared-dir={share}",
                    f"--cache={self.cache}", "--sandbox=none", "--thread-pool-size=0"]
        return ["/usr/lib/qemu/virtiofsd", f"--socket-path={socket}", "--thread-pool-size=0",
                "-o", f"source={share},cache={self.cache},sandbox=chroot,log_level=err"]

    @contextlib.contextmanager
    def start(self, job: Job) -> Iterator[subprocess.Popen[bytes]]:
        script = f"job={job.words()[1]}" if job.script else ""
        with tempfile.TemporaryDirectory() as folder:
            socket = Path(folder, "fs")
            with running(self.server(socket, job.share)) as server:
                while not socket.exists():
                    if server.poll() is not None:
                        raise RuntimeError(f"virtiofsd failed: {server.communicate()[0]!r}")
                    time.sleep(0.001)
                with running([
                    "qemu-system-x86_64", "-M", "microvm,acpi=off,rtc=on,memory-backend=m",
                    *self.accelerator, "-m", str(MEMORY_MIB), "-object",
                    f"memory-backend-memfd,id=m,size={MEMORY_MIB}M,share=on",
                    "-global", "virtio-mmio.force-legacy=false",
                    "-chardev", f"socket,id=c,path={socket}",
                    "-device", "vhost-user-fs-device,chardev=c,tag=w,queue-size=1024",
                    "-nodefaults", "-no-user-config", "-display", "none", "-serial", "stdio",
                    "-no-reboot", "-kernel", str(BUILD / "src/libexec/boot/kernel"),
                    "-initrd", str(PEERS / ("git.cpio" if job.with_git else "plain.cpio")),
                    "-append", "earlyprintk=serial,0x3f8,keep reboot=t panic=-1 "
                    f"loglevel={1 if job.script else 0} {self.clock} {script}",
                ]) as qemu:
                    yield qemu


class Microsandbox(Contender):
    name = "microsandbox"

    def __init__(self, home: Path):
        self.env = {"PATH": os.environ["PATH"], "HOME": str(home), "MSB_LIBKRUNFW_PATH":
                    str(next((PEERS / "package/lib").glob("libkrunfw*")))}
        # Its network is open by default. The rig has none; elsewhere it gets an empty namespace.
        self.program = [*([] if "SCANT_RIG" in os.environ else ["unshare", "-rn"]),
                        str(PEERS / "package/bin/msb")]
        self.roots = home / "roots"
        for name in ("plain", "git"):
            shutil.copytree(PEERS / name, self.roots / name, symlinks=True)

    def start(self, job: Job) -> contextlib.AbstractContextManager[subprocess.Popen[bytes]]:
        return running([*self.program, "run", "--no-tty", "-c", "1",
                        "-m", f"{MEMORY_MIB}M", "-v", f"{job.share}:/workspace",
                        str(self.roots / ("git" if job.with_git else "plain")), "--",
                        *job.words()], self.env)
