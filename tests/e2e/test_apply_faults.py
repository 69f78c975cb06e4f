"""apply under crashes, failing disks and a host that races it. strace supplies each fault, at each
system call in turn, so the program under test has no hook for them."""
import collections
import os
import re
import shutil
import signal
from pathlib import Path

import pytest

from harness import wait_until
from trees import has_stage, survey, verdicts, write

pytestmark = pytest.mark.once

WRITING_CALLS = ("openat2,write,copy_file_range,fchmod,fsync,mkdirat,symlinkat,renameat,renameat2,"
                 "unlinkat")
HOST = {"edit": "old\n", "gone/a": "a\n", "dir/moved": "moved\n", "to-dir": "file\n",
        "to-file/x": "x\n", "sub/edit": "old\n", "source": "wanted by a held file\n"}
SCRIPT = """echo new > edit; echo new > sub/edit; rm -r gone to-dir to-file; mv dir renamed
            mkdir to-dir; echo y > to-dir/y; echo z > to-file; ln -s edit link; mv source .held"""


class Trial:
    """One staged run that can be applied again and again."""

    def __init__(self, scant):
        self.scant = scant
        write(scant.workspace, HOST)
        # A file with a second name is compared without its change time, so it can be put back.
        self.pristine = scant.root / "pristine"
        shutil.copytree(scant.workspace, self.pristine, copy_function=os.link)
        scant.sh(SCRIPT)
        self.record = scant.records()[-1]["folder"]
        self.saved = shutil.copytree(self.record, scant.root / "saved")
        self.trace = scant.root / "trace"
        self.before = survey(scant.workspace)
        self.apply_under("-e", f"trace={WRITING_CALLS}", status=0)
        self.after = survey(scant.workspace)
        self.steps = list(self.read_steps())

    def read_steps(self):
        """Each call that writes, as its name and how many of that name have come by then."""
        counts = collections.Counter()
        for call, rest in re.findall(r"^(\w+)\((.*)", self.trace.read_text(), re.M):
            counts[call] += 1
            if (call != "openat2" or "O_CREAT" in rest) and not re.match("[12],", rest):
                yield call, counts[call]

    def reset(self):
        for folder, source, copy in ((self.scant.workspace, self.pristine, os.link),
                                     (self.record, self.saved, shutil.copy)):
            shutil.rmtree(folder)
            shutil.copytree(source, folder, copy_function=copy)

    def apply_under(self, *words, status=None):
        self.scant.prefix = ["strace", "-o", str(self.trace), *words]
        try:
            return self.scant("apply", status=status)
        finally:
            self.scant.prefix = []

    def apply_with(self, fault, call, count):
        return self.apply_under("-e", f"trace={call}", "-e", f"inject={call}:{fault}:when={count}")

    def check_nothing_is_half_written(self):
        for path, state in survey(self.scant.workspace).items():
            assert ".scant-" in path or state in (self.before.get(path), self.after.get(path)), path
        assert (self.scant.workspace / "edit").exists()

    def check_a_second_apply_finishes(self):
        self.scant("apply")
        assert survey(self.scant.workspace) == self.after
        self.scant("apply", "--allow", ".held")
        assert (self.scant.workspace / ".held").read_text() == HOST["source"]
        assert not has_stage(self.scant)


@pytest.fixture
def trial(scant):
    made = Trial(scant)
    assert len(made.steps) > 50 and made.after["renamed/moved"][1] == b"moved\n"
    return made


def test_apply_killed_at_each_step_loses_nothing(trial):
    for step in trial.steps:
        trial.reset()
        assert trial.apply_with("signal=KILL", *step).returncode == -signal.SIGKILL, step
        trial.check_nothing_is_half_written()
        trial.check_a_second_apply_finishes()


def test_a_full_disk_at_each_step_leaves_all_or_nothing(trial):
    for step in trial.steps:
        trial.reset()
        result = trial.apply_with("error=ENOSPC", *step)
        if "Nothing was applied" in result.stderr:
            assert "No space left" in result.stderr
            assert survey(trial.scant.workspace) == trial.before, step
        else:
            assert result.returncode == 0 or "The changes are applied" in result.stderr, step
        trial.check_a_second_apply_finishes()


@pytest.mark.slow
def test_undoing_can_itself_be_killed_and_discard_undoes_too(trial):
    last_rename = max(step for step in trial.steps if step[0] == "renameat2")
    for call in ("renameat", "renameat2", "unlinkat"):
        for count in range(1, 8):
            trial.reset()
            trial.apply_with("signal=KILL", *last_rename)
            assert "interrupted" in trial.scant("diff", status=125).stderr
            trial.apply_with("signal=KILL", call, count)
            trial.check_nothing_is_half_written()
            trial.scant("discard")
            state = survey(trial.scant.workspace)
            assert state == trial.before or (call == "renameat" and state == trial.after)


