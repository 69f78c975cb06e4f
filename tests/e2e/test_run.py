"""`scant run`: what the guest has, its streams, its statuses and its limits."""
import hashlib
import json
import os
import random
import signal
import threading
import time

import pytest

from processes import child_named

MIB = 1 << 20


@pytest.mark.quick
def test_nothing_undeclared_exists_in_the_guest(scant):
    outside = scant.root / "outside.txt"
    outside.write_text("host secret")
    (scant.workspace / "absolute").symlink_to(outside)
    (scant.workspace / "relative").symlink_to("../outside.txt")
    (scant.workspace / "file").write_text("mine\n")
    result = scant.sh(
        f"""ls /sys/class/net; id -un; pwd; cat file; env | sort | xargs
        cat absolute relative {outside} ../outside.txt 2>&1 | grep -c 'No such file'
        grep -c virtiofs /proc/mounts; ls -A /home/guest | wc -l; date +%s""",
        "--env", "GIVEN=a=b", "--env", "COPIED", env={"COPIED": "yes", "PRIVATE": "no"})
    *lines, now = result.stdout.splitlines()
    assert lines == [
        "lo", "guest", "/workspace", "mine",
        "COPIED=yes GIVEN=a=b HOME=/home/guest LANG=C.UTF-8 "
        "PATH=/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin "
        "PWD=/workspace SHLVL=1 USER=guest",
        "4", "1", "0"]
    assert abs(int(now) - time.time()) < 600
    assert result.stderr == ""


@pytest.mark.quick
def test_streams_arguments_and_status_pass_unchanged(scant):
    every_byte = bytes(range(256)) * 3
    script = 'cat; printf "[%s]" "$@" >/dev/stderr; exit 42'
    result = scant.run("sh", "-c", script, "sh", "", "a b", "$HOME", "--quiet", "é\n",
                       input=every_byte, text=False, status=42)
    assert result.stdout == every_byte
    assert result.stderr == "[][a b][$HOME][--quiet][é\n]".encode()


