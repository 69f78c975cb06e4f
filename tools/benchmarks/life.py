"""A VM's life: from start to exit, from trip to dead, and its memory while it idles."""
import contextlib
import os
import select
import shutil
import signal
import subprocess
import time
from pathlib import Path

from .contenders import BUILD, MEMORY_MIB, Contender, Floor, Job, Scant
from .session import Session

TOUCHED_MIB = 64
CLONES = 20
PADDING_MIB = 800


def start(session: Session) -> None:
    job = Job(session.new_folder("empty"))
    contenders = [session.scant, *session.peers]
    if session.engine == "kvm":
        contenders[1:1] = [Scant("kvm", "scant cold", "--no-template"), Floor(),
                           Floor("open for 10 ms", 10)]
    for contender in contenders:
        contender.run(job)
    session.alternate(contenders, 9 if session.engine == "kvm" else 15,
                      lambda contender: {"start to exit, s": contender.run(job)[0]})
    for contender in contenders if session.engine == "kvm" else []:
        session.count("start to exit, s", contender.name, lambda: contender.run(job))

    greeting = Job(job.share, "echo hello")

    def first_output(contender: Contender) -> dict[str, float]:
        began = time.monotonic()
        with contender.start(greeting) as process:
            await_line(process, b"hello")
            elapsed = time.monotonic() - began
            process.communicate()
        return {"launch to first output, s": elapsed}

    session.alternate([contender for contender in contenders if not isinstance(contender, Floor)],
                      5, first_output)


def sizes(session: Session) -> None:
    """Everyday tools and a compiler, with a program that pads their image to 1 GiB."""
    job = Job(session.new_folder("sizes"))
    padding = Path(shutil.copy("/bin/true", session.folder / "padding"))
    with open(padding, "ab") as file:
        file.writelines([b"x" * (1 << 20)] * PADDING_MIB)
    contenders = [Scant("kvm", "small"),
                  Scant("kvm", "the defaults", "--cpus=2", "--memory=1G", "--tool=everyday",
                        "--tool=gcc", f"--tool={padding}")]
    for contender in contenders:
        contender.run(job)
    session.alternate(contenders, 9, lambda scant: {"start by size, s": scant.run(job)[0]})
    for contender in contenders:
        session.count("start by size, s", contender.name, lambda: contender.run(job))


def kill(session: Session) -> None:
    job = Job(session.new_folder("kill"))

    def take(contender: Contender) -> dict[str, float]:
        if contender is not session.scant:
            return {"kill, ms": float(contender.run(job)[1])}
        with session.scant.lasting(job.share) as (scant, _, run):
            session.settle()
            began = time.monotonic()
            subprocess.run([scant, "kill", run], check=True)
            return {"kill, ms": 1000 * (time.monotonic() - began)}

    session.alternate([session.scant, Floor("the floor's closing"), Floor("open for 0.1 s", 100)],
                      9, take)
    with session.scant.lasting(job.share) as (scant, _, run):
        session.count("kill, ms", "scant", lambda: subprocess.run([scant, "kill", run]))


def await_line(process: subprocess.Popen[bytes], word: bytes) -> None:
    assert process.stdout
    if not any(word in line for line in process.stdout):
        raise RuntimeError(f"a guest ended before it said {word!r}")


def children(pid: int) -> list[int]:
    return [int(word) for word in Path(f"/proc/{pid}/task/{pid}/children").read_text().split()]


def trip(session: Session) -> None:
    """scant's supervisor gets SIGTERM, and QEMU and its virtiofsd get SIGKILL. Each is timed until
    every process that maps the guest's memory is dead, since the last of them has to free it."""
    job = Job(session.new_folder("trip"), f"""mkdir -p /dev/shm
        dd if=/dev/zero of=/dev/shm/f bs=1M count={TOUCHED_MIB}; echo touched; sleep 1000""")

    def take(contender: Contender) -> dict[str, float]:
        with contender.start(job) as process:
            await_line(process, b"touched")
            time.sleep(0.2)
            is_scant = contender is session.scant
            pids = children(process.pid if is_scant else os.getpid())
            pidfds = [os.pidfd_open(pid) for pid in pids]
            began = time.monotonic()
            for pid in [process.pid] if is_scant else pids:
                os.kill(pid, signal.SIGTERM if is_scant else signal.SIGKILL)
            for pidfd in pidfds:
                select.select([pidfd], [], [])
            elapsed = time.monotonic() - began
            process.wait()
            for pidfd in pidfds:
                os.close(pidfd)
        return {"trip to dead, ms": 1000 * elapsed}

    session.alternate([session.scant, session.qemu], 100, take)


def private_mib(pid: int, without_guest: bool) -> float:
    """Guest RAM is the run of mappings that starts with the first that may use huge pages."""
    total, guest_start = 0, None
    mappings = []
    for line in Path(f"/proc/{pid}/smaps").read_text().splitlines():
        words = line.split()
        if not words[0].endswith(":"):
            mappings.append([int(words[0].split("-")[0], 16), 0])
        elif words[0] in ("Private_Clean:", "Private_Dirty:"):
            mappings[-1][1] += int(words[1])
        elif words[0] == "VmFlags:" and "hg" in words and guest_start is None:
            guest_start = mappings[-1][0]
    for address, kib in mappings:
        in_guest = guest_start is not None and 0 <= address - guest_start < MEMORY_MIB << 20
        total += 0 if in_guest and without_guest else kib
    return total / 1024


def memory(session: Session) -> None:
    job = Job(session.new_folder("idle"), "echo idle; exec sleep 1000")
    with contextlib.ExitStack() as stack:
        clones = []
        for _ in range(CLONES):
            clones.append(stack.enter_context(session.scant.start(job)))
            await_line(clones[-1], b"idle")
        vmm, = children(clones[-1].pid)
        session.note("the VMM beyond guest RAM, MiB", "scant", private_mib(vmm, True))
        session.note(f"each of {CLONES} idle clones, MiB", "scant",
                     private_mib(vmm, False) + private_mib(clones[-1].pid, False))


def scale(session: Session) -> None:
    """Start-up against the size of the tree, and a run and its diff against its changes."""
    trees = {"10 files": 10, "200,000 files": 200_000}
    jobs = {name: Job(session.new_folder(f"tree{count}")) for name, count in trees.items()}
    for name, count in trees.items():
        for number in range(count):
            (jobs[name].share / f"d{number // 500}").mkdir(exist_ok=True)
            (jobs[name].share / f"d{number // 500}/f{number}").touch()
    session.alternate([Scant(session.engine, name) for name in trees], 9,
                      lambda scant: {"start by tree, s": scant.run(jobs[scant.name])[0]})

    def change(scant: Contender) -> dict[str, float]:
        count = int(scant.name.split()[0].replace(",", ""))
        job = Job(jobs["10 files"].share, f"for i in $(seq {count}); do echo $i > new$i; done")
        began, peak = time.monotonic(), 0
        for argv in (None, [str(BUILD / "scant"), "diff"]):
            with contextlib.ExitStack() as stack:
                process = stack.enter_context(subprocess.Popen(
                    argv, cwd=job.share, stdout=subprocess.DEVNULL) if argv else scant.start(job))
                _, status, usage = os.wait4(process.pid, 0)
                if status != 0:
                    raise RuntimeError(f"scant ended with the wait status {status}")
                peak = max(peak, usage.ru_maxrss)
        return {"run and diff, s": time.monotonic() - began,
                "run and diff, largest process, MiB": peak / 1024}

    session.alternate([Scant(session.engine, f"{n} changes") for n in ("1,000", "10,000")], 3,
                      change)
