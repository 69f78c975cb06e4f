"""The libvirt engine, against a real libvirtd. Its QEMU is no child of scant, and must die too."""
import os
import select
import signal
import subprocess
import time
from pathlib import Path
from xml.etree import ElementTree

import pytest

import test_doors
import test_forks
import test_lasting
import test_review
import test_run
import test_snapshots
from agent_support import run_processes, state_of
from harness import EMULATION_NOTICE, ENGINE, PATIENCE, Scant, wait_until
from libvirt_support import QEMU_ID, USER_ID, Daemon, copy_build
from processes import Held, child_named
from test_switch import assert_nothing_left

pytest_plugins = ["agent_support", "door_support"]
pytestmark = pytest.mark.slow_in_rig

SPIN = "while :; do :; done"

# The core of the suite, again on this engine.
test_nothing_undeclared_exists = test_run.test_nothing_undeclared_exists_in_the_guest
test_streams_and_status = test_run.test_streams_arguments_and_status_pass_unchanged
test_two_cpus_and_no_workspace = test_run.test_root_cpus_and_no_workspace
test_a_guest_that_stops = test_run.test_a_guest_that_stops_ends_the_run
test_apply = test_review.test_only_the_honest_edit_is_applied
test_apply_while_it_runs = test_review.test_diff_and_apply_work_on_a_running_guest
test_a_door = test_doors.test_a_plain_client_finds_its_doors_and_nothing_else
test_a_rollback = test_snapshots.test_a_rollback_returns_memory_disk_and_stage_but_not_the_log
test_a_fork = test_forks.test_each_fork_is_a_run_of_its_own_and_sees_nothing_of_its_siblings
test_a_lasting_vm = test_lasting.test_kill_ends_every_command_and_leaves_nothing


@pytest.fixture
def scant(scant, libvirtd):
    return libvirtd.serve(scant)


def processes_with(word):
    found = []
    for path in Path("/proc").glob("[0-9]*/cmdline"):
        try:
            if word.encode() in path.read_bytes():
                found.append(int(path.parent.name))
        except OSError:
            continue
    return found


class Guest:
    """A run at work, and its QEMU, found from outside and killed afterwards if it still lives."""

    def __init__(self, scant, *needs, script=SPIN):
        self.scant = scant
        self.process = scant.spawn_sh(script, *needs)
        self.id = scant.records()[-1]["id"]
        self.qemu, = processes_with(f"-uuid\0{self.id}")
        self.pidfd = os.pidfd_open(self.qemu)
        self.helpers = Held(self.process.pid)
        self.client = child_named(self.process.pid, "scant-libvirt")

    def is_dead(self, patience=0):
        return bool(select.select([self.pidfd], [], [], patience)[0])

    def assert_stopped(self, reason, message):
        assert self.process.wait(PATIENCE) == 124 and self.is_dead()
        assert message in self.process.stderr.read().decode()
        assert self.scant.records()[-1]["stop"]["reason"] == reason
        self.helpers.assert_gone(patience=0)
        assert_nothing_left(self.scant)

    def __enter__(self):
        return self

    def __exit__(self, *_):
        if not self.is_dead():
            signal.pidfd_send_signal(self.pidfd, signal.SIGKILL)
        os.close(self.pidfd)


@pytest.fixture
def freeze(libvirtd):
    """Suspends libvirtd, so that it cannot be what stops a guest."""
    yield lambda: libvirtd.send_signal(signal.SIGSTOP)
    libvirtd.send_signal(signal.SIGCONT)


@pytest.mark.quick
def test_virsh_lists_the_run_and_its_destroy_is_a_stop(scant, libvirtd):
    with Guest(scant, "--apply", script="echo x > file; sync; echo synced; read x") as guest:
        assert guest.process.stdout.readline() == b"synced\n"
        assert guest.id in libvirtd.domains() and list(libvirtd.sockets.iterdir()) == []
        assert f"scant-{guest.id[:8]}" in libvirtd.virsh("list", "--transient", "--name").split()
        domain = ElementTree.fromstring(libvirtd.virsh("dumpxml", guest.id))
        assert domain.get("type") == ("kvm" if ENGINE == "kvm" else "qemu")
        assert domain.find("devices/serial") is not None and not domain.findall(".//interface")
        libvirtd.virsh("destroy", guest.id)
        guest.assert_stopped("destroy", "its domain was destroyed through libvirt")
    assert list(scant.workspace.iterdir()) == [] and "+x" in scant("diff").stdout


