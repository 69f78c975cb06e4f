"""Hosts that lack something: the choice of engine, the jail's refusal, and `scant doctor`."""
import json
import os
import platform
import subprocess
import time

import pytest

from harness import ENGINE, IN_RIG, wait_until
from processes import children


def with_dev(script):
    """A prefix that gives scant a /dev of its own, in which `script` puts a stand-in for kvm."""
    return ["unshare", "--user", "--map-root-user", "--mount", "sh", "-ec",
            "touch ../null; mount --bind /dev/null ../null; mount -t tmpfs dev /dev; "
            f'touch /dev/null; mount --bind ../null /dev/null; {script}; exec "$@"', "sh"]


def cpu_can_virtualize():
    with open("/proc/cpuinfo") as info:
        return platform.machine() == "aarch64" or bool({"vmx", "svm"} & set(info.read().split()))


def test_auto_falls_back_aloud_and_a_named_engine_never_does(scant):
    scant.prefix = with_dev("true")
    refused = scant("run", "--engine", "kvm", "true", status=125)
    assert "/dev/kvm is missing" in refused.stderr and "--engine qemu" in refused.stderr
    if ENGINE == "qemu":
        result = scant.run("--engine", "auto", "--quiet", "true")
        assert result.stderr.startswith("scant: using the slower qemu engine: /dev/kvm is missing")
        assert len(result.stderr.splitlines()) == 1
        record, = scant.records()
        assert record["engine"] == "qemu" and "is missing" in record["engine_fallback"]


def test_a_forbidden_kvm_is_explained(scant):
    scant.prefix = with_dev("touch /dev/kvm; chmod 0 /dev/kvm") + [
        "setpriv", "--bounding-set", "-dac_override"]
    assert "Join the kvm group" in scant("run", "--engine", "kvm", "true", status=125).stderr


def test_a_kvm_that_cannot_run_linux_is_known_without_a_boot(scant):
    scant.prefix = with_dev("touch /dev/kvm")
    message = "does not answer as KVM does" if cpu_can_virtualize() else "neither VT-x nor AMD-V"
    assert message in scant("run", "--engine", "kvm", "true", status=125).stderr
    assert scant.records() == []


@pytest.mark.kvm
def test_auto_takes_kvm_where_it_works(scant):
    assert scant.run("--engine", "auto", "true").stderr == ""
    assert (scant.records()[0]["engine"], scant.records()[0]["engine_fallback"]) == ("kvm", None)


@pytest.mark.once
def test_a_missing_qemu_is_explained(scant):
    result = scant.run("true", env={"PATH": "/nowhere"}, status=125)
    assert "which is not on PATH. Install QEMU" in result.stderr


def test_without_user_namespaces_nothing_runs(scant):
    scant.prefix = ["unshare", "--user", "--map-root-user", "sh", "-ec",
                    'echo 0 > /proc/sys/user/max_user_namespaces; exec "$@"', "sh"]
    remedy = "sudo sysctl -w user.max_user_namespaces="
    result = scant.run("echo", "ran", status=125)
    assert remedy in result.stderr and result.stdout == ""
    checks = {row["check"]: row for row in json.loads(scant("doctor", "--json", status=1).stdout)}
    assert checks["jail"]["verdict"] == "failed" and remedy in checks["jail"]["detail"]


@pytest.mark.once
@pytest.mark.parametrize("code, step, wrong_step", [
    ("ENOSYS", "CONFIG_SECURITY_LANDLOCK=y", "lsm="),
    ("EOPNOTSUPP", "lsm=landlock", "CONFIG_"),
    ("EPERM", "seccomp profile", "lsm=")])
def test_each_way_to_lack_landlock_has_its_own_advice(scant, code, step, wrong_step):
    scant.prefix = ["strace", "-f", "-o", "/dev/null", "-e", "trace=landlock_create_ruleset",
                    "-e", f"inject=landlock_create_ruleset:error={code}"]
    run = scant.run("echo", "ran", status=125)
    assert run.stdout == ""
    for said in (run.stderr, scant("doctor", status=1).stdout):
        assert step in said and wrong_step not in said


