"""Hosts that lack something: the choice of engine, the jail's refusal, and `scant doctor`."""
import json
import os
import platform

import pytest

from harness import ENGINE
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
