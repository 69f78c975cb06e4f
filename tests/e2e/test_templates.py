"""Templates on the kvm engine, and memory that a guest gives back."""
import hashlib
import os
import struct
import time

import pytest

from harness import wait_until
from processes import child_named

pytestmark = pytest.mark.kvm
SEAL = 1  # a finished template's modification time
MACHINE_PART = 4  # of enum saved_part


@pytest.fixture
def templates(scant):
    scant.env["SCANT_TEMPLATE_DIR"] = str(scant.root / "templates")
    return scant.root / "templates"


def test_clones_share_no_randomness_identity_or_secret(scant, templates):
    (scant.workspace / "file").write_text("workspace-words")
    script = ("head -c 16 /dev/urandom | xxd -p; cat /proc/sys/kernel/random/boot_id; date +%s; "
              "taskset -c 1 sleep 0.1; cat file > /tmp/command-words; ls /tmp | wc -l")
    outputs = [scant.sh(script, "--cpus", "2", "--env", "KEY=secret-words").stdout.split()
               for _ in range(3)]
    assert [record["template"] for record in scant.records()[1:]] == [True] * 2
    for column in (0, 1):
        assert len({output[column] for output in outputs}) == 3
    assert abs(int(outputs[-1][2]) - time.time()) < 600
    assert [output[3] for output in outputs] == ["1"] * 3
    template, = templates.iterdir()
    content = template.read_bytes()
    assert b"Linux version" in content and b"-words" not in content


def test_a_template_fits_one_size_and_can_be_turned_off(scant, templates):
    scant.run("--no-template", "true")
    assert not templates.exists() and scant.records()[0]["template"] is False
    templates.mkdir()
    for number in range(16):
        (templates / f"old{number}").touch()
        os.utime(templates / f"old{number}", (1000 + number, SEAL))
    scant.run("true")
    assert int(scant.sh("head -n 1 /proc/meminfo", "--memory", "128M").stdout.split()[1]) < 131072
    names = {path.name for path in templates.iterdir()}
    assert len(names) == 16 and not names & {"old0", "old1"}


def test_a_damaged_template_is_thrown_away(scant, templates):
    def overwrite(offset, reseal):
        template, = templates.iterdir()
        with open(template, "r+b") as file:
            file.seek(offset)
            file.write(b"\xcc" * (12 << 20 if offset > 1 << 20 else 64))
        if reseal:
            os.utime(template, (SEAL, SEAL))
        return template.stat().st_ino

    scant.run("true")
    damaged = overwrite(4 << 20, reseal=False)
    assert scant.run("echo", "ran").stdout == "ran\n"
    assert [path.stat().st_ino != damaged for path in templates.iterdir()] == [True]

    overwrite(MACHINE_PART * 80 + 16, reseal=True)
    result = scant.run("echo", "ran")
    assert result.stdout == "ran\n" and "The next run makes another" in result.stderr
    assert scant.records()[-1]["template"] is False and list(templates.iterdir()) == []


def test_a_template_that_cannot_be_restored_is_reported_once_and_not_made_again(scant, templates):
    scant.run("true")
    template, = templates.iterdir()
    with open(template, "r+b") as file:  # a sound file, with less than KVM needs of a vCPU
        row = struct.Struct("2Q64s")
        file.seek(MACHINE_PART * row.size)
        offset, size, _ = row.unpack(file.read(row.size))
        digest = hashlib.sha256(os.pread(file.fileno(), size - 8, offset)).hexdigest().encode()
        file.seek(MACHINE_PART * row.size)
        file.write(row.pack(offset, size - 8, digest))
    os.utime(template, (SEAL, SEAL))

    first = scant.run("echo", "ran")
    note, = templates.iterdir()
    assert first.stdout == "ran\n" and first.stderr.count("the template failed") == 1
    assert f"until you remove {note}" in first.stderr
    assert [event["event"] for event in scant.log()].count("template") == 1
    assert scant.run("--memory", "128M", "true").stderr == ""
    assert "booting without a template" in scant.run("--verbose", "true").stderr
    assert list(templates.iterdir()) == [note]
    for record in scant.records()[1:]:
        assert record["template"] is False and os.readlink(note) in record["template_fallback"]
    note.unlink()
    scant.run("true")
    assert scant.records()[-1]["template"] is True


def test_first_use_by_several_runs_at_once(scant, templates):
    runs = [scant.spawn("run", *scant.needs("echo", number)) for number in range(3)]
    assert [run.communicate() for run in runs] == [(b"%d\n" % n, b"") for n in range(3)]
    assert len(list(templates.iterdir())) == 1


def test_memory_that_the_guest_frees_goes_back_to_the_host(scant):
    process = scant.spawn_sh("fallocate -l 100m /dev/shm/f; dd if=/dev/zero of=/dev/shm/f bs=1M "
                             "count=100 conv=notrunc; echo used; read x; rm /dev/shm/f; read x")
    assert process.stdout.readline() == b"used\n"
    vmm = child_named(process.pid, "scant-vmm")

    def private_mib():
        with open(f"/proc/{vmm}/status") as lines:
            return next(int(line.split()[1]) for line in lines if "RssAnon" in line) >> 10

    before = private_mib()
    assert before >= 100
    process.stdin.write(b"\n")
    process.stdin.flush()
    wait_until(lambda: private_mib() < before - 70, "the memory is given back")
