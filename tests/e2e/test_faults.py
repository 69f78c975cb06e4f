"""A host that fails or is odd. Each case ends in success or in one clear message, with nothing lost
and nothing left behind."""
import json
import os
import re
import shutil
import signal
import uuid
from pathlib import Path

import pytest

from disks import PAGE, PrivateDisk
from harness import BUILD, ENGINE
from processes import Held, Orphanage, assert_nothing_left, child_named, files_under
from trees import survey, write


def only_message(result):
    lines = result.stderr.splitlines()
    assert len(lines) == 1 and lines[0].startswith("scant: "), result.stderr
    return lines[0]


def small_state(scant):
    disk = PrivateDisk(scant, scant.state.parent, "16m")
    scant.state = disk.folder / "scant"
    return disk


@pytest.mark.slow_in_rig
def test_a_full_disk_under_the_state_refuses_or_stops_a_run(scant):
    disk = small_state(scant)
    with Orphanage() as orphans:
        for room in (0, PAGE, 2 * PAGE, 3 * PAGE, 4 * PAGE, 16 * PAGE):
            disk.leave(room)
            result = scant.sh("dd if=/dev/zero of=/tmp/f bs=1M count=1 conv=fsync 2>/dev/null",
                              "--quiet", status=None)
            assert result.returncode in (124, 125), result.stderr
            assert "No space left on device" in only_message(result)
            orphans.assert_empty()
            assert all("No space left" in record["stop"]["detail"] for record in scant.records())
            disk.empty()
            assert_nothing_left(scant)
    scant.run("true")


def test_a_state_that_fills_during_a_run_loses_nothing_that_was_written(scant):
    disk = small_state(scant)
    process = scant.spawn_sh("echo kept > early; sync; echo synced; read x; "
                             "head -c 1m /dev/zero > late || echo refused; read x")
    assert process.stdout.readline() == b"synced\n"
    helpers = Held(process.pid)
    disk.leave(0)
    output, said = process.communicate(b"\n\n")
    assert output == b"refused\n" and b"the disk under scant's state folder is full" in said
    helpers.assert_gone()
    assert [run["state"] for run in scant.json("ps", "-a")] == ["ended"]
    disk.empty()
    assert_nothing_left(scant)
    scant("apply", "early")
    assert (scant.workspace / "early").read_text() == "kept\n"


RECORD = ["record.json", "run", "runs"]


def synced_by(scant, script, *needs):
    """The names that a run puts on the disk: those of its stage, and those of its record."""
    trace = scant.root / "trace"
    scant.prefix = ["strace", "-f", "--seccomp-bpf", "-y", "-o", str(trace),
                    "-e", "trace=fsync,fdatasync,syncfs"]
    scant.sh(script, *needs)
    scant.prefix = []
    text = trace.read_text().replace(scant.records()[-1]["id"], "run")
    paths = re.findall(r"sync\w*\(\d+<([^>]+?)(?:\.\d+\.new)?>", text)
    names = [Path(path).name for path in paths]
    return [[name for name in names if (name in RECORD) == wanted] for wanted in (False, True)]


def test_what_stands_for_work_is_put_on_the_disk(scant):
    assert synced_by(scant, "true")[1] == []
    assert synced_by(scant, "echo a > plain") == [[], RECORD]
    assert synced_by(scant, "true", "--continue", scant.records()[-1]["id"])[1] == RECORD * 2
    stage, others = synced_by(
        scant, "echo a > plain; for n in 1 2; do echo b | dd of=$n conv=fsync 2> /dev/null; done")
    assert stage[:3] == ["2", "stage", "journal"] and others == RECORD * 2


@pytest.mark.once
@pytest.mark.parametrize("kept", [0, 5, 20])
def test_a_stage_opens_after_a_power_cut(scant, kept):
    """What was not synced reads as zeros, or is missing, and the record never got its end."""
    scant.sh("echo a > a; echo b > b; echo c > c")
    folder = Path(scant.records()[-1]["folder"])
    record = json.loads((folder / "record.json").read_text())
    (folder / "record.json").write_text(json.dumps({**record, "state": "running"}))
    journal = (folder / "stage/journal").read_bytes()
    (folder / "stage/journal").write_bytes(journal + journal[-42:][:kept] + bytes(2000))
    (folder / "stage/2").unlink()
    assert "its content did not reach the disk" in scant("diff").stdout
    scant("apply", "--skip-conflicts")
    assert sorted(survey(scant.workspace)) == ["a", "c"]


