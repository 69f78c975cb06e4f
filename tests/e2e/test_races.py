"""The host swaps parts of the workspace for symlinks, during a run and during apply. The kernel's
inotify is the witness that nothing outside is opened, read or written."""
import collections
import ctypes
import os
import re
import shutil
import signal
import struct
from pathlib import Path

import pytest

from test_apply_faults import HOST, Trial, stopped_apply
from trees import GUEST_GIT, git, repository, survey, write

once = pytest.mark.once
libc = ctypes.CDLL(None, use_errno=True)

AT_FDCWD, RENAME_EXCHANGE = -100, 2
IN_ALL_EVENTS = 0xfff
IN_READS = 0x1 | 0x10 | 0x20  # access, close without a write, open
SECRET = "SECRET\n"


def exchange(one, other):
    assert libc.renameat2(AT_FDCWD, bytes(one), AT_FDCWD, bytes(other), RENAME_EXCHANGE) == 0


class Outside:
    """A folder beside the workspace that nothing may touch."""

    def __init__(self, folder):
        self.folder = folder
        folders = [top for top, _, _ in os.walk(folder)]
        self.fd = libc.inotify_init1(os.O_NONBLOCK | os.O_CLOEXEC)
        for top in folders:
            assert libc.inotify_add_watch(self.fd, top.encode(), IN_ALL_EVENTS) >= 0
        self.decoys = 0

    def touches(self, ignored=0):
        """The names of what has been touched since the last call."""
        try:
            data = os.read(self.fd, 1 << 20)
        except BlockingIOError:
            return []
        names, at = [], 0
        while at < len(data):
            _, mask, _, size = struct.unpack_from("iIII", data, at)
            if mask & IN_ALL_EVENTS & ~ignored:
                names.append(data[at + 16:at + 16 + size].rstrip(b"\0").decode())
            at += 16 + size
        return names

    def decoy(self, name=""):
        """A symlink to here, ready to be exchanged with a part of the workspace."""
        self.decoys += 1
        link = self.folder.with_name(f"decoy-{self.decoys}")
        link.symlink_to(self.folder / name)
        return link

    def __enter__(self):
        return self

    def __exit__(self, failure, *_):
        if not failure:
            os.listdir(self.folder)
            assert self.touches(), "the witness saw nothing of a real look"
        os.close(self.fd)


def twin(scant, files):
    """The outside has all the names that the workspace has, so a symlink would lead somewhere."""
    write(scant.workspace, files)
    write(scant.root / "outside", dict.fromkeys(files, SECRET))
    return Outside(scant.root / "outside")


@pytest.mark.parametrize("swapped", ["above", "above/project"])
def test_a_workspace_swapped_while_the_run_starts_is_refused(scant, swapped):
    """A door's secret-command runs after the workspace is checked, and before it is mounted."""
    with twin(scant, {"above/project/file": "inside\n"}) as outside:
        place = scant.workspace / swapped
        swap = f"mv {place} {place}.moved; mv {outside.decoy(swapped)} {place}; echo unused-secret"
        run = scant.run("--workspace", "above/project", "--door",
                        f"https://unused.test,to=127.0.0.1:1,secret-command={swap}",
                        "cat", "file", status=125)
        assert "became a symlink" in run.stderr and outside.touches() == []


@pytest.mark.slow_in_rig
def test_a_workspace_swapped_later_stays_the_one_that_was_named(scant):
    with twin(scant, {"sub/file": "inside\n"}) as outside:
        run = scant.spawn_sh("read go; cat sub/file; echo new > sub/file", "--apply")
        exchange(scant.workspace, decoy := outside.decoy())
        output, errors = run.communicate(b"go\n")
        assert (run.returncode, output) == (125, b"inside\n") and b"Put it back" in errors
        assert outside.touches() == []
    exchange(scant.workspace, decoy)
    scant("apply")
    assert (scant.workspace / "sub/file").read_text() == "new\n"


def test_what_the_guest_has_looked_up_leads_nowhere_once_it_is_swapped(scant):
    names = ["d/read", "d/append", "d/move", "d/unlisted/file", "d/unseen", "file", "moved/file"]
    with twin(scant, dict.fromkeys(names, "inside\n")) as outside:
        run = scant.spawn_sh("""stat d/read d/append d/move d/unlisted file moved > /dev/null
            echo seen; read go; set +e
            cat d/read d/unseen d/unlisted/* file moved/*; ls d/unlisted
            echo more >> d/append; mv d/move taken; mv moved elsewhere; echo new > d/added
            cat d/append taken elsewhere/*; echo done""")
        assert run.stdout.readline() == b"seen\n"
        for name in ("d", "file", "moved"):
            exchange(scant.workspace / name, outside.decoy(name))
        assert run.communicate(b"go\n")[0] == b"done\n"
        assert SECRET not in scant("diff").stdout
        assert "conflict" in scant("apply", status=1).stderr
        scant("apply", "--skip-conflicts")
        assert outside.touches() == []
    assert SECRET.encode() not in [data for _, data in survey(scant.workspace).values()]


