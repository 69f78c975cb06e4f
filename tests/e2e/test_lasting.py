"""`scant start`, `scant exec` and `scant cp`."""
import json
import os
import signal
import socket
import stat
import struct
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

from agent_support import is_dead, run_processes, state_of, supervisors
from harness import PATIENCE, wait_until

pytest_plugins = ["agent_support"]

SLEEPERS = "cat /proc/[0-9]*/comm 2>/dev/null | grep -c '^sleep$' || true"
# The second leaves both its parent and its session.
TREE = "sleep 999 & (setsid sleep 999 &); echo ready; sleep 999"


def sleepers_are_gone(vm):
    wait_until(lambda: vm.sh(SLEEPERS).stdout == "0\n", "the command's processes are gone")


@pytest.mark.quick
def test_commands_share_one_vm_and_have_their_own_streams_and_status(scant, start):
    (scant.workspace / "sub").mkdir()
    vm = start("--name", "box", "--env", "A=plan")
    waiting = vm.spawn_sh("echo ready; read word; echo $word; cat /tmp/note; exit 3")
    other = vm.sh("echo shared >/tmp/note; echo out; echo err >&2; exit 7", status=7)
    assert (other.stdout, other.stderr) == ("out\n", "err\n")
    assert waiting.communicate(b"late\n", timeout=PATIENCE) == (b"late\nshared\n", b"")
    assert waiting.returncode == 3

    data = os.urandom(1 << 20)
    assert scant("exec", "box", "cat", input=data, text=False).stdout == data
    assert vm.sh("echo $A $B; pwd", "--env", "B=own", "-C", "sub").stdout == (
        "plan own\n/workspace/sub\n")
    assert vm.sh("stty size; echo $TERM", "--tty").stdout == "24 80\nxterm-256color\n"
    assert "Add the host's with --tool" in vm.exec("nosuch", status=127).stderr
    assert "cannot enter the folder" in vm.sh("true", "-C", "/nosuch", status=126).stderr
    outcome = json.loads(vm.sh("cat; printf '\\377' >&2; exit 4", "--json", input="hi",
                               status=4).stdout)
    assert outcome == {"version": 1, "status": 4, "timed_out": False, "vm_ended": False,
                       "note": None, "stdout": "hi", "stdout_dropped": 0, "stderr": "\\xff",
                       "stderr_base64": "/w==", "stderr_dropped": 0}

    events = scant.log()
    assert events[0]["plan"]["limits"]["timeout_seconds"] == 3600
    assert [event["status"] for event in events if event["event"] == "exit"] == [
        7, 3, 0, 0, 0, 127, 126, 4]
    assert ["cat"] in [event.get("arguments") for event in events]


def test_a_cancelled_command_takes_its_whole_tree_and_nothing_else(scant, start):
    vm = start()
    vm.sh("tail -f /dev/null >/dev/null 2>&1 &")
    assert "killed at its timeout of 2s" in vm.sh(TREE, "--timeout", "2s", status=124).stderr
    sleepers_are_gone(vm)
    for number, status in (signal.SIGINT, 130), (signal.SIGKILL, -signal.SIGKILL):
        client = vm.spawn_sh(TREE)
        wait_until(lambda: vm.sh(SLEEPERS).stdout == "3\n", "all three sleep")
        client.send_signal(number)
        assert client.wait(PATIENCE) == status
        sleepers_are_gone(vm)
    vm.sh("grep -qx tail /proc/[0-9]*/comm")
    assert [event["reason"] for event in scant.log() if event["event"] == "cancel"] == [
        "timeout", "client", "client"]


def test_kill_ends_every_command_and_leaves_nothing(scant, start):
    result, hook = scant.root / "result.json", scant.root / "hook"
    vm = start("--result", result, "--on-exit", f"echo $SCANT_STOP $PWD >{hook}")
    processes = run_processes(scant)
    busy = vm.spawn_sh("echo ready; sleep 999")
    stalled = vm.spawn_sh("echo ready; yes")
    scant("kill", vm.id)
    assert busy.wait(PATIENCE) == 124
    assert b"has ended: `scant kill` was run" in busy.stderr.read()
    stalled.communicate(timeout=PATIENCE)
    wait_until(lambda: all(map(is_dead, processes)), "its processes are gone")
    assert sorted(os.listdir(vm.record()["folder"])) == ["log.jsonl", "record.json"]
    assert json.loads(result.read_text())["stop"]["reason"] == "kill"
    assert hook.read_text() == "kill /\n"
    assert "has ended" in vm.exec("true", status=125).stderr
    scant("verify", vm.id)