@pytest.mark.once
def test_many_old_records_are_not_read_to_find_a_run(scant):
    scant.sh("echo a > a", "--name", "mine")
    record = scant.records()[-1]
    for _ in range(300):
        shutil.copytree(record["folder"], scant.state / "runs" / str(uuid.uuid4()),
                        ignore=shutil.ignore_patterns("stage"))
    scant.prefix = ["strace", "-f", "-o", str(scant.root / "trace"), "-e", "trace=openat"]
    for words in [], ["mine"], [record["id"][:8]]:
        assert "+a" in scant("diff", *words).stdout
        assert (scant.root / "trace").read_text().count("record.json") < 5
    scant.prefix = []
    scant.sh("true")
    scant.prefix = ["strace", "-f", "-o", str(scant.root / "trace"), "-e", "trace=%file"]
    assert f"of this workspace that has is {record['id'][:8]}" in scant("diff").stderr
    assert (scant.root / "trace").read_text().count("/runs/") < 50


@pytest.mark.once
def test_variables_that_are_many_large_or_misnamed(scant):
    def run_with(variables, *words, status=0):
        (scant.root / "task.json").write_text(json.dumps({"env": variables}))
        return scant("run", *scant.needs("--manifest", str(scant.root / "task.json")), "--", *words,
                     status=status)

    many = [f"V{number % 50000}={number}" for number in range(50001)]
    assert run_with(many, "printenv", "V0", "V49999").stdout == "50000\n49999\n"
    assert "128 KiB" in run_with(["BIG=" + "x" * 200_000], "true", status=126).stderr
    for name in " A", "A ", "\ufeffA", "A\u00a0", "A\tB":
        assert "unseen character" in run_with([name + "=x"], "true", status=125).stderr


def test_a_full_disk_under_the_cache_costs_only_what_would_be_cached(scant):
    cache = scant.root / "cache"
    scant.env.update(XDG_CACHE_HOME=str(cache), SCANT_TEMPLATE_DIR=str(cache / "templates"))
    disk = PrivateDisk(scant, cache, "256k")
    assert scant.run("echo", "ran").stdout == "ran\n"
    refused = scant.run("--quiet", "--tool", "bash", "true", status=125)
    assert "No space left on device" in only_message(refused)
    # The note that no template could be stored is a symlink, which takes no room.
    kept = [name for name in files_under(disk.folder) if not name.startswith("templates/failed-")]
    assert [name for name in kept if (disk.folder / name).stat().st_size] == []
    assert_nothing_left(scant)


def test_a_full_disk_under_the_workspace_keeps_the_stage_for_a_second_apply(scant):
    disk = PrivateDisk(scant, scant.workspace, "1m")
    write(disk.folder, {"edit": "old\n"})
    disk.leave(PAGE)
    before = survey(disk.folder)
    result = scant.sh("echo new > edit; head -c 100k /dev/zero > large", "--apply", "--quiet",
                      status=125)
    assert "make room and try again" in result.stderr and survey(disk.folder) == before
    disk.empty()
    scant("apply")
    assert {name: content for name, (_, content) in survey(disk.folder).items()} == {
        "edit": b"new\n", "large": bytes(100 << 10)}


def test_a_low_limit_on_descriptors_is_raised_or_refused(scant):
    def run(limits, status):
        scant.prefix = ["prlimit", f"--nofile={limits}"]
        result = scant.sh("echo x > file; echo out; echo err >&2", "--quiet", "--timeout", "1h",
                          "--door", "https://a.example", status=status)
        scant.prefix = []
        return result

    with Orphanage() as orphans:
        for limit in (6, 7, 8, 42, 256, 767):
            assert "ulimit -n" in only_message(run(limit, 125))
        assert scant.records() == []
        result = run("16:768", 0)
        orphans.assert_empty()
    assert_nothing_left(scant)
    assert (result.stdout, result.stderr) == ("out\n", "err\n") and "+x" in scant("diff").stdout