def test_emulation_is_never_silent_and_reach_says_what_confines_qemu(scant):
    said = scant.spawn("run", *scant.needs("--quiet", "true")).communicate()[1].decode()
    record, = scant.records()
    engine = scant.json("reach", *scant.needs())["engine"]
    emulated = not any(row["check"] == "kvm" and row["verdict"] == "ok"
                       for row in scant.json("doctor"))
    assert record["engine"] == engine["name"] == "libvirt" and record["status"] == 0
    assert said.startswith(EMULATION_NOTICE) == bool(record["engine_fallback"]) == emulated
    assert ("no security boundary" in engine["boundary"]) == emulated
    assert "outside scant's jail as you" in engine["boundary"]


def test_a_policy_allows_this_engine_only_by_name(scant):
    policy = scant.root / "policy.json"
    for engine, status in [("auto", 1), ("libvirt", 0)]:
        policy.write_text(scant("reach", "--engine", engine, "--emit").stdout)
        said = scant("reach", "--engine", "libvirt", "--within", policy, status=status).stdout
        assert ("outside the jail, is not allowed" in said) == bool(status)


def test_a_checkpoint_leaves_the_client_to_answer_libvirtd(scant, start):
    vm = start()
    vm.sh("echo one > file")
    asking = scant.spawn("apply", "-i")
    assert asking.stderr.read(5) == b"Apply"
    supervisor = run_processes(scant)[0]
    assert state_of(child_named(supervisor, "scant-vmm")) == "T"
    assert state_of(child_named(supervisor, "scant-libvirt")) != "T"
    asking.communicate(b"y\n")
    assert vm.sh("cat file").stdout == (scant.workspace / "file").read_text() == "one\n"


def test_a_domain_that_is_suspended_and_resumed_goes_on(scant, libvirtd):
    script = "read go; echo x > file; cat file /etc/passwd | head -n 1"
    with Guest(scant, script=script) as guest:
        libvirtd.virsh("suspend", guest.id)
        assert libvirtd.virsh("domstate", guest.id) == "paused"
        libvirtd.virsh("resume", guest.id)
        assert guest.process.communicate(b"go\n")[0] == b"x\n" and guest.process.returncode == 0


@pytest.mark.parametrize("victim", ["supervisor", "client"])
def test_the_kernel_kills_qemu_with_no_help_from_libvirtd_or_scant(scant, libvirtd, freeze,
                                                                   victim):
    with Guest(scant) as guest:
        freeze()
        guest.process.send_signal(signal.SIGSTOP)
        os.kill(guest.process.pid if victim == "supervisor" else guest.client, signal.SIGKILL)
        assert guest.is_dead(PATIENCE)
        if victim == "client":
            guest.process.send_signal(signal.SIGCONT)
            guest.assert_stopped("helper", "libvirt's client died of SIGKILL")
        else:
            guest.helpers.assert_gone()
            assert_nothing_left(scant)
    libvirtd.send_signal(signal.SIGCONT)
    wait_until(lambda: guest.id not in libvirtd.domains(), "libvirt has forgotten the domain")


def test_the_death_of_libvirtd_kills_the_guest_of_a_suspended_supervisor(scant, libvirtd):
    with Guest(scant) as guest:
        guest.process.send_signal(signal.SIGSTOP)
        libvirtd.kill()
        assert guest.is_dead(PATIENCE)
        guest.process.send_signal(signal.SIGCONT)
        guest.assert_stopped("helper", "the connection to libvirtd was lost")


@pytest.mark.parametrize("reason", ["kill", "kill-file"])
def test_the_switch_holds_qemu_itself(scant, freeze, reason):
    """With the client's pipes held open from here, only a signal to QEMU's own pidfd can end it."""
    with Guest(scant, "--kill-file", scant.root / "stop") as guest:
        pipes = [os.open(link, os.O_RDWR) for link in Path(f"/proc/{guest.client}/fd").iterdir()
                 if os.readlink(link).startswith("pipe:")]
        freeze()
        guest.process.send_signal(signal.SIGSTOP)
        if reason == "kill":
            scant("kill")
            assert guest.is_dead()
        else:
            # The warden wakes the supervisor, which would do its work for it. A tracer keeps it.
            with subprocess.Popen(["strace", "-o", "/dev/null", "-p", str(guest.process.pid), "-e",
                                   "inject=pidfd_send_signal:retval=0"],
                                  stderr=subprocess.PIPE) as tracer:
                assert b"attached" in tracer.stderr.readline()
                (scant.root / "stop").touch()
                try:
                    assert guest.is_dead(PATIENCE)
                finally:
                    tracer.terminate()
        guest.assert_stopped(reason, "was stopped")
        for pipe in pipes:
            os.close(pipe)