@pytest.mark.once
def test_a_killed_supervisor_takes_the_vm_with_it(scant, start):
    vm = start("--lease", "10m")
    assert scant.log()[0]["plan"]["limits"]["timeout_seconds"] is None
    processes = run_processes(scant)
    busy = vm.spawn_sh("echo ready; sleep 999")
    os.kill(processes[0], signal.SIGKILL)
    assert busy.wait(PATIENCE) == 124
    wait_until(lambda: all(map(is_dead, processes)), "its processes are gone")
    assert "its supervisor is gone" in vm.exec("true", status=125).stderr
    assert not (vm.record()["folder"] / "control").exists()


@pytest.mark.once
def test_a_started_vm_ends_at_its_deadline(scant, start):
    scant("start", *scant.needs("--timeout", "3s"), status=None)
    wait_until(lambda: not supervisors(scant), "the supervisor has gone")
    assert scant.records()[0]["stop"]["reason"] == "timeout"


@pytest.mark.once
def test_a_start_that_is_interrupted_leaves_no_vm(scant, start):
    starting = scant.spawn("start", *scant.needs())
    wait_until(lambda: supervisors(scant), "there is a supervisor")
    starting.kill()
    if not starting.stdout.read():
        wait_until(lambda: not supervisors(scant), "the supervisor has gone")
    with open("/dev/full", "wb") as full:
        assert scant.spawn("start", *scant.needs(), stdout=full).wait(PATIENCE) == 125
    assert scant.records()[-1]["stop"]["reason"] == "kill"


@pytest.mark.once
def test_a_vm_runs_64_commands_at_once_and_refuses_one_more(scant, start):
    vm = start()
    waiting = [vm.spawn_sh("echo ready; read line") for _ in range(64)]
    assert "64 commands running" in vm.exec("true", status=125).stderr
    assert waiting[0].communicate(b"\n", timeout=PATIENCE) == (b"", b"")
    vm.exec("true")


def test_a_checkpoint_holds_the_vm_only_for_as_long_as_it_is_asked_for(scant, start):
    vm = start()
    vm.sh("echo one >file")
    assert "+one\n" in scant("diff").stdout
    held = os.open(vm.record()["folder"], os.O_PATH)
    machine = [pid for pid in run_processes(scant) if pid not in supervisors(scant)]

    def checkpoint():
        link = socket.socket(socket.AF_UNIX, socket.SOCK_SEQPACKET)
        link.connect(f"/proc/self/fd/{held}/control")
        link.send(struct.pack("II40x", 1, 3))
        assert struct.unpack("II40x", link.recv(100)) == (1, 64)
        assert machine and all(state_of(pid) == "T" for pid in machine)
        return link

    with checkpoint():
        checkpoint().close()
        late = scant.spawn("exec", vm.id, "cat", "file")
        wait_until(lambda: scant.log()[-1]["event"] == "command", "the command is on its way")
        assert all(state_of(pid) == "T" for pid in machine)
    assert late.communicate(timeout=PATIENCE) == (b"one\n", b"")
    with checkpoint():
        scant("kill")
        assert all(map(is_dead, machine))
    os.close(held)


@pytest.mark.once
def test_refusals_say_why_and_leave_no_supervisor(scant, start):
    with open(scant.root / "large", "wb") as large:
        large.truncate(256 << 20)
    for words, wanted in [(["--apply"], "Use `scant apply RUN`"), (["--cpus", "0"], "--cpus"),
                          (["--image", "nosuch"], "nosuch"),
                          (["--copy", f"{large.name}:/tmp/x"], "more than 256"),
                          (["--copy", "/nosuch:/tmp/x"], "/nosuch")]:
        refused = scant("start", *scant.needs(*words), status=125)
        assert wanted in refused.stderr and refused.stderr.count("\n") == 1 and not refused.stdout
    wait_until(lambda: not supervisors(scant), "no supervisor is left")
    assert "there is no run" in scant("exec", "nosuch", "true", status=125).stderr
    assert "name a run and a command" in scant("exec", "--", "ls", "-l", status=125).stderr


