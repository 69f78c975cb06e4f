"""One command in a VM that is already running, beside the same on the host and in a new VM."""
import subprocess
import time
from concurrent.futures import ThreadPoolExecutor

from .contenders import BUILD, Job
from .session import Session

AT_ONCE = 16
EACH_ROUND = 10
MEASURE = "one command, ms"


def milliseconds(before: list[str], last: str = "/bin/true") -> float:
    began = time.monotonic()
    subprocess.run([*before, last], stdin=subprocess.DEVNULL, stdout=subprocess.DEVNULL, check=True)
    return 1000 * (time.monotonic() - began)


def measure(session: Session) -> None:
    job = Job(session.new_folder("exec"))
    with session.scant.lasting(job.share) as execute:
        milliseconds(execute)
        ways: dict[str, list[str]] = {"scant exec": execute, "on the host": []}
        for _ in range(session.rounds or 5):
            session.note(MEASURE, "scant run", 1000 * session.scant.run(job)[0])
            for _ in range(EACH_ROUND):
                for name, words in ways.items():
                    session.settle()
                    session.note(MEASURE, name, milliseconds(words))
            session.note(MEASURE, "scant --version", milliseconds([f"{BUILD}/scant"], "--version"))
            with ThreadPoolExecutor(AT_ONCE) as pool:
                began = time.monotonic()
                count = len(list(pool.map(milliseconds, [execute] * 2 * AT_ONCE)))
                session.note(f"commands per second, {AT_ONCE} at once", "scant exec",
                             count / (time.monotonic() - began))
        session.count(MEASURE, "scant exec", lambda: milliseconds(execute))
