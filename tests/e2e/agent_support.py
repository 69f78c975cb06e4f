"""What the tests of lasting VMs, the library, the MCP server and the agents share.

It is both imported and loaded as a plugin, hence PYTEST_DONT_REWRITE.
"""
import fcntl
import json
import shutil
import subprocess
from pathlib import Path

import pytest

from harness import BUILD, IN_RIG, PATIENCE, strict


class Machine:
    """A VM from `scant start`."""

    def __init__(self, scant, *needs, run=None):
        self.scant = scant
        self.id = run or scant("start", *scant.needs(*needs)).stdout.strip()

    def fork(self, count=1, *flags):
        runs = self.scant("fork", self.id, "--count", count, *flags).stdout.split()
        return [Machine(self.scant, run=run) for run in runs]

    def save(self, name, *flags, **options):
        return self.scant("snapshot", "save", self.id, name, *flags, **options)

    def log(self):
        return list(map(json.loads, self.scant("log", "--json", self.id).stdout.splitlines()))

    def changes(self):
        return {change["path"]: change["change"]
                for change in self.scant.json("diff", self.id)["changes"]}

    def exec(self, *words, **options):
        return self.scant("exec", self.id, *words, **options)

    def sh(self, script, *flags, **options):
        return self.exec(*flags, "--", *strict(script), **options)

    def spawn_sh(self, script, *flags):
        """Starts a script, and returns once it has said "ready"."""
        process = self.scant.spawn("exec", self.id, *flags, "--", *strict(script))
        assert process.stdout.readline() == b"ready\n", process.stderr.read()
        return process

    def record(self):
        return next(record for record in self.scant.records() if record["id"] == self.id)


@pytest.fixture
def start(scant):
    """Starts lasting VMs, and stops whatever is left of them."""
    yield lambda *needs: Machine(scant, *needs)
    scant("kill", "--all")


def supervisors(scant):
    """The ids of the supervisors and wardens that use this test's state folder."""
    found = []
    for folder in Path("/proc").glob("[0-9]*"):
        try:
            if (folder / "exe").readlink().name == "scant-supervisor" and (
                    f"XDG_STATE_HOME={scant.env['XDG_STATE_HOME']}\0".encode()
                    in (folder / "environ").read_bytes()):
                found.append(int(folder.name))
        except OSError:
            continue
    return found


def children(pid):
    """The ids of a process's children."""
    found = []
    for status in Path("/proc").glob("[0-9]*/stat"):
        try:
            if int(status.read_text().rpartition(")")[2].split()[1]) == pid:
                found.append(int(status.parent.name))
        except OSError:
            continue
    return found


def run_processes(scant):
    """Every process of the one lasting run, its supervisor first."""
    both = supervisors(scant)
    (supervisor,) = [pid for pid in both if not any(pid in children(other) for other in both)]
    return [supervisor, *children(supervisor)]


def state_of(pid):
    try:
        return Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()[0]
    except OSError:
        return None


def is_dead(pid):
    return state_of(pid) in (None, "Z")


def npm_package(name, version, *others):
    """A prefix, with bin and lib/node_modules, that the package is installed in once."""
    folder = BUILD / "test-npm" / f"{name.replace('/', '-')}-{version}"
    if not (folder / "installed").exists():
        if IN_RIG:
            pytest.skip(f"the rig has no network; the pass on qemu installs {name}")
        if not shutil.which("npm"):
            pytest.skip(f"npm is needed to install {name}")
        folder.mkdir(parents=True, exist_ok=True)
        with open(folder / "lock", "w") as lock:
            fcntl.flock(lock, fcntl.LOCK_EX)
            subprocess.run(["npm", "install", "--no-audit", "--no-fund", "--global", "--prefix",
                            folder, f"{name}@{version}", *others], check=True, timeout=3 * PATIENCE)
        (folder / "installed").touch()
    return folder


def conda_package(spec):
    """A prefix, with bin, that the package of conda-forge's is installed in once."""
    folder = BUILD / "test-conda" / spec
    if not (folder / "conda-meta").exists():
        if IN_RIG or not shutil.which("micromamba"):
            pytest.skip(f"micromamba and a network are needed to install {spec}")
        subprocess.run(["micromamba", "create", "-qy", "-p", folder, "-c", "conda-forge", spec],
                       check=True, timeout=3 * PATIENCE)
    return folder
