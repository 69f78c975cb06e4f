"""--follow: how soon a guest hears of a save, and what following adds to a start."""
import os
import time

from .contenders import Contender, Job, Scant, running
from .session import Session

SAVES = 20
TREE_FILES = 200_000
WATCHER = "inotifywait -m -e moved_to --format %f . 2>&1"


def delay(session: Session) -> None:
    """From the rename on the host until the watcher's line is back, on the host's clock."""
    folder = session.new_folder("saves")
    (folder / "file").write_text("")
    job = Job(folder, f"cat file; exec {WATCHER}")
    scant = Scant(session.engine, "scant", "--follow", "--tool", "inotifywait")
    with scant.start(job) as guest, running(["sh", "-c", f"cd {folder}; exec {WATCHER}"]) as host:
        watchers = {"on the host": host, "scant": guest}
        for watcher in watchers.values():
            assert watcher.stdout
            while b"established" not in (line := watcher.stdout.readline()):
                if not line:
                    raise RuntimeError("a watcher did not start")
        for number in range(SAVES):
            (folder / "new").write_text(str(number))
            began = time.monotonic()
            os.rename(folder / "new", folder / "file")
            for name, watcher in watchers.items():
                assert watcher.stdout
                watcher.stdout.readline()
                session.note("save to event, ms", name, (time.monotonic() - began) * 1000)
            time.sleep(0.05)


def measure(session: Session) -> None:
    delay(session)
    job = Job(session.new_folder("followed"), "echo started")
    for number in range(TREE_FILES):
        if number % 500 == 0:
            (job.share / f"d{number // 500}").mkdir()
        os.mknod(f"{job.share}/d{number // 500}/f{number}")
    contenders: list[Contender] = [Scant(session.engine, "not followed"),
                                   Scant(session.engine, "followed", "--follow")]
    contenders[0].run(job)

    def take(scant: Contender) -> dict[str, float]:
        began = time.monotonic()
        with scant.start(job) as process:
            assert process.stdout
            if process.stdout.readline() != b"started\n":
                raise RuntimeError("the guest did not start")
            started = time.monotonic()
            process.wait()
        return {"start on 200,000 files, ms": (started - began) * 1000,
                "and on to the exit, ms": (time.monotonic() - started) * 1000}

    session.alternate(contenders, 9, take)