@pytest.mark.once
def test_the_control_socket_is_private_and_survives_nonsense(scant, start):
    scant.state = scant.root / ("long" * 40) / "scant"
    scant.env["XDG_STATE_HOME"] = str(scant.state.parent)
    vm = start()
    folder = vm.record()["folder"]
    assert stat.S_IMODE((folder / "control").stat().st_mode) == 0o600
    assert stat.S_IMODE(folder.stat().st_mode) == 0o700
    held = os.open(folder, os.O_PATH)

    def ask(packet, user=None):
        with socket.socket(socket.AF_UNIX, socket.SOCK_SEQPACKET) as link:
            os.seteuid(os.getuid() if user is None else user)
            try:
                link.connect(f"/proc/self/fd/{held}/control")
            finally:
                os.seteuid(os.getuid())
            if packet:
                link.send(packet)
            link.settimeout(PATIENCE)
            (words,) = socket.recv_fds(link, 100, 1)[1]
            with open(words, "rb") as file:
                return os.pread(file.fileno(), 1000, 0)

    assert b"another version" in ask(b"nonsense")
    assert b"read from the control socket" in ask(bytes(10000))
    if os.getuid() == 0:
        folder.chmod(0o755)
        (folder / "control").chmod(0o666)
        assert b"another user's" in ask(None, user=65534)
    os.close(held)
    assert vm.exec("echo", "alive").stdout == "alive\n"


def tree_of(top):
    return {str(path.relative_to(top)):
            os.readlink(path) if path.is_symlink() else None if path.is_dir()
            else (path.read_bytes(), bool(path.stat().st_mode & stat.S_IXUSR))
            for path in top.rglob("*")}


def test_cp_carries_trees_both_ways_with_no_program_in_the_guest(scant, start):
    source = scant.root / "tree"
    (source / "deep" / "empty").mkdir(parents=True)
    (source / "deep" / "data").write_bytes(os.urandom(300000))
    (source / os.fsdecode(b"odd \xff\nname")).touch()
    (source / "script").write_text("#!/bin/sh\n")
    (source / "script").chmod(0o755)
    (source / "link").symlink_to("deep/data")
    vm = start("--image", "nothing", "--copy", f"{source}:~/given")
    scant("cp", source, f"{vm.id}:/tmp")
    for number, (there, here, found) in enumerate([
            ("/tmp/tree", "", "tree"), ("/tmp/tree/.", "", ""),
            ("/home/guest/given", "/new", "new")]):
        out = scant.root / f"out{number}"
        out.mkdir()
        scant("cp", f"{vm.id}:{there}", f"{out}{here}")
        assert tree_of(out / found) == tree_of(source)

    (scant.workspace / "old").write_text("old")
    scant("cp", ":/tmp/tree/script", "old")
    assert (scant.workspace / "old").read_text() == "#!/bin/sh\n"
    assert "in the guest: /nosuch: No such file" in scant("cp", ":/nosuch", ".", status=125).stderr
    assert "Permission denied" in scant("cp", source, ":/etc/x", status=125).stderr
    assert "not a folder" in scant("cp", ":/tmp/tree", "old", status=125).stderr
    assert "one RUN:PATH" in scant("cp", "a", "b", status=125).stderr
    assert os.listdir(scant.workspace) == ["old"]


@pytest.mark.once
def test_cp_holds_what_apply_holds(scant, start):
    vm = start()
    vm.sh("""mkdir -p /tmp/d/.git/hooks /tmp/d/.vscode; cd /tmp/d
             echo x | tee plain .envrc AGENTS.md .git/hooks/pre-commit .vscode/tasks.json
             ln -s /etc/passwd leak; mkfifo pipe; chmod 4777 plain""")
    out = scant.workspace / "d"
    held = scant("cp", ":/tmp/d", ".", status=1).stderr
    assert os.listdir(out) == ["plain"]
    assert not (out / "plain").stat().st_mode & (stat.S_ISUID | stat.S_IWOTH)
    assert all(name in held for name in (".envrc", "AGENTS.md", ".vscode", "leak", "pipe", ".git"))
    (scant.workspace / ".gitignore").write_text("d/\n")
    scant("cp", ":/tmp/d/.envrc", ".", status=1)
    scant("cp", "--allow", "AGENTS.md", "--allow", ".git", ":/tmp/d", ".", status=1)
    assert sorted(os.listdir(out)) == ["AGENTS.md", "plain"]
    assert sorted(os.listdir(scant.workspace)) == [".gitignore", "d"]


