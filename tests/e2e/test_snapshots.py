"""Snapshots: rolling back to one, keeping one, and what a failed save leaves."""
import fcntl
import json
import os
import random
import signal
import time

import pytest

from agent_support import Machine, run_processes, supervisors
from disks import PrivateDisk
from harness import ENGINE, PATIENCE, wait_until
from processes import Orphanage, assert_nothing_left, files_under
from trees import git, repository, write

pytest_plugins = ["agent_support"]

HAS_MEMORY = ENGINE == "kvm"
STATE = "cat /tmp/disk file; ls"


def test_a_rollback_returns_memory_disk_and_stage_but_not_the_log(scant, start):
    write(scant.workspace, {"file": "host\n", "gone": ""})
    vm = start()
    vm.sh("echo one | tee /tmp/disk file /dev/shm/memory; sleep 999 >/dev/null 2>&1 &")
    assert ("boots afresh" in vm.save("first").stderr) != (scant.engine == "kvm")
    for _ in range(2):
        vm.sh("echo two | tee -a /tmp/disk file /dev/shm/memory >new; rm gone; pkill sleep || :")
        running = vm.spawn_sh("echo ready; sleep 999")
        scant("rollback", vm.id, "first")
        assert running.wait(PATIENCE) == 137
        assert vm.sh(STATE).stdout == "one\none\nfile\ngone\n"
        assert vm.changes() == {"file": "modified"}
    if scant.engine == "kvm":
        assert vm.sh("cat /dev/shm/memory; pgrep sleep | wc -l").stdout == "one\n1\n"
    assert [event["event"] for event in vm.log()].count("rollback") == 2
    scant("kill", vm.id)
    assert scant.json("verify", vm.id)["complete"] and vm.changes() == {"file": "modified"}
    assert scant.json("snapshot", "ls") == []
    assert_nothing_left(scant)


def test_what_was_applied_since_a_snapshot_stays_and_is_no_conflict(scant, start):
    write(scant.workspace, {"file": "host\n", "other": "host\n"})
    vm = start()
    vm.sh("echo early >other")
    vm.save("first")
    vm.sh("echo applied | tee file >new")
    scant("apply", vm.id, "file", "new")
    scant("rollback", vm.id, "first")
    assert vm.sh("cat file new other; echo more >>file").stdout == "applied\napplied\nearly\n"
    assert vm.changes() == {"file": "modified", "other": "modified"}
    scant("apply", vm.id)
    assert (scant.workspace / "file").read_text() == "applied\nmore\n"


def test_a_kept_snapshot_outlasts_its_run_until_it_is_removed(scant, start):
    write(scant.workspace, {"file": "host\n", "theirs": "old\n"})
    vm = start()
    vm.sh("echo private-words | tee /tmp/disk file /dev/shm/memory; cat theirs")
    vm.save("ready", "--keep")
    scant("kill", vm.id)
    scant("rm", "--force", vm.id)
    assert [(item["name"], item["kept"], item["memory"]) for item in scant.json("snapshot", "ls")
            ] == [("ready", True, HAS_MEMORY)]
    for name in files_under(scant.state):
        assert b"private-words" not in (scant.state / name).read_bytes()

    write(scant.workspace, {"theirs": "newer\n"})
    script = "cat /tmp/disk file theirs; echo later | tee /tmp/disk >file; ls /dev/shm"
    for _ in range(2):
        result = scant.sh(script, "--from", "ready")
        assert result.stdout == "private-words\n" * 2 + "newer\n" + "memory\n" * HAS_MEMORY
        assert ("booting afresh" in result.stderr) != HAS_MEMORY
    assert scant.log()[0]["origin"]["snapshot"] == "ready"
    result = scant.sh("cat /tmp/disk", "--from", "ready", "--memory", "192M")
    assert result.stdout == "private-words\n" and "booting afresh" in result.stderr
    scant.sh("refute cat theirs; test -s file", "--from", "ready", "--hide", "theirs")
    for more in (["--door", "https://api.test"], ["--root"], ["--memory", "512M"]):
        assert "ready" in scant.run("--from", "ready", *more, "true", status=125).stderr

    with open(scant.state / "snapshots/ready/key", "rb", buffering=0) as key:
        secret = key.read()
        scant("snapshot", "rm", "ready")
        assert os.pread(key.fileno(), len(secret), 0) != secret
    assert "no snapshot called ready" in scant.run("--from", "ready", "true", status=125).stderr
    assert files_under(scant.state / "snapshots") == []


@pytest.mark.once
def test_a_folder_that_was_moved_or_written_in_cannot_be_hidden_later(scant, start):
    write(scant.workspace, {"moved/a": "", "written/a": ""})
    vm = start()
    vm.sh("mv moved other; : >written/b")
    vm.save("ready", "--keep")
    for name in ("moved", "written"):
        assert f"changes to {name}, which this run hides" in scant.run(
            "--from", "ready", "--hide", name, "true", status=125).stderr


