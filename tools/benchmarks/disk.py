"""The same work on the mount and on the guest's own disk, in one guest, by the guest's clock."""
import json
import os
import subprocess
from collections.abc import Mapping
from pathlib import Path

from .contenders import BUILD, PEERS, Scant
from .counts import POSSIBLE
from .registry import ORIGIN, archive, publish, serving
from .session import Session

PLACES = {"on the mount": "/workspace/job", "on the disk": "/tmp/job"}
JOBS_CACHE = PEERS / "cache"
JOBS_IMAGE = "jobs"


def build_jobs_image() -> None:
    """Outside the rig, whose own system may have no Node."""
    subprocess.run([BUILD / "scant", "image", "build", JOBS_IMAGE, "--engine=qemu",
                    "--no-workspace",
                    *(f"--tool={name}" for name in ("bash", "node", "npm", "gcc", "make")), "true"],
                   env={**os.environ, "XDG_CACHE_HOME": str(JOBS_CACHE)}, check=True, stdout=2)


def compare(session: Session, scant: Scant, share: Path, steps: Mapping[str, str],
            rounds: int, counts: bool) -> None:
    """Steps whose names start with a dot are not measured. Each round has a new guest, since ext4
    searches past the inodes that were freed in the last minute, which would slow the disk."""
    def take(place: str, step: str) -> float:
        began, ended = subprocess.check_output(
            [*execute, "bash", "-ec", f"mkdir -p {place}; cd {place}; began=$EPOCHREALTIME; "
             f"{{ {step}; }} > /dev/null; echo $began $EPOCHREALTIME"]).split()
        return 1000 * (float(ended) - float(began))

    for number in range(-1 if counts and POSSIBLE else 0, rounds):
        for name, place in list(PLACES.items())[::-1 if number % 2 else 1]:
            with scant.lasting(share) as execute:
                for work, step in steps.items():
                    if work.startswith("."):
                        take(place, step)
                    elif number >= 0:
                        session.note(f"{work}, ms", name, take(place, step))
                    else:
                        session.count(f"{work}, ms", name, lambda: take(place, step))


def small_files(session: Session) -> None:
    share = session.new_folder("disk")
    (share / "files.tar").write_bytes(
        archive({f"tree/d{n // 100}/f{n}": f"{n:>1023}\n" for n in range(1000)}))
    search = "grep -r absent tree || [ $? = 1 ]"
    compare(session, Scant(session.engine, "scant", "--tool=bash", "--tool=grep"), share, {
        ".fetch": "cp /workspace/files.tar /dev/shm",
        "untar 1,000 files": "busybox tar -xf /dev/shm/files.tar",
        ".cache": search,
        "grep -r of them, cached": search,
        "rm -r of them": "busybox rm -r tree",
    }, session.rounds or 5, True)


def write_packages(folder: Path) -> dict[str, object]:
    """Each has 12 files in 3 folders, which is about the middle of npm's. Gives their lockfile."""
    locked: dict[str, object] = {}
    for number in range(300):
        name = f"package{number}"
        files = {f"package/{('.', 'lib', 'lib/parts')[n % 3]}/part{n}.js":
                 f"exports.value{n} = '{name}';\n" * 20 * (n + 1) for n in range(11)}
        files["package/package.json"] = json.dumps({"name": name, "version": "1.0.0"})
        url, digest = publish(folder, name, files)
        locked[f"node_modules/{name}"] = {"version": "1.0.0", "resolved": url, "integrity": digest}
    return locked


def write_projects(folder: Path, locked: Mapping[str, object]) -> None:
    top = {"dependencies": {path.partition("/")[2]: "1.0.0" for path in locked}}
    files = {
        "package.json": json.dumps(top),
        "package-lock.json": json.dumps({"lockfileVersion": 3, "packages": {"": top, **locked}}),
        "Makefile": "program: $(patsubst %.c,%.o,$(wildcard *.c))\n\t$(CC) -o $@ $^\n"
                    "CC = gcc\nCFLAGS = -O1 -MD\n",
        "main.c": "int main(void) { return 0; }\n",
        **{f"part{n}.c": f'#include <stdio.h>\nint part{n}(int n) {{ return printf("%d", n); }}\n'
           for n in range(39)}}
    (folder / "project.tar").write_bytes(archive(files))


def jobs(session: Session) -> None:
    share, registry = session.new_folder("jobs"), session.new_folder("registry")
    write_projects(share, write_packages(registry))
    usual_cache = os.environ["XDG_CACHE_HOME"]
    os.environ["XDG_CACHE_HOME"] = str(JOBS_CACHE)
    with serving(registry) as address:
        compare(session, Scant(session.engine, "scant", "--memory=768M", f"--image={JOBS_IMAGE}",
                               f"--door={ORIGIN},to={address}"), share, {
            ".fetch": "tar -xf /workspace/project.tar",
            # Or else the first guest alone would wait for the host to read the tools from its disk.
            ".warm": "npm --version; gcc -O1 main.c part0.c -o /dev/null",
            "npm ci of 300 packages":
                f"npm ci --registry={ORIGIN} --no-audit --no-fund --no-update-notifier",
            "make of 40 C files": "make",
        }, 1, False)
    os.environ["XDG_CACHE_HOME"] = usual_cache
