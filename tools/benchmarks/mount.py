"""Work on the shared folder, timed by the guest's own clock so that start-up is left out."""
import os
import re
import shutil
import subprocess
from pathlib import Path

from .contenders import Contender, Job, Qemu, Scant
from .session import Session

TIMED = """timed() {
    read began rest < /proc/uptime; eval "$2" || exit 1; read ended rest < /proc/uptime
    echo "took $began $ended $1;"
}
"""


def fill(folder: Path, count: int) -> None:
    for number in range(count):
        (folder / f"d{number // 100}").mkdir(exist_ok=True)
        (folder / f"d{number // 100}/f{number}").write_text(f"{number:>1023}\n")


def compare(session: Session, share: Path, steps: dict[str, str], with_git: bool = False) -> None:
    """Whatever a step makes goes under `new`, which is removed again for the peers."""
    script = "".join(f"timed '{name}' '{step}'\n" for name, step in steps.items())
    warm_up = "git --version\n" if with_git else ""
    job = Job(share, TIMED + warm_up + script, with_git)

    def take(contender: Contender) -> dict[str, float]:
        output = contender.run(job)[1]
        shutil.rmtree(share / "new", ignore_errors=True)
        times = {f"{name}, s": float(ended) - float(began) for began, ended, name
                 in re.findall(r"took ([\d.]+) ([\d.]+) (.*);", output)}
        if len(times) != len(steps):
            raise RuntimeError(f"{contender.name} did not finish: {output[-2000:]}")
        return times

    session.alternate([session.scant, *session.peers, Qemu(session.engine, "always")],
                      3 if session.engine == "kvm" else 7, take)


def small_files(session: Session) -> None:
    share = session.new_folder("small")
    fill(share, 2000)
    compare(session, share, {
        "read 2,000 files": "cat d*/* > /dev/null",
        "create 2,000 files": "mkdir new; for i in $(seq 2000); do echo $i > new/$i; done; sync",
    })
    count_requests(session, share)


def count_requests(session: Session, share: Path) -> None:
    script = ("getfattr --only-values -n user.scant.requests .; echo; cat d*/* > /dev/null; "
              "getfattr --only-values -n user.scant.requests .")
    counter = Scant(session.engine, "scant", "--tool", "getfattr", "--quiet")
    before, after = map(int, counter.run(Job(share, script))[1].split())
    session.note("FUSE requests for each small file read", "scant", (after - before) / 2000)


def git_status(session: Session) -> None:
    """Inode numbers and owners differ in a guest, so git is told to go by size and time."""
    share = session.new_folder("repository")
    # virtiofsd holds a descriptor for each file, and some machines allow no more than 20,000.
    roomy = subprocess.run(["prlimit", "--nofile=30000", "true"], capture_output=True)
    count = 20_000 if roomy.returncode == 0 else 19_000
    fill(share, count)
    subprocess.run("find . -type f -exec touch -d 2020-01-01 {} + && git init -q && "
                   "git config core.checkStat minimal && git config core.trustCtime false && "
                   "git config gc.auto 0 && git add . && "
                   "git -c user.name=bench -c user.email=bench@example.com commit -qm files",
                   shell=True, cwd=share, check=True)
    compare(session, share, {
        f"git status on {count:,} files":
            'printf "[safe]\\ndirectory=*\\n" > /tmp/.gitconfig; '
            "HOME=/tmp git --no-optional-locks status --short",
    }, with_git=True)


def large_file(session: Session) -> None:
    share = session.new_folder("large")
    (share / "file").write_bytes(os.urandom(1 << 20) * 256)
    compare(session, share, {
        "read 256 MiB": "dd if=file of=/dev/null bs=1M",
        "write 256 MiB": "mkdir new; dd if=/dev/zero of=new/file bs=1M count=256; sync",
    })