@pytest.mark.once
def test_a_rollback_outlasts_an_env_file_that_git_has_dropped(scant, start):
    repository(scant.workspace, {".env.example": "old\n"})
    vm = start()
    vm.sh("echo new >>.env.example")
    vm.save("ready")
    git(scant.workspace, "rm", "-q", "--cached", ".env.example")
    scant("rollback", vm.id, "ready")
    assert vm.sh("cat .env.example").stdout == "old\nnew\n"


@pytest.mark.once
def test_mistakes_are_named_and_damage_is_found(scant, start):
    vm = start()
    vm.save("first", "--keep")
    for words, said in (
            (("snapshot", "save", vm.id, "first"), "called first already"),
            (("snapshot", "save", vm.id, "../x"), "name"),
            (("snapshot", "save", vm.id), "usage"),
            (("snapshot", "rm", "other"), "no snapshot called other"),
            (("rollback", vm.id, "other"), "no snapshot called other"),
            (("fork", vm.id, "--from", "other"), "no snapshot called other"),
            (("fork", vm.id, "--count", "257"), "256")):
        assert said in scant(*words, status=125).stderr
    scant("snapshot", "rm", vm.id, "first")
    assert scant.json("snapshot", "ls", vm.id) == []
    data = scant.state / "snapshots/first/data"
    whole = data.read_bytes()
    data.chmod(0o600)
    for damaged in (whole[:-40], whole[:99] + bytes([whole[99] ^ 1]) + whole[100:]):
        data.write_bytes(damaged)
        assert "damaged" in scant.run("--from", "first", "true", status=125).stderr
    scant.spawn_sh("sleep 999", "--name", "own")
    scant("snapshot", "save", "own", "first")
    assert "Make a fork instead" in scant("rollback", "own", "first", status=125).stderr


def test_a_full_disk_leaves_no_half_snapshot_and_the_run_goes_on(scant, start):
    disk = PrivateDisk(scant, scant.state.parent, "256m")
    vm = start()
    vm.sh("head -c 2000000 /dev/urandom >/tmp/disk; echo one >file; sync")
    disk.leave(1 << 20)
    assert "No space left" in vm.save("first", "--keep", status=125).stderr
    assert scant.json("snapshot", "ls") == [] and files_under(disk.folder / "scant/snapshots") == []
    disk.empty()
    vm.save("first", "--keep")
    assert scant.sh("cat file", "--from", "first").stdout == "one\n"


@pytest.mark.parametrize("kills", [4, pytest.param(200, marks=pytest.mark.slow)])
def test_a_kill_at_any_moment_of_a_save_leaves_a_whole_snapshot_or_nothing(scant, start, kills):
    chance, span = random.Random(kills), None
    with Orphanage() as orphanage:
        for number in range(-1, kills):
            vm = start()
            vm.sh("head -c 1000000 /dev/urandom | tee /tmp/disk /dev/shm/memory >file")
            victims, began = run_processes(scant), time.monotonic()
            saving = scant.spawn("snapshot", "save", vm.id, "kept", "--keep")
            if span:
                time.sleep(chance.uniform(0, span))
                victim = (saving.pid, victims[0], chance.choice(victims[1:]), None)[number % 4]
                if victim:
                    os.kill(victim, signal.SIGKILL)
                else:
                    scant("kill", vm.id)
            status = saving.wait(PATIENCE)
            span = span or time.monotonic() - began
            if number % 4 == 0:
                vm.sh("cmp file /tmp/disk")
            scant("kill", "--all")
            wait_until(lambda: not supervisors(scant), "the run is closed")
            orphanage.assert_empty()
            is_kept = bool(scant.json("snapshot", "ls"))
            assert is_kept or status != 0
            if is_kept:
                scant.sh("test -s file; cmp file /tmp/disk", "--from", "kept")
                scant("snapshot", "rm", "kept")
            assert_nothing_left(scant)
            scant("rm", "--force", *(record["id"] for record in scant.records()))


class Member:
    """A run, with a model of its files and of those in each of its snapshots."""

    def __init__(self, vm, files, depth):
        self.vm, self.files, self.depth, self.snapshots = vm, dict(files), depth, {}

    def write(self, chance, word):
        script = ""
        for _ in range(chance.randint(1, 4)):
            folder = chance.choice(["/workspace", "/tmp/disk"] + ["/dev/shm"] * HAS_MEMORY)
            path, other = (f"{folder}/f{chance.randrange(5)}" for _ in range(2))
            act = chance.choice(["new", "add", "add", "move", "remove"] if path in self.files
                                else ["new"])
            if act in ("new", "add"):
                self.files[path] = self.files.get(path, "") * (act == "add") + word
                script += f"printf {word} {'>' if act == 'new' else '>>'}{path}; "
            elif act == "remove":
                del self.files[path]
                script += f"rm {path}; "
            elif path != other:
                self.files[other] = self.files.pop(path)
                script += f"mv {path} {other}; "
        self.vm.sh(script + "true")

    def check(self, host):
        """Reads past the guest's caches, and the stage from the host too."""
        lines = self.vm.sh("sync; echo 3 | sudo tee /proc/sys/vm/drop_caches >/dev/null; "
                           "grep -r . /workspace /tmp/disk /dev/shm || :").stdout.split()
        assert dict(line.split(":") for line in lines) == self.files
        assert set(self.vm.changes()) == {
            os.path.basename(path) for path in {*host, *self.files}
            if path.startswith("/workspace") and host.get(path) != self.files.get(path)}