@pytest.mark.skipif(not IN_RIG, reason="sets the host's clock, so it runs only in a rig")
@pytest.mark.parametrize("engine", ["kvm", pytest.param("qemu", marks=pytest.mark.slow)])
def test_the_guests_clock_follows_a_jump_of_the_hosts(scant, engine):
    """A host that wakes tells its timers the same as one whose clock is set."""
    day = 24 * 3600
    process = scant.spawn_sh("while read x; do touch f; date +%s; stat -c %Y f; done",
                             "--engine", engine)
    for jump in (day, -day):
        time.clock_settime(time.CLOCK_REALTIME, time.time() + jump)

        def guest_agrees():
            process.stdin.write(b"\n")
            process.stdin.flush()
            seen = [int(process.stdout.readline()) for _ in ("clock", "file")]
            return all(abs(value - time.time()) < day / 2 for value in seen)
        wait_until(guest_agrees, "the guest's clock has followed")


@pytest.mark.kvm
@pytest.mark.skipif(platform.machine() != "x86_64", reason="only x86-64 has them")
def test_vcpus_that_wait_for_a_lock_give_way(scant):
    booted = scant.run("--cpus", "2", "--no-template", "--verbose", "true")
    assert "PV spinlocks enabled" in booted.stderr


@pytest.mark.slow_in_rig
def test_the_hosts_compiler_builds_a_program_cold_and_from_a_template(scant):
    (scant.workspace / "Makefile").write_text("LDLIBS = -lm\nroots: roots.o\n")
    for number, how in ((2, ["--no-template"]), (3, [])):
        (scant.workspace / "roots.c").write_text(
            "#include <math.h>\n#include <stdio.h>\n"
            f'int main(int n, char **v) {{ printf("%.4f", sqrt(n * {number})); }}\n')
        scant.run("--tool", "gcc", "--tool", "make", "--apply", *how, "make", "-B", "CC=gcc")
        assert scant.records()[-1]["template"] is (ENGINE == "kvm" and not how)
        assert subprocess.check_output(scant.workspace / "roots") == b"%.4f" % number ** 0.5


@pytest.mark.quick
def test_doctor_passes_a_working_host(scant):
    checks = {row["check"]: row for row in scant.json("doctor")}
    assert [checks[name]["verdict"] for name in ("engine", "jail", "kernel", "state")] == ["ok"] * 4
    assert checks["drill"]["verdict"] == "warning" and "scant drill" in checks["drill"]["detail"]


def test_every_helper_of_a_run_is_in_its_jail(scant):
    process = scant.spawn_sh("read x")
    helpers = children(process.pid)
    assert len(helpers) == (2 if ENGINE == "qemu" else 1)
    for pid in helpers:
        with open(f"/proc/{pid}/status") as lines:
            status = dict(line.strip().partition(":\t")[::2] for line in lines)
        assert (status["Seccomp"], status["NoNewPrivs"]) == ("2", "1")
        assert int(status["CapEff"], 16) == int(status["CapPrm"], 16) == 0
        assert status["NSpid"].split()[-1] == "1"
        for kind in ("user", "mnt", "net", "ipc", "pid"):
            assert os.readlink(f"/proc/{pid}/ns/{kind}") != os.readlink(f"/proc/self/ns/{kind}")
        with open(f"/proc/{pid}/limits") as limits:
            assert "Max core file size 0 0 bytes" in " ".join(limits.read().split())
        seen = set(os.listdir(f"/proc/{pid}/root"))
        if helpers[pid] == "scant-vmm":
            assert seen == {"workspace", "stage"}
        else:
            assert not seen & {"workspace", "stage", "home", "root", "proc", "dev", "bin"}