@pytest.mark.slow_in_rig
def test_a_folder_that_is_swapped_without_pause_gives_nothing_away(scant):
    with twin(scant, {f"d/{number}/file": "inside\n" for number in range(100)}) as outside:
        run = scant.spawn_sh("""cd d; set -- *; echo listed; read go; set +e
            for n; do read line < $n/file && echo $line; echo more >> $n/file; done 2> /dev/null
            echo done""")
        assert run.stdout.readline() == b"listed\n"
        run.stdin.write(b"go\n")
        run.stdin.flush()
        decoy = outside.decoy("d")
        while run.poll() is None:
            exchange(scant.workspace / "d", decoy)
        assert set(run.communicate()[0].split()) - {b"inside"} == {b"done"}
        assert outside.touches() == []


def calls_in(trace):
    """Each traced call that names no file of the system, and how many of its name came by then."""
    counts = collections.Counter()
    for call, rest in re.findall(r"^(\w+)\((.*)", trace.read_text(), re.M):
        counts[call] += 1
        if not re.search(r'"/(usr|lib|etc|proc|dev)/', rest):
            yield call, counts[call]


def race_apply(trial, step, place, decoy, *words):
    """Has apply find `place` swapped from that step on. Returns its status."""
    tracer, process = stopped_apply(trial, *step, *words)
    there = process and os.path.lexists(place)
    if there:
        exchange(place, decoy)
    if process:
        os.kill(process, signal.SIGCONT)
    tracer.communicate()
    if there and place.is_symlink():
        exchange(place, decoy)
    return tracer.returncode


EVERY = [17, pytest.param(1, marks=pytest.mark.slow)]


@once
@pytest.mark.parametrize("every", EVERY)
def test_apply_raced_at_each_open_and_rename_stays_inside(scant, every):
    trial = Trial(scant)
    trial.reset()
    trial.apply_under("-e", "trace=openat2,renameat2,unlinkat", status=0)
    steps = list(calls_in(trial.trace))
    write(scant.root / "outside", dict.fromkeys(HOST, SECRET))
    statuses = set()
    with Outside(scant.root / "outside") as outside:
        for turn, name in enumerate(["sub", "dir", "gone", "source", ""]):
            for step in steps[turn * every // 5::every]:
                trial.reset()
                statuses.add(race_apply(trial, step, scant.workspace / name, outside.decoy(name)))
                assert outside.touches() == [], (name, step)
    assert statuses - {0} == {1, 125}


class Commits:
    """A run that made a commit, and a copy of its repository outside."""

    def __init__(self, scant):
        version = libc.syscall(444, None, 0, 1)  # landlock_create_ruleset, asked for its version
        if version < 2:
            pytest.skip("needs the Landlock of Linux 5.19")
        repository(scant.workspace, {"a": "one\n"})
        scant.sh(GUEST_GIT + "echo two > a; git commit -qam Second", "--tool", "git")
        shutil.copytree(scant.workspace, scant.root / "outside")
        self.scant, self.trace, self.git = scant, scant.root / "trace", scant.workspace / ".git"

    def reset(self):
        shutil.rmtree(self.git)
        shutil.copytree(self.scant.root / "outside/.git", self.git)


@once
def test_branch_writes_through_no_symlink_in_the_repository(scant):
    commits = Commits(scant)
    tip = scant.json("apply", "--branch", "topic/work", "-n")["commit"]
    write(scant.root / "outside", {"profile": "", "folder/file": ""})
    with Outside(scant.root / "outside") as outside:
        for link, target in [(f"objects/{tip[:2]}", "folder"), ("refs/heads/topic", "folder"),
                             ("logs/refs/heads/topic", "folder"),
                             ("logs/refs/heads/topic/work", "profile")]:
            commits.reset()
            place = Path(commits.git, link)
            place.parent.mkdir(exist_ok=True)
            if place.exists():
                continue  # one of the host's own objects shares the folder
            outside.decoy(target).rename(place)
            said = scant("apply", "--branch", "topic/work", status=125).stderr
            assert outside.touches(IN_READS) == [], link
            assert "symlink" in said and git(scant.workspace, "branch", "--list", "topic/*") == ""


@once
@pytest.mark.parametrize("every", EVERY)
def test_branch_raced_at_each_call_writes_nothing_outside(scant, every):
    commits = Commits(scant)
    scant.prefix = ["strace", "-o", str(commits.trace), "-e", "trace=openat,openat2,fsync"]
    scant("apply", "--branch", "work")
    scant.prefix = []
    statuses = set()
    with Outside(scant.root / "outside") as outside:
        for step in list(calls_in(commits.trace))[::-every]:
            commits.reset()
            statuses.add(race_apply(commits, step, commits.git, outside.decoy(".git"),
                                    "--branch", "work"))
            assert outside.touches(IN_READS) == [], step
    assert statuses - {0} == {125}
