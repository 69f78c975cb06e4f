"""The arm64 machine: its device tree, its kernel's loader, and its interrupt controllers."""
import gzip
import shutil
import subprocess
from pathlib import Path

import pytest

from harness import BUILD

pytestmark = pytest.mark.arm64
DAMAGED = "the guest kernel is damaged"


def host_gic():
    return 3 if "GICv3" in Path("/proc/interrupts").read_text() else 2


@pytest.fixture
def kernel(scant):
    """Gives scant a copy of its build, and returns the path of the kernel in that."""
    copy = scant.root / "build"
    libexec, original = copy / "src/libexec", BUILD / "src/libexec"
    shutil.copytree(original / "boot", libexec / "boot")
    for path in original.iterdir():
        if path.name == "scant-vmm":
            shutil.copy(path, libexec)
        elif path.is_file():
            (libexec / path.name).symlink_to(path)
    scant.program = Path(shutil.copy(scant.program, copy))
    return libexec / "boot/kernel"


@pytest.mark.kvm
def test_dtc_reads_the_device_tree_without_a_warning(scant):
    tree = scant.run("--root", "--cpus", "2", "cat", "/sys/firmware/fdt", text=False).stdout
    result = subprocess.run(["dtc", "-I", "dtb", "-O", "dts"], input=tree, capture_output=True)
    assert (result.returncode, result.stderr) == (0, b"")
    source = result.stdout.decode()
    assert source.count('enable-method = "psci"') == 2 and source.count('"virtio,mmio"') == 4
    assert {2: '"arm,cortex-a15-gic"', 3: '"arm,gic-v3"'}[host_gic()] in source


def test_a_kernel_may_be_compressed(scant, kernel):
    kernel.write_bytes(gzip.compress(kernel.read_bytes(), 1))
    assert scant.run("--no-template", "uname", "-m").stdout == "aarch64\n"


@pytest.mark.kvm
def test_a_damaged_kernel_is_refused(scant, kernel):
    start = kernel.read_bytes()[:1 << 16]
    packed = gzip.compress(start)

    def with_field(offset, value):
        return start[:offset] + value.to_bytes(8, "little") + start[offset + 8:]

    for why, content in {
        "empty": b"",
        "no magic": with_field(56, 0),
        "placed outside memory": with_field(8, 1 << 63),
        "larger than memory": with_field(16, 1 << 29),
        "longer than it says": with_field(16, 4096),
        "big-endian": with_field(24, 1),
        "a stream cut short": packed[:len(packed) // 2],
        "a stream with a wrong checksum": packed[:-8] + bytes(4) + packed[-4:],
    }.items():
        kernel.write_bytes(content)
        assert DAMAGED in scant.run("--no-template", "true", status=125).stderr, why


@pytest.mark.kvm
def test_the_last_vcpu_takes_interrupts_after_a_template(scant):
    """GICv2 serves 8 at most. With GICv3, the 17th is the first of a second cluster."""
    count = {2: 8, 3: 17}[host_gic()]
    # With GICv2, a guest that is paused in a call between its vCPUs is not saved.
    for _ in range(4):
        result = scant.sh(f"nproc; taskset -c {count - 1} sleep 0.1", "--cpus", count)
        assert result.stdout == f"{count}\n"
        if scant.records()[-1]["template"]:
            break
    assert scant.records()[-1]["template"]
    if host_gic() == 2:
        assert "at most 8 vCPUs. Lower --cpus" in scant.run("--cpus", 9, "true", status=125).stderr
