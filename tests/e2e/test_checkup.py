"""For a host that nobody has tried: `scant doctor --full`, and a failed boot's words."""
import getpass
import json
import platform
import socket

from harness import ENGINE
from libvirt_support import copy_build

pytest_plugins = ["door_support"]
GUEST_CHECKS = ["boot", "save", "template", "mount", "door", "switch"]


def break_the_boot(scant):
    """With no init to run, the kernel panics."""
    copy_build(scant, scant.root / "build")
    initramfs = scant.root / "build/src/libexec/boot/initramfs"
    content = initramfs.read_bytes()
    initramfs.unlink()
    initramfs.write_bytes(content.replace(b"init\0", b"gone\0", 1))


def assert_impersonal(scant, report):
    assert str(scant.root) not in report
    assert not {getpass.getuser(), socket.gethostname()} - {"root", "(none)"} & set(report.split())


def test_the_full_checkup_tries_each_part_and_leaves_nothing(scant, network):
    report = scant("doctor", "--full", "--json", "--engine", ENGINE,
                   env={"http_proxy": "http://127.0.0.1:9"}).stdout
    rows = {row["check"]: row for row in json.loads(report)}
    for name in GUEST_CHECKS:
        if ENGINE != "kvm" and name in ("save", "template"):
            assert rows[name]["verdict"] == "skipped"
        else:
            assert rows[name]["verdict"] == "ok" and rows[name]["ms"] > 0
    with open("/proc/cpuinfo") as info:
        model = next(line for line in info if line.startswith(("model name", "CPU part")))
    assert platform.release() in rows["host"]["detail"]
    assert model.partition(": ")[2].strip() in rows["host"]["detail"]
    assert_impersonal(scant, report)
    assert scant.records() == [] and list(scant.workspace.iterdir()) == []


def test_a_failed_boot_ends_with_the_kernels_last_lines(scant):
    break_the_boot(scant)
    said = scant.run("echo", "ran", status=125)
    lines = said.stderr.splitlines()
    assert said.stdout == "" and "scant doctor --full" in lines[-1]
    assert any("Kernel panic" in line for line in lines[:-1])

    report = scant("doctor", "--full", "--engine", ENGINE, status=1).stdout
    verdicts = dict(line.split()[:2] for line in report.split("\n\n")[0].splitlines())
    assert [verdicts[name] for name in GUEST_CHECKS] == ["failed"] + ["skipped"] * 5
    assert "Kernel panic" in report
    assert_impersonal(scant, report)