def test_a_file_system_that_takes_no_rename_flags(trial):
    trial.reset()
    trial.apply_under("-e", "trace=renameat2", "-e", "inject=renameat2:error=EINVAL", status=0)
    assert survey(trial.scant.workspace) == trial.after


def test_an_edit_after_a_crash_is_kept_and_so_is_what_was_there_before(scant):
    write(scant.workspace, {"a": "old a\n", "b": "old b\n", "c": "old c\n"})
    scant.sh("for f in a b c; do echo guest > $f; done")
    scant.prefix = ["strace", "-o", "/dev/null", "-e", "inject=renameat2:signal=KILL:when=3"]
    scant("apply", status=-signal.SIGKILL)
    scant.prefix = []
    write(scant.workspace, {"a": "the user's own\n"})
    assert ".kept" in scant("apply", status=1).stderr
    assert sorted(data for _, data in survey(scant.workspace).values()) == [
        b"old a\n", b"old b\n", b"old c\n", b"the user's own\n"]
    assert verdicts(scant, "apply", "b", "c") == {"b": "apply", "c": "apply"}


def stopped_apply(trial, call, count, *words):
    """Starts an apply and returns it, and its process id, once it has stopped at that call. The
    id is None if it ended without making the call."""
    scant = trial.scant
    trial.trace.write_text("")
    scant.prefix = ["strace", "-o", str(trial.trace), "-e", f"trace={call}",
                    "-e", f"inject={call}:signal=STOP:when={count}"]
    tracer = scant.spawn("apply", *words)
    scant.prefix = []
    wait_until(lambda: "stopped by SIGSTOP" in trial.trace.read_text() or tracer.poll() is not None,
               "apply has stopped")
    if tracer.returncode is not None:
        return tracer, None
    return tracer, int(Path(f"/proc/{tracer.pid}/task/{tracer.pid}/children").read_text())


def test_the_host_racing_apply_at_each_rename_is_never_overwritten_or_escaped(trial):
    scant = trial.scant
    outside = scant.root / "outside"
    write(outside, {"edit": "outside\n"})
    untouched = survey(outside)
    for step in [("mkdirat", 1), *(step for step in trial.steps if "rename" in step[0])]:
        for race in ("symlink", "edit"):
            trial.reset()
            tracer, process = stopped_apply(trial, *step)
            assert "another scant" in scant("discard", status=125).stderr
            if race == "symlink":
                (scant.workspace / "sub").rename(scant.workspace / "sub-moved")
                (scant.workspace / "sub").symlink_to(outside)
            else:
                write(scant.workspace, {"saved": "the user's own\n"})
                (scant.workspace / "saved").rename(scant.workspace / "sub/edit")
            os.kill(process, signal.SIGCONT)
            tracer.communicate()
            assert tracer.returncode in (0, 125) and survey(outside) == untouched
            if race == "edit":
                assert (scant.workspace / "sub/edit").read_text() == "the user's own\n"


def interrupt_apply(scant):
    write(scant.workspace, {name: "old\n" for name in "abc"})
    scant.sh("for f in a b c; do echo new > $f; done")
    scant.prefix = ["strace", "-o", "/dev/null", "-e", "inject=renameat2:signal=KILL:when=2"]
    scant("apply", status=-signal.SIGKILL)
    scant.prefix = []
    return scant.records()[-1]["id"][:8]


def test_a_half_applied_workspace_takes_no_other_run_or_apply(scant):
    scant.sh("echo other > other", "--name", "earlier")
    run = interrupt_apply(scant)
    for refused in (scant.sh("true", status=125), scant("apply", "earlier", status=125),
                    scant("apply", "-n", "earlier", status=125)):
        assert f"`scant apply {run}` finishes it" in refused.stderr
    scant("apply", run)
    scant("apply", "earlier")
    assert scant.sh("ls -A; cat a b c").stdout == "a\nb\nc\nother\n" + "new\n" * 3


def test_a_half_applied_run_can_be_removed_once_its_workspace_is_gone(scant):
    run = interrupt_apply(scant)
    shutil.rmtree(scant.workspace)
    scant("discard", run, cwd=scant.root)
    scant("rm", run, cwd=scant.root)
    assert scant.records() == [] and not list(scant.state.glob("index/*"))
