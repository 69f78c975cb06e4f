"""Looks at processes from outside, to show what a run has and what it leaves behind."""
import ctypes
import os
import select
from pathlib import Path

from harness import PATIENCE, wait_until

PR_SET_CHILD_SUBREAPER = 36
KEPT_FILES = {"record.json", "log.jsonl"}


def children(parent):
    """{pid: name} of the living children of a process."""
    found = {}
    for entry in os.listdir("/proc"):
        try:
            line = Path("/proc", entry, "stat").read_text() if entry.isdigit() else None
        except OSError:
            continue
        if line:
            name, _, rest = line.partition("(")[2].rpartition(")")
            state, parent_id = rest.split()[:2]
            if int(parent_id) == parent and state != "Z":
                found[int(entry)] = name
    return found


def child_named(parent, name):
    return next(pid for pid, own in children(parent).items() if own.startswith(name))


class Held:
    """A run's helpers, held by pidfd so that their death can be told from a reused id."""

    def __init__(self, supervisor):
        self.names = children(supervisor)
        assert "scant-vmm" in self.names.values()
        self.pidfds = {pid: os.pidfd_open(pid) for pid in self.names}

    def living(self, patience=0):
        return [self.names[pid] for pid, fd in self.pidfds.items()
                if not select.select([fd], [], [], patience)[0]]

    def assert_gone(self, patience=PATIENCE):
        assert self.living(patience) == []
        for fd in self.pidfds.values():
            os.close(fd)


class Orphanage:
    """While it is entered, whatever a dead supervisor leaves becomes a child of this process."""

    def __enter__(self):
        self.before = set(children(os.getpid()))
        assert ctypes.CDLL(None).prctl(PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0) == 0
        return self

    def __exit__(self, *_):
        ctypes.CDLL(None).prctl(PR_SET_CHILD_SUBREAPER, 0, 0, 0, 0)

    def assert_empty(self):
        wait_until(lambda: set(children(os.getpid())) <= self.before, "every helper has died")
        try:
            while os.waitpid(-1, os.WNOHANG)[0]:
                pass
        except ChildProcessError:
            pass


def files_under(folder):
    return sorted(str(path.relative_to(folder)) for path in folder.rglob("*") if not path.is_dir())


def open_files_under(folder):
    """What any process still holds open there, nameless files included."""
    found = []
    for pid in filter(str.isdigit, os.listdir("/proc")):
        try:
            found += [os.readlink(link) for link in Path("/proc", pid, "fd").iterdir()]
        except OSError:
            continue
    return [target for target in found if target.startswith(str(folder))]


def assert_nothing_left(scant):
    assert [run for run in scant.json("ps", "-a") if run["state"] == "running"] == []
    assert all(record["state"] != "running" for record in scant.records())
    assert open_files_under(scant.state) == []
    assert [name for name in files_under(scant.state)
            if os.path.basename(name) not in KEPT_FILES and "/stage/" not in name] == []
    with open("/proc/self/mountinfo") as mounts:
        assert str(scant.root) not in mounts.read()
