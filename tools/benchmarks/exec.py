"""One command in a VM that is already running, beside the same command in a new VM."""
import subprocess
import time
from concurrent.futures import ThreadPoolExecutor

from .contenders import BUILD
from .session import Session

AT_ONCE = 16
EACH_ROUND = 10


def milliseconds(*words: str) -> float:
    began = time.monotonic()
    subprocess.run([BUILD / "scant", *words], stdin=subprocess.DEVNULL, check=True)
    return 1000 * (time.monotonic() - began)


def measure(session: Session) -> None:
    needs = [*session.scant.needs, "--workspace", str(session.new_folder("exec"))]
    run = subprocess.check_output([BUILD / "scant", "start", *needs], text=True).strip()

    def execute(_: int) -> float:
        return milliseconds("exec", run, "/bin/true")

    try:
        execute(0)
        for _ in range(session.rounds or 5):
            session.note("one command, ms", "scant run", milliseconds("run", *needs, "/bin/true"))
            for number in range(EACH_ROUND):
                session.note("one command, ms", "scant exec", execute(number))
            with ThreadPoolExecutor(AT_ONCE) as pool:
                began = time.monotonic()
                count = len(list(pool.map(execute, range(2 * AT_ONCE))))
                session.note(f"commands per second, {AT_ONCE} at once", "scant exec",
                             count / (time.monotonic() - began))
    finally:
        subprocess.run([BUILD / "scant", "kill", run], check=True)