def pipe_through_cat(scant, size, slow):
    process = scant.spawn("run", *scant.needs("cat"))
    sent, received = hashlib.sha256(), hashlib.sha256()

    def feed():
        block = random.Random(1).randbytes(MIB)
        for number in range(size // MIB):
            data = number.to_bytes(4, "big") + block[4:]
            sent.update(data)
            process.stdin.write(data)
        process.stdin.close()

    feeder = threading.Thread(target=feed)
    feeder.start()
    count = 0
    while data := process.stdout.read(MIB):
        received.update(data)
        count += len(data)
        # Long enough for every buffer on the way to fill, at the start and as the command exits.
        if slow and count in (MIB, size - MIB):
            time.sleep(2)
    feeder.join()
    assert (process.wait(), count, received.digest()) == (0, size, sent.digest())


def test_a_slow_reader_gets_every_byte(scant):
    pipe_through_cat(scant, 8 * MIB, slow=True)


@pytest.mark.slow
@pytest.mark.parametrize("slow", [False, True])
def test_256_mib_come_back_identical(scant, slow):
    pipe_through_cat(scant, 256 * MIB, slow)


def test_a_reader_that_goes_gives_the_command_sigpipe(scant):
    process = scant.spawn_sh("exec yes")
    process.stdout.close()
    assert process.wait() == 128 + signal.SIGPIPE


def test_output_that_cannot_be_written_is_a_failure(scant):
    with open("/dev/full", "wb") as full:
        process = scant.spawn("run", *scant.needs("echo", "lost"), stdout=full)
    assert process.wait() == 125
    assert b"write the command's stdout: No space left" in process.stderr.read()


def test_signals_reach_the_command_and_leftovers_do_not_hold_the_run(scant):
    process = scant.spawn_sh("sleep 1000 & trap 'echo got; kill -TERM $$' USR1; echo set; wait")
    assert process.stdout.readline() == b"set\n"
    process.send_signal(signal.SIGUSR1)
    assert process.stdout.read() == b"got\n"
    assert process.wait() == 128 + signal.SIGTERM


@pytest.mark.parametrize("program, status, message", [
    ("ls -l", 127, "ls -l: no such program in the guest. For a shell's line, use: sh -c"),
    ("gcc", 127, "gcc: command not found in the guest. Add the host's with --tool gcc"),
    ("./plain", 126, "./plain: cannot be run: Permission denied"),
    ("./script", 126, "./script: its interpreter is not in the guest"),
])
def test_a_command_that_cannot_start(scant, program, status, message):
    (scant.workspace / "plain").write_text("echo hello\n")
    (scant.workspace / "script").write_text("#!/usr/bin/perl\n")
    (scant.workspace / "script").chmod(0o755)
    assert message in scant.run(program, status=status).stderr


@pytest.mark.once
def test_a_script_cannot_have_a_folder_advised_as_its_tool(scant):
    (scant.workspace / "script").write_text(f"#!{scant.home}\n")
    (scant.workspace / "script").chmod(0o755)
    assert str(scant.home) not in scant.run("./script", status=126).stderr


def test_root_cpus_and_no_workspace(scant):
    result = scant.sh("id -u; pwd; nproc; grep -c virtiofs /proc/mounts || true; "
                      "for cpu in 0 1 2; do taskset -c $cpu true; done",
                      "--root", "--cpus", "3", "--no-workspace")
    assert result.stdout.split() == ["0", "/root", "3", "0"]


@pytest.mark.slow_in_rig
def test_memory_above_4_gib_is_used(scant):
    # The kernel fills the highest zone first, so the file and the buffers of the disk lie there.
    result = scant.sh("""grep MemTotal /proc/meminfo; head -c 4m /dev/urandom > /dev/shm/a
        dd if=/dev/shm/a of=/tmp/b bs=1M oflag=direct; dd if=/tmp/b bs=1M iflag=direct |
        cmp - /dev/shm/a; grep -E -e '-1[0-9a-f]{8} ' /proc/iomem""",
                      "--memory", "4200M", "--root", "--no-template")
    assert int(result.stdout.split()[1]) > 4000 * 1024
    assert "System RAM" in result.stdout


def test_a_read_only_workspace_refuses_even_root(scant):
    result = scant.sh("mount -o remount,rw /workspace; touch new", "--root", "--read-only",
                      status=1)
    assert "Read-only file system" in result.stderr


def test_a_guest_out_of_disk_says_so(scant):
    result = scant.sh("df -k / | tail -n 1; fallocate -l 15m /tmp/a; cat /dev/zero > /tmp/b",
                      "--disk", "16M", status=1)
    assert result.stdout.split()[3] == str(16 * 1024)
    assert "the guest's disk is full (guest-reported). Raise --disk" in result.stderr


def test_a_guest_out_of_memory_says_so(scant):
    result = scant.run("--memory", "64M", "--no-template", "awk",
                       'BEGIN { for (;;) held[n++] = sprintf("%100000s", n) }', status=137)
    assert "ran out of memory" in result.stderr and "Raise --memory" in result.stderr


@pytest.mark.parametrize("script, message", [
    ("echo c > /proc/sysrq-trigger", "its kernel panicked: sysrq triggered crash"),
    ("kill -SEGV 1", "it crashed"),
    ("poweroff -f", "the guest shut itself down"),
    ("reboot -f", "the guest shut itself down"),
])
def test_a_guest_that_stops_ends_the_run(scant, script, message):
    result = scant.sh(f"{script}; sleep 1000", "--root", status=125)
    assert message in result.stderr and len(result.stderr.splitlines()) == 1


def test_the_disk_is_private_to_a_run_and_unreadable_on_the_host(scant):
    process = scant.spawn_sh("yes plain-words | head -c 1m > /tmp/f; sync; echo written; read x")
    assert process.stdout.readline() == b"written\n"
    link = f"/proc/{child_named(process.pid, 'scant-vmm')}/fd/6"
    assert os.readlink(link).endswith("(deleted)") and os.stat(link).st_nlink == 0
    stored = b""
    with open(link, "rb") as layer:
        end = 0
        while end < os.stat(link).st_size:
            start = os.lseek(layer.fileno(), end, os.SEEK_DATA)
            end = os.lseek(layer.fileno(), start, os.SEEK_HOLE)
            stored += os.pread(layer.fileno(), end - start, start)
    assert len(stored) >= MIB and b"plain-words" not in stored
    process.communicate(b"\n")
    scant.sh("test ! -e /tmp/f")


def test_a_subfolder_of_the_workspace_is_where_the_command_starts(scant):
    inner = scant.workspace / "a b" / "é"
    inner.mkdir(parents=True)
    result = scant.run("--workspace", "../..", "pwd", cwd=inner)
    assert result.stdout == "/workspace/a b/é\n"


@pytest.mark.once
@pytest.mark.quick
@pytest.mark.parametrize("words, message", [
    ("run", "there is no command to run"),
    ("run --memroy 1G true", "unknown option --memroy. Did you mean --memory?"),
    ("agent claude -p task", "If it is not scant's, put -- before it"),
    ("run --memory 512 true", "--memory: '512' is not a size. Write a number and a unit"),
    ("run --memory 63M true", "63M is out of range. Give a size from 64 MiB to 512 GiB"),
    ("run --cpus 65 true", "--cpus: '65' is not a whole number from 1 to 64"),
    ("run --timeout soon true", "--timeout: 'soon' is not a duration"),
    ("run --timeout 0 true", "leave it out for no limit"),
    ("run --timeout -- true", "--timeout needs a value"),
    ("run --root=yes true", "--root takes no value"),
    ("run --engine xen true", "there is no engine 'xen'"),
    ("run --env UNSET true", "UNSET is not set on the host"),
    ("run --door https://a.test,secret=UNSET true", "from UNSET, which is not set"),
    ("run --name a/b true", "'a/b' is not a name"),
    ("run --workspace missing true", "missing: No such file or directory. Name a folder"),
    ("run --workspace /dev/null true", "Not a directory"),
    ("run --workspace . --no-workspace true", "contradict each other"),
    ("run --apply --discard true", "contradict each other"),
    ("run --apply --read-only true", "nothing to apply with --read-only"),
    ("rnu true", "Did you mean `scant run`?"),
    ("verify a b", "'b' is one word too many"),
    ("log", "no run was started in"),
    ("kill nobody", "there is no run 'nobody'"),
])
def test_bad_input_gets_one_message_and_leaves_no_run(scant, words, message):
    result = scant(*words.split(), status=125)
    assert message in result.stderr.splitlines()[-1] and result.stdout == ""
    assert scant.records() == []


@pytest.mark.once
def test_broad_folders_are_not_taken_as_the_workspace_unasked(scant):
    scant.state.mkdir(parents=True)
    for folder, why in [("/", "is the whole machine"), (scant.home, "holds your whole home"),
                        (scant.state.parent, "holds scant's own state")]:
        assert why in scant.run("true", cwd=folder, status=125).stderr
    scant.run("--workspace", ".", "true", cwd=scant.home)


@pytest.mark.once
def test_every_command_has_help(scant):
    overview = scant("--help").stdout
    names = [line.split()[0] for line in overview.splitlines() if line.startswith("  ")]
    assert {"run", "drill", "doctor"} <= set(names)
    for name in names:
        assert scant(name, "--help").stdout.startswith(f"Usage: scant {name}")


@pytest.mark.once
def test_the_defaults_in_the_help_are_those_in_force(scant):
    help_text = scant("run", "--help").stdout
    scant("run", "--engine", "qemu", "--result", scant.root / "result", "true")
    assert json.loads((scant.root / "result").read_text())["status"] == 0
    limits = scant.log()[0]["plan"]["limits"]
    assert f"virtual CPUs (default: {limits['cpus']})" in help_text
    assert f"guest memory (default: {limits['memory_bytes'] >> 30}G)" in help_text
    assert f"own disk (default: {limits['disk_bytes'] >> 30}G)" in help_text