@pytest.mark.once
def test_a_parcel_cannot_name_what_is_outside_its_destination(scant, start):
    def entry(mode, path, content=b""):
        return (mode.to_bytes(4, "little") + len(path).to_bytes(4, "little")
                + len(content).to_bytes(8, "little") + path + content)

    vm = start()
    top, file = entry(stat.S_IFDIR | 0o755, b""), stat.S_IFREG | 0o644
    scant.program = scant.program.parent / "src" / "libexec" / "scant-receive"
    try:
        for parcel in [entry(file, b"../../outside", b"x"), entry(file, b"/outside", b"x"),
                       entry(file, b"a\0b"), entry(file, b"a") * 2, entry(file, b"a" * 5000),
                       entry(stat.S_IFLNK, b"l", b".") + entry(file, b"l/outside", b"x"),
                       entry(file, b"huge")[:8] + b"\xff" * 8 + b"huge"]:
            refused = scant(vm.id, scant.workspace, "d", input=top + parcel + entry(0, b""),
                            text=False, status=125)
            assert b"nothing was copied" in refused.stderr
        scant(vm.id, scant.workspace, "d", input=top + entry(file, b"a", b"x"), text=False,
              status=3)
    finally:
        scant.program = scant.program.parents[2] / "scant"
    assert os.listdir(scant.workspace) == [] and not (scant.root / "outside").exists()


def holdings(vm, processes):
    """What each side holds that a command could leave behind."""
    # The pause lets init finish with this very command's stdin, which holds two descriptors.
    guest = vm.sh("""sleep 1; cd /proc; set -- 1/fd/*; echo $#
                     set -- /sys/fs/cgroup/*/; echo $#; set -- /dev/pts/*; echo $#
                     n=0; for p in [0-9]*; do [ ! -e $p/exe ] || n=$((n + 1)); done; echo $n
                     grep -l '^State:.Z' [0-9]*/status || true""",
                  "--tty")
    time.sleep(0.2)  # the supervisor answers first, and lets go of that caller afterwards
    return guest.stdout, [len(os.listdir(f"/proc/{pid}/fd")) for pid in processes]


def heap_kib(status):
    return int(next(line for line in status.splitlines() if line.startswith("VmData")).split()[1])


@pytest.mark.parametrize("count", [pytest.param(48, marks=pytest.mark.slow_in_rig),
                                   pytest.param(1000, marks=pytest.mark.slow)])
def test_many_execs_leak_nothing(scant, start, count):
    vm = start("--root")
    processes = run_processes(scant)

    def one(number):
        kind = number % 8
        if kind == 0:
            assert vm.exec("--tty", "echo", number).stdout == f"{number}\n"
        elif kind == 1:
            vm.exec("nosuch", status=127)
        elif kind == 2:
            vm.sh("sleep 999 & sleep 999", "--timeout", "20ms", status=124)
        else:
            assert vm.sh(f"cat; exit {kind}", input=str(number), status=kind).stdout == str(number)

    def heaps():
        return [heap_kib(vm.exec("cat", "/proc/1/status").stdout),
                heap_kib(Path(f"/proc/{processes[0]}/status").read_text())]

    def settled():
        readings = [None]

        def twice_the_same():
            readings.append(holdings(vm, processes))
            return readings[-1] == readings[-2]
        wait_until(twice_the_same, "the counts stand still")
        return readings[-1]

    before, small = settled(), heaps()
    with ThreadPoolExecutor(16) as pool:
        list(pool.map(one, range(count)))
    assert settled() == before
    # Sixteen commands hold 3 MiB of buffers in init at once. One buffer lost by each would be 62.
    grown = [now - then for now, then in zip(heaps(), small)]
    assert grown[0] <= 4096 and grown[1] <= 256, grown
    events = [event["event"] for event in scant.log()]
    assert events.count("command") == events.count("exit") > count