def test_qemus_cpu_time_counts(scant):
    assert "used up its CPU time" in scant.sh(SPIN, "--cpu-time", "2s", status=124).stderr


@pytest.mark.parametrize("number", [signal.SIGKILL, signal.SIGTERM])
def test_the_death_of_qemu_trips_the_switch(scant, number):
    with Guest(scant) as guest:
        os.kill(guest.qemu, number)
        guest.assert_stopped("helper", "QEMU died; libvirt's log")


def test_a_libvirtd_that_hangs_does_not_hold_up_the_timeout(scant, libvirtd, freeze):
    freeze()
    assert "it ran out of time" in scant.run("--timeout", "1s", "true", status=124).stderr
    assert list(libvirtd.sockets.iterdir()) == []


@pytest.mark.parametrize("starts", [6, pytest.param(90, marks=pytest.mark.slow)])
def test_starts_that_are_cut_short_leave_no_qemu(scant, libvirtd, starts):
    began = time.monotonic()
    scant.run("true")
    life = time.monotonic() - began
    for number in range(starts):
        process = scant.spawn("run", *scant.needs("sh", "-c", SPIN))
        time.sleep(life * ((number + 1) / starts) ** 2 / 2)
        [process.kill, process.terminate, libvirtd.kill][number % 3]()
        process.wait(PATIENCE)
        wait_until(lambda: not processes_with(f"{libvirtd.folder}/t,,"), "QEMU has gone")
        libvirtd.start()
    assert_nothing_left(scant)
    # What kill -9 leaves in that moment goes at a later start.
    left = libvirtd.sockets / "scant-libvirt-000000"
    left.mkdir()
    for folder in libvirtd.sockets.iterdir():
        os.utime(folder, (0, 0))
    scant.run("true")
    assert list(libvirtd.sockets.iterdir()) == []


@pytest.mark.parametrize("words, count", [
    (["--only", "kill-suspended", "--only", "supervisor-death", "--only", "destroy"], 3),
    pytest.param([], 24, marks=pytest.mark.slow),
])
def test_the_drill_passes(scant, words, count):
    result = scant.json("drill", "--engine", "libvirt", "--deadline", "60s", *words, status=None,
                        timeout=3000)
    assert [row["miss"] for row in result["scenarios"]] == [None] * count


@pytest.mark.once
def test_refusals_name_the_cause_and_the_next_step(scant, libvirtd):
    variable = "LIBVIRT_DEFAULT_URI"
    missing = f"qemu+unix:///session?socket={libvirtd.folder}/missing"
    for env, message in [
            ({variable: "test:///default"}, "a libvirtd of this host. Set it to qemu:///session"),
            ({variable: f"qemu:///embed?root={scant.root}"}, "a libvirtd of this host"),
            ({variable: missing}, "No such file or directory. Start libvirtd"),
            ({"TMPDIR": "/" + "x" * 100}, "too long for QEMU's sockets"),
            ({"TMPDIR": "/nowhere"}, "Set TMPDIR to a folder that you can write")]:
        said = scant.run("true", env=env, status=125).stderr
        assert message in said and len(said.splitlines()) == 1
    scant.prefix = ["unshare", "--user", "--map-root-user", "--pid", "--fork", "--mount-proc"]
    assert "could not be killed" in scant.run("echo", "ran", status=125).stderr


@pytest.mark.once
def test_a_system_daemon_runs_qemu_as_a_user_whom_scant_can_kill():
    if os.geteuid() != 0:
        pytest.skip("needs root, to start a system daemon")
    with Daemon("system") as daemon:
        for user, qemu_user, words in [(0, QEMU_ID, "as libvirt's user"),
                                       (USER_ID, USER_ID, "as you")]:
            root = daemon.folder / str(user)
            root.mkdir()
            scant = daemon.serve(Scant(root))
            copy_build(scant, root / "build")
            scant.env["XDG_CACHE_HOME"] = str(root / "cache")
            subprocess.run(["chown", "-R", f"{user}:{user}", root], check=True)
            scant.prefix = ["setpriv", f"--reuid={user}", f"--regid={user}", "--clear-groups"]
            try:
                assert words in scant.json("reach", *scant.needs())["engine"]["boundary"]
                with Guest(scant) as guest:
                    status = Path(f"/proc/{guest.qemu}/status").read_text()
                    assert f"Uid:\t{qemu_user}\t" in status and "Seccomp:\t2" in status
                    assert (root / "build/src/libexec/boot/kernel").stat().st_uid == user
                    daemon.send_signal(signal.SIGSTOP)
                    guest.process.kill()
                    assert guest.is_dead(PATIENCE)
                    daemon.send_signal(signal.SIGCONT)
            finally:
                scant.close()
