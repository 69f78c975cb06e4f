"""What bounds a helper's share of the host: a delegated cgroup, and QEMU's own limits."""
import os
import resource
import subprocess
from pathlib import Path

import pytest

from harness import ENGINE, IN_RIG, wait_until
from processes import child_named

TOP = Path("/sys/fs/cgroup")
MIB = 1 << 20


@pytest.fixture
def delegated(scant):
    """As systemd makes one with Delegate=yes and DelegateSubgroup=main."""
    if not IN_RIG:
        pytest.skip("turns on the host's cgroup controllers, so it runs only in a rig")
    if not (TOP / "cgroup.procs").exists():
        subprocess.run(["mount", "-t", "cgroup2", "none", TOP], check=True)
    (TOP / "cgroup.subtree_control").write_text("+cpu +memory +pids")
    folder = TOP / scant.root.name
    (folder / "main").mkdir(parents=True)
    scant.prefix = ["sh", "-ec", 'echo 0 >"$0"; exec "$@"', str(folder / "main/cgroup.procs")]
    return folder


@pytest.mark.kvm
def test_a_delegated_cgroup_bounds_each_jailed_helper_and_none_is_left(scant, delegated):
    assert not scant.json("reach")["cgroup"]
    os.setxattr(delegated, "user.delegate", b"1")
    assert "one bounds" in scant("reach").stdout
    needs = ["--cpus", "1", "--memory", "128M", "--disk", "1G", "--stage-size", "1G"]
    guest = scant.spawn_sh("read x", *needs, "--door", "https://a.test")
    (group,) = delegated.glob("scant-run-*")
    members = (group / "cgroup.procs").read_text().split()
    assert sorted(Path(f"/proc/{pid}/comm").read_text() for pid in members) == [
        "scant-door\n", "scant-vmm\n"]
    assert [(group / name).read_text() for name in ("cpu.max", "pids.max")] == [
        "200000 100000\n", "1025\n"]
    bound = int((group / "memory.max").read_text())
    assert bound in ((128 + 2048) * MIB, (128 + 4096) * MIB)  # if the state is in memory
    name = scant.records()[0]["id"]
    assert scant.json("reach", name)["cgroup"]
    scant("snapshot", "save", name, "first")
    assert int((group / "memory.max").read_text()) == bound + 128 * MIB
    scant.run(*needs, "true")
    assert list(delegated.glob("scant-run-*")) == [group]
    guest.kill()
    guest.wait()
    wait_until(lambda: not (group / "cgroup.procs").read_text(), "its helpers are dead")
    scant.run(*needs, "true")
    assert not list(delegated.glob("scant-run-*"))


@pytest.mark.kvm
def test_a_named_cgroup_is_used_or_else_nothing_runs(scant, delegated):
    scant.run("true", env={"SCANT_CGROUP": str(delegated)})
    assert scant.log()[0]["cgroup"]
    for folder, said in ((delegated / "main", "processes of its own"), (scant.root, "version 2")):
        result = scant.run("echo", "ran", env={"SCANT_CGROUP": str(folder)}, status=125)
        assert said in result.stderr and not result.stdout


@pytest.mark.skipif(ENGINE != "qemu", reason="only that engine has QEMU in a jail")
def test_qemu_can_map_little_more_than_its_guests_memory(scant):
    guest = scant.spawn_sh("read x", "--cpus", "2", "--memory", "256M")
    qemu = child_named(guest.pid, "qemu")
    assert resource.prlimit(qemu, resource.RLIMIT_AS) == ((256 + 1024 + 32) * MIB,) * 2
    assert resource.prlimit(qemu, resource.RLIMIT_FSIZE) == (256 * MIB,) * 2