@pytest.mark.parametrize("seed", [pytest.param(1, marks=[] if HAS_MEMORY else pytest.mark.slow),
                                  *(pytest.param(n, marks=pytest.mark.slow) for n in range(2, 6))])
def test_random_trees_of_snapshots_forks_and_rollbacks_match_a_model(scant, start, seed):
    """A member's depth is the number of snapshots that it stands on. 32 start a new chain."""
    chance = random.Random(seed)
    write(scant.workspace, {"f0": "host", "f1": "host"})
    host = {"/workspace/f0": "host", "/workspace/f1": "host"}
    family = [Member(start("--sudo", "--memory", "128M"), host, 0)]
    family[0].vm.sh("mkdir /tmp/disk")
    step = 0
    while max(member.depth for member in family) < (20 if seed == 1 else 40):
        step += 1
        member = max(family, key=lambda m: m.depth) if chance.random() < 0.75 else chance.choice(
            family)
        member.write(chance, f"w{step}.")
        # A long walk goes back less far, so that it gets to its depth.
        recent = list(member.snapshots)[-64 if step < 100 else -3:]
        act, name = chance.random(), chance.choice([None, *recent])
        files, depth = member.snapshots[name] if name else (member.files, member.depth + 1)
        if act < 0.15 and len(family) < 6:
            family.append(Member(*member.vm.fork(1, *["--from", name] * bool(name)), files, depth))
            member.depth += not name
        elif act < 0.25 and name:
            scant("rollback", member.vm.id, name)
            member.files, member.depth = dict(files), depth
            member.check(host)
        elif act < 0.3 and name or len(member.snapshots) == 64:
            name = name or min(member.snapshots)
            scant("snapshot", "rm", member.vm.id, name)
            del member.snapshots[name]
        else:
            member.vm.save(f"s{step}")
            member.depth += 1
            member.snapshots[f"s{step}"] = dict(member.files), member.depth
    assert len(family) > 1
    for member in family:
        member.check(host)
    scant("kill", family[0].vm.id)
    wait_until(lambda: scant.json("ps") == [], "each member has written its end")
    assert_nothing_left(scant)


@pytest.mark.kvm
def test_a_guest_is_saved_in_the_middle_of_its_work_on_two_cpus(scant, start):
    vm = start("--cpus", "2")
    vm.sh("""for place in /workspace /tmp; do (
        cd $place; i=0
        until [ -e /dev/shm/stop ]; do i=$((i + 1)); echo $i >>count; echo $i >f; mv f g; sync; done
        seq $i | cmp - count && echo $i | cmp - g && echo sound >/dev/shm/${place#/}
        echo >/dev/shm/${place#/}.done) >/dev/null 2>&1 & done""")
    vm.save("first")
    forks = [fork for _ in range(2) for fork in vm.fork()]
    scant("rollback", vm.id, "first")
    for member in (vm, *forks):
        assert member.sh("cd /dev/shm; touch stop; until [ -e tmp.done -a -e workspace.done ]; "
                         "do sleep 0.1; done; cat tmp workspace").stdout == "sound\n" * 2


@pytest.mark.kvm
def test_a_kept_snapshot_from_another_cpu_boots_on_its_disk_and_stage(scant, start):
    vm = start()
    vm.sh("echo one | tee /tmp/disk file /dev/shm/memory")
    vm.save("ready", "--keep")
    about = scant.state / "snapshots/ready/about.json"
    text = about.read_text()
    about.unlink()
    about.write_text(text.replace(json.loads(text)["host"], "0" * 64))
    again = Machine(scant, "--from", "ready")
    assert again.sh(STATE + " /dev/shm").stdout == "one\none\n"
    assert again.changes() == {"file": "added"}


def test_what_is_saved_is_open_for_writing_nowhere_and_a_rollback_restores_its_files(scant, start):
    vm = start()
    vm.sh("echo one | tee /tmp/disk >file; sync")
    vm.save("first")
    (stored,) = scant.state.glob("runs/*/stage/[0-9]*")
    with open(stored, "rb") as file:
        fcntl.fcntl(file, fcntl.F_SETLEASE, fcntl.F_RDLCK)
    stored.unlink()
    stored.write_text("two\n")
    scant("rollback", vm.id, "first")
    assert stored.read_text() == "one\n"


@pytest.mark.once
def test_a_policy_cannot_be_widened_behind_a_kept_snapshot(scant, start):
    policy = scant.root / "policy.json"
    policy.write_text('{"door": ["https://api.test"]}')
    vm = start("--ask", "--ask-within", policy)
    vm.save("first", "--keep")
    policy.write_text('{"door": ["https://api.test", "https://other.test"]}')
    assert "other.test" in scant.run("--from", "first", "--ask", "--ask-within", policy, "true",
                                     status=125).stderr