@pytest.mark.parametrize("helper", [
    "scant-vmm", "scant-door", "scant-warden", *(["qemu"] if ENGINE == "qemu" else [])])
def test_each_helper_killed_ends_the_run_and_keeps_the_stage(scant, helper):
    process = scant.spawn_sh("echo kept > file; sync; echo synced; read x", "--quiet", "--apply",
                             "--timeout", "1h", "--door", "https://a.example")
    assert process.stdout.readline() == b"synced\n"
    helpers = Held(process.pid)
    os.kill(child_named(process.pid, helper), signal.SIGKILL)
    assert process.wait() == 124
    helpers.assert_gone(patience=0)
    assert process.stderr.read().count(b"died of SIGKILL") == 1
    assert_nothing_left(scant)
    assert list(scant.workspace.iterdir()) == [] and "+kept" in scant("diff").stdout


@pytest.mark.once
def test_the_helper_that_sums_up_a_run_can_be_killed(scant):
    scant.prefix = ["strace", "-f", "-o", "/dev/null", "-P", f"{BUILD}/src/libexec/scant-review",
                    "-e", "trace=execve", "-e", "inject=execve:signal=KILL"]
    result = scant.sh("echo kept > file", status=125)
    scant.prefix = []
    assert "They are kept" in only_message(result)
    assert_nothing_left(scant)
    assert "+kept" in scant("diff").stdout


def test_a_workspace_deleted_in_mid_run_loses_none_of_the_guests_work(scant):
    write(scant.workspace, {"unread/file": "old\n"})
    process = scant.spawn_sh("echo one > early; echo written; read x; "
                             "cat unread/file 2>/dev/null || echo gone; echo two > late", "--quiet")
    assert process.stdout.readline() == b"written\n"
    shutil.rmtree(scant.workspace)
    output, said = process.communicate(b"\n")
    assert output == b"gone\n" and said.count(b"No such file") == 1 and b"They are kept" in said
    run = scant.records()[0]["id"]
    assert str(scant.workspace) in only_message(scant("apply", run, cwd=scant.root, status=125))
    scant.workspace.mkdir()
    assert_nothing_left(scant)
    scant("apply", run)
    assert [(scant.workspace / name).read_text() for name in ("early", "late")] == [
        "one\n", "two\n"]


def move_into(scant, folder):
    """Puts every folder that scant uses under `folder`."""
    scant.workspace, scant.state = folder / "work", folder / "state" / "scant"
    for name, variable in (("work", "PWD"), ("state", "XDG_STATE_HOME"), ("home", "HOME"),
                           ("cache", "XDG_CACHE_HOME"), ("tmp", "TMPDIR")):
        (folder / name).mkdir(parents=True)
        scant.env[variable] = str(folder / name)


@pytest.mark.parametrize("name", [
    pytest.param("Ünï çødé, 日本 = 'a' $b", id="odd letters"),
    pytest.param("/".join(["x" * 250] * 14), id="3,500 bytes", marks=pytest.mark.slow_in_rig)])
def test_a_whole_life_under_unusual_paths(scant, name):
    move_into(scant, scant.root / name)
    write(scant.workspace, {"é è/in ü": "old\n"})
    run = scant("start", *scant.needs("--door", "https://a.example", "--kill-file", "../stop"))
    run = run.stdout.strip()
    try:
        scant("exec", run, "--", "sh", "-ec", "cat é*/in* > 'é è/out ö'")
        assert "+old" in scant("diff", run).stdout
    finally:
        scant("kill", run)
    scant("apply")
    assert (scant.workspace / "é è/out ö").read_text() == "old\n"
    scant("verify")
    scant("rm", run)
    assert files_under(scant.state) == []


@pytest.mark.once
def test_a_state_path_past_the_systems_limit_is_refused(scant):
    for length in (3990, 4040, 4200):
        state = (str(scant.root) + "/" + "/".join(["x" * 200] * 21))[:length]
        result = scant.sh("echo x > file", "--quiet", env={"XDG_STATE_HOME": state}, status=None)
        assert result.returncode == 0 or "XDG_STATE_HOME" in only_message(result)
    assert result.returncode == 125
