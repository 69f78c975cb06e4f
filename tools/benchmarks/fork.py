"""Forks, rollbacks and the pause that a snapshot costs, on the kvm engine."""
import hashlib
import json
import subprocess
import sys
import time
from pathlib import Path

from .contenders import BUILD, MEMORY_MIB, Job, Microsandbox, Scant
from .life import children, private_mib
from .registry import archive
from .session import Session

SCANT = str(BUILD / "scant")
MEASURE = "to the first command's end, ms"
IDLE_FORKS = 8
IMAGE = "bench.test/plain:1"
# The longest that a loop of 1 ms sleeps is held up, in microseconds.
LONGEST_GAP = """exec 3<> <(:); most=0; last=${EPOCHREALTIME/.}; echo
    until [ -e /dev/shm/stop ]; do read -t 0.001 -u 3; now=${EPOCHREALTIME/.}
    ((now - last > most && (most = now - last))); last=$now; done; rm /dev/shm/stop; echo $most"""


def call(*words: str, env: dict[str, str] | None = None) -> str:
    return subprocess.check_output(words, stdin=subprocess.DEVNULL, text=True, env=env).strip()


def dirty(mib: int) -> list[str]:
    return ["/bin/sh", "-c", "mkdir -p /dev/shm; "
            f"dd if=/dev/zero of=/dev/shm/f bs=1M count={mib} conv=notrunc 2>/dev/null"]


def image_archive(root: Path, path: Path) -> None:
    """microsandbox cannot branch a guest whose root is a folder."""
    layer = subprocess.check_output(["tar", "-C", root, "-c", "."])
    config = {"architecture": "amd64", "os": "linux", "rootfs": {
        "type": "layers", "diff_ids": [f"sha256:{hashlib.sha256(layer).hexdigest()}"]}}
    manifest = [{"Config": "config.json", "RepoTags": [IMAGE], "Layers": ["layer.tar"]}]
    path.write_bytes(archive({"layer.tar": layer, "config.json": json.dumps(config),
                              "manifest.json": json.dumps(manifest)}))


def branch(session: Session, peer: Microsandbox) -> None:
    def msb(*words: str) -> None:
        call(*peer.program, *words, env=peer.env)

    try:
        image_archive(peer.roots / "plain", session.folder / "image.tar")
        msb("load", f"--input={session.folder}/image.tar")
        msb("create", IMAGE, "--pull=never", "--name=parent", "-c1", f"-m{MEMORY_MIB}M")
        for number in range(session.rounds or 5):
            msb("exec", "parent", "--", *dirty(16))
            began = time.monotonic()
            msb("branch", "parent", f"--name=child{number}")
            msb("exec", f"child{number}", "--", "/bin/true")
            session.note(MEASURE, peer.name, 1000 * (time.monotonic() - began))
            msb("remove", "--force", f"child{number}")
    except subprocess.CalledProcessError as failure:
        print(f"bench: microsandbox cannot branch here: {failure}", file=sys.stderr)
    subprocess.run([*peer.program, "remove", "--force", "parent"], env=peer.env, stdout=2)


def to_first_command(session: Session, share: Path) -> None:
    with session.scant.lasting(share) as execute:
        run = execute[-1]
        call(SCANT, "snapshot", "save", run, "clean")
        for _ in range(session.rounds or 7):
            session.settle()
            session.note(MEASURE, "a start", 1000 * session.scant.run(Job(share))[0])
            for name, words in (("a fork", ["fork", run]),
                                ("a rollback", ["rollback", run, "clean"])):
                call(*execute, *dirty(16))
                session.settle()
                began = time.monotonic()
                fork = call(SCANT, *words)
                call(SCANT, "exec", fork or run, "/bin/true")
                session.note(MEASURE, name, 1000 * (time.monotonic() - began))
                if fork:
                    call(SCANT, "kill", fork)


def pause(session: Session, name: str, mib: int, memory: int, files: int) -> None:
    scant = Scant("kvm", name, f"--memory={memory}M", "--tool=bash")
    with scant.lasting(session.new_folder(name)) as execute:
        call(*execute, "bash", "-c", f"for ((i = 0; i < {files}; i++)); do echo > f$i; done")
        call(SCANT, "snapshot", "save", execute[-1], "first")
        for number in range(session.rounds or 5):
            call(*execute, *dirty(mib))
            with subprocess.Popen([*execute, "bash", "-c", LONGEST_GAP], stdin=subprocess.DEVNULL,
                                  stdout=subprocess.PIPE) as loop:
                assert loop.stdout and loop.stdout.readline()
                began = time.monotonic()
                call(SCANT, "snapshot", "save", execute[-1], f"next{number}")
                session.note("a save, ms", name, 1000 * (time.monotonic() - began))
                call(*execute, "touch", "/dev/shm/stop")
                session.note("the guest's pause, ms", name, int(loop.stdout.read()) / 1000)


def idle_memory(session: Session, share: Path) -> None:
    with session.scant.lasting(share) as execute:
        call(*execute, *dirty(16))
        forks = call(SCANT, "fork", execute[-1], f"--count={IDLE_FORKS}").split()
        time.sleep(1)
        supervisors = [int(path.parent.name) for path in Path("/proc").glob("[0-9]*/cmdline")
                       if path.read_bytes() == b"scant-supervisor\0fork\0"
                       and (path.parent / "comm").read_text() != "scant-warden\n"]
        assert len(supervisors) == len(forks)
        for supervisor in supervisors:
            session.note("each further idle fork, MiB", "scant",
                         sum(private_mib(pid, False)
                             for pid in [supervisor, *children(supervisor)]))


def measure(session: Session) -> None:
    share = session.new_folder("fork")
    session.scant.run(Job(share))
    to_first_command(session, share)
    for peer in session.peers:
        if isinstance(peer, Microsandbox):
            branch(session, peer)
    for name, *sizes in (("8 MiB dirtied", 8, 256, 200), ("80 MiB dirtied", 80, 256, 200),
                         ("10 times the memory", 8, 2560, 200),
                         ("10 times the stage", 8, 256, 2000)):
        pause(session, name, *sizes)
    idle_memory(session, share)
