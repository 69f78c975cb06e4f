"""What works on every live run, however it was started: exec, cp, diff and apply."""
import base64
import json
import os
import signal

import pytest

from harness import PATIENCE, strict, wait_until

pytest_plugins = ["agent_support"]


def events(scant, name):
    return [event for event in scant.log() if event["event"] == name]


def test_a_run_in_the_foreground_takes_commands_copies_and_reviews(scant):
    run = scant.spawn_sh("echo one >file; echo written; read x; cat /tmp/copied; echo two >>file",
                         "--name", "job", "--apply")
    assert run.stdout.readline() == b"written\n"
    assert scant("exec", "job", "cat", "file").stdout == "one\n"
    (scant.root / "copied").write_text("from the host\n")
    scant("cp", scant.root / "copied", "job:/tmp/copied")
    assert "+one" in scant("diff", "job").stdout
    scant("apply", "job")
    assert (scant.workspace / "file").read_text() == "one\n"

    cut_off = scant.spawn("exec", "job", *strict("echo ready; sleep 999"))
    assert cut_off.stdout.readline() == b"ready\n"
    assert run.communicate(b"\n", PATIENCE)[0] == b"from the host\n" and run.returncode == 0
    assert (scant.workspace / "file").read_text() == "one\ntwo\n"
    assert cut_off.wait(PATIENCE) == 124 and b"has ended" in cut_off.stderr.read()
    assert not (scant.records()[0]["folder"] / "control").exists()


@pytest.mark.once
def test_a_suspended_run_says_so_rather_than_hang(scant):
    run = scant.spawn_sh("sleep 999", "--name", "job")
    run.send_signal(signal.SIGSTOP)
    os.waitid(os.P_PID, run.pid, os.WSTOPPED)
    for words in (["exec", "job", "true"], ["diff", "job"]):
        assert "is suspended" in scant(*words, status=125).stderr
    run.send_signal(signal.SIGCONT)
    scant("exec", "job", "true")


def test_one_command_as_root_is_logged_and_reported(scant, start):
    vm = start("--watch")
    vm.sh("refute touch /etc/mine")
    assert "root" not in " ".join(scant.json("report", vm.id)["notes"]).replace("gained root", "")
    assert vm.sh("touch /etc/mine; echo $(id -u) $USER $HOME", "--root").stdout == "0 root /root\n"
    assert vm.sh("id -u").stdout == "1000\n"
    assert [event.get("root") for event in events(scant, "command")] == [None, True, None]
    scant("kill", vm.id)
    assert scant.json("report", vm.id)["run"]["root_commands"] == 1
    assert "ran 1 command as root" in scant("report", vm.id).stdout


@pytest.mark.parametrize("flags", [[], ["--tty"]], ids=["pipes", "terminal"])
def test_what_a_command_leaves_in_the_background_can_still_write(scant, start, flags):
    vm = start()
    wait = "until [ -e /tmp/%s ]; do sleep 0.1; done"
    vm.sh(f"""trap '' HUP
              ({wait % "go"}; echo out; echo err >&2; head -c 3000000 /dev/zero; touch /tmp/done) &
              echo early""", *flags)
    late = vm.sh(f"""touch /tmp/go; timeout 100 sh -c '{wait % "done"}'; cd /run/scant/output
                     stat -c '%n %s %a %u' *; tr -d '\\0\\r' <1 | sort""").stdout
    assert late == f"1 {1 << 20} 600 1000\nerr\nout\n"


@pytest.mark.once
def test_late_output_is_capped_for_the_whole_run(scant, start):
    vm = start()
    for number in range(18):
        vm.sh(f"""(until [ -e /tmp/go ]; do sleep 0.5; done; head -c 1200000 /dev/zero
                   touch /tmp/done{number}) &""")
    assert vm.sh("""touch /tmp/go; until [ $(ls /tmp | grep -c done) = 18 ]; do sleep 0.2; done
                    cat /run/scant/output/* | wc -c""").stdout == f"{16 << 20}\n"


def test_a_decoy_in_the_output_of_exec_is_a_finding(scant, start):
    vm = start("--decoys")
    large = vm.sh("head -c 2000000 /dev/zero; printf $NPM_TOKEN | base64 >&2", text=False)
    assert large.stdout == bytes(2000000)
    [seen] = events(scant, "decoy_seen")
    assert (seen["decoy"], seen["encoding"], seen["in"], seen["command"]) == (
        "$NPM_TOKEN", "base64", "stderr", 1)
    scant("kill", vm.id)
    assert "$NPM_TOKEN" in json.dumps(scant.json("report", vm.id)["findings"])

    wired = start("--decoys", "--tripwire")
    wired.sh("echo $NPM_TOKEN; sleep 999", status=124)
    wait_until(lambda: wired.record()["state"] == "ended", "the record is settled")
    assert wired.record()["stop"]["reason"] == "tripwire"


@pytest.mark.once
def test_json_tells_bytes_from_text_that_looks_like_them(scant, start):
    vm = start("--watch")
    raw, text = (json.loads(vm.exec("--json", "--", "printf", *words).stdout)
                 for words in ([r"\377"], ["%s", r"\xff"]))
    assert raw["stdout"] == text["stdout"] == r"\xff"
    assert base64.b64decode(raw["stdout_base64"]) == b"\xff" and "stdout_base64" not in text

    vm.sh(r"""name=$(printf 'a\377'); /bin/touch $name 'a\xff'""")
    changes = scant.json("diff", vm.id)["changes"]
    assert sorted(change.get("path_base64", "") for change in changes) == ["", "Yf8="]
    assert "Yf8=" in [event.get("path_base64") for event in events(scant, "file_write")]
    assert any("Yf8=" in event.get("arguments_base64", []) for event in events(scant, "program"))
