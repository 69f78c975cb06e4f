"""The mount: how it behaves, what exists in it, its caps, and what a run leaves."""
import json
import os
from pathlib import Path

import pytest

import posix_probe
from harness import wait_until
from trees import git, has_stage, repository, survey, verdicts, write


@pytest.mark.slow_in_rig
def test_the_mount_behaves_as_the_guests_own_disk_does(scant):
    write(scant.workspace, {"probe.py": Path(posix_probe.__file__).read_text()})
    for probe in posix_probe.PROBES:
        write(scant.workspace / "tries" / probe.__name__, {"file": "host", "folder/sub/deep": "d"})
    before = survey(scant.workspace)
    result = scant.sh("cp -r tries ~; python3 -I probe.py $PWD/tries ~/tries", "--tool", "python3")
    mount, disk = map(json.loads, result.stdout.splitlines())
    assert mount == disk
    assert mount["hard_links"] == [[2, 1], "host more", True]
    assert survey(scant.workspace) == before


@pytest.mark.once
def test_reading_a_small_file_takes_little_more_than_one_request(scant):
    write(scant.workspace, {f"{number % 20}/{number}.txt": "x" * 900 for number in range(1000)})
    script = """if True:
        import os
        before = int(os.getxattr(".", "user.scant.requests"))
        size = sum(len(open(f"{top}/{name}", "rb", buffering=0).read())
                   for top, _, names in os.walk(".") for name in names)
        print(size, int(os.getxattr(".", "user.scant.requests")) - before)"""
    result = scant.run("--tool", "python3", "--", "python3", "-Ic", script)
    size, requests = map(int, result.stdout.split())
    assert size == 900 * 1000
    assert 1000 <= requests <= 1500
    assert not has_stage(scant)


@pytest.mark.kvm
def test_a_new_file_is_not_in_the_guests_future(scant):
    """The guest's own disk is no measure, since its stamps can lag by more than two ticks."""
    now, seconds, stamp = scant.sh(
        "echo > new; echo $EPOCHREALTIME; stat -c '%Y\n%y' new").stdout.splitlines()
    fraction = stamp.partition(".")[2].split()[0]
    assert float(f"{seconds}.{fraction}") < float(now) + 0.001


@pytest.mark.slow_in_rig
def test_a_folder_whose_names_are_looked_up_in_turn_is_listed_ahead(scant):
    """Each count is itself two requests, so a lookup that cost none shows as a step of 2."""
    write(scant.workspace, {f"{folder}/deep/{name}": "" for folder in "ab" for name in range(100)})
    result = scant.sh("""
        count() { getfattr --only-values -n user.scant.requests .; }
        for folder in a b; do
            for name in $(seq 0 99); do
                before=$(count); [ -f $folder/deep/$name ]
                [ $(expr $(count) - $before) -gt 2 ] || { echo $folder; break; }
            done
        done""", "--tool", "getfattr")
    assert result.stdout == "a\nb\n"


@pytest.mark.slow
def test_a_large_tree_is_walked_with_few_descriptors(scant):
    write(scant.workspace, {f"{number % 2000}/{number}": "" for number in range(200000)})
    scant.prefix = ["prlimit", "--nofile=1024"]
    assert scant.sh("find . -type f | wc -l", timeout=1200).stdout.strip() == "200000"


def test_opening_to_create_finds_a_file_that_the_guest_has_not_looked_up(scant):
    """The guest's kernel asks for a new file first, and looks only if there is one."""
    write(scant.workspace, {"appended": "host\n", "guarded": "host\n", "target": "host\n"})
    (scant.workspace / "link").symlink_to("target")
    assert scant.sh("""echo guest >> appended; echo guest >> link; echo guest > new
        if (set -C; echo guest > guarded) 2> /dev/null; then exit 1; fi
        cat appended target guarded new; stat -c %t new""").stdout.split() == [
        "host", "guest", "host", "guest", "host", "guest", "0"]


@pytest.mark.quick
def test_a_hidden_file_has_no_second_path(scant):
    write(scant.workspace, {"conf/key.pem": "SECRET", "conf/ok": "fine", "vault/a": "SECRET",
                            "deep/.env.local": "SECRET", ".env": "SECRET"})
    (scant.workspace / "alias").symlink_to("conf/key.pem")
    result = scant.sh("""
        cat .env alias conf/key.pem conf/KEY.PEM vault/a || :
        ln conf/key.pem linked || :; mv conf/key.pem renamed || :; mv vault open || :
        ln -s .env soft; cat soft || :; rm soft
        mv conf public; mv deep shallow; cat public/* shallow/.env.local || :
        mkdir conf; echo mine > conf/key.pem; echo; find . | sort""",
                      "--hide", "*.pem", "--hide", "/vault/")
    assert result.stdout.split() == [
        "fine", ".", "./alias", "./conf", "./conf/key.pem", "./public", "./public/ok", "./shallow"]
    assert result.stderr.count("is hidden from the guest, as is every .env") == 1
    assert "SECRET" not in scant("diff").stdout

    assert "conflict  conf/key.pem" in scant("apply", status=1).stdout
    scant("apply", "--skip-conflicts")
    secrets = {path for path, (_, data) in survey(scant.workspace).items() if data == b"SECRET"}
    assert secrets == {"conf/key.pem", "vault/a", "deep/.env.local", ".env"}
    assert os.listdir(scant.workspace / "public") == ["ok"]
    assert verdicts(scant, "diff").keys() == {"conf/key.pem"}


@pytest.mark.once
@pytest.mark.parametrize("version, hashes", [("2", "sha1"), ("4", "sha256")])
def test_env_files_are_hidden_unless_git_tracks_them(scant, version, hashes):
    repository(scant.workspace, {"a.txt": "", "app/.env.example": "", "app/x": ""},
               f"--object-format={hashes}")
    git(scant.workspace, "update-index", "--index-version", version)
    repository(scant.workspace / "app/inner", {".env": ""})
    write(scant.workspace, {"app/.env": "", "app/inner/.env.local": "", "app/v/.env/python": ""})
    result = scant.sh("find . -name '.env*' | sort", cwd=scant.workspace / "app")
    assert result.stdout.split() == ["./.env.example", "./inner/.env", "./v/.env"]


@pytest.mark.once
def test_only_and_a_negated_hide_bring_env_files_back(scant):
    write(scant.workspace, {".env": "", ".env.prod": "", "src/.env": "", "src/a": "", "b": ""})
    listing = "find . -type f | sort"
    assert scant.sh(listing, "--hide", "!/.env").stdout.split() == ["./.env", "./b", "./src/a"]
    assert scant.sh(listing, "--only", "src", "--only", ".env.prod").stdout.split() == [
        "./.env.prod", "./src/a"]
    for pattern in "!src/**", "!src/*", "!*", "!.e*":
        assert scant.sh(listing, "--hide", pattern).stdout.split() == ["./b", "./src/a"]
    assert scant.sh(listing, "--hide", "!src/.env", "--hide", "!src/**").stdout.split() == [
        "./b", "./src/.env", "./src/a"]
    absolute = scant.sh("true", "--hide", scant.workspace / "b", status=125)
    assert "write '/b'" in absolute.stderr
    assert "can match nothing" in scant.sh("true", "--hide", "../b", status=125).stderr


@pytest.mark.once
def test_a_git_file_that_lies_is_not_believed(scant):
    repository(scant.root / "private", {".env": ""})
    write(scant.workspace, {".git": "gitdir: ../private/.git\n", ".env": ""})
    result = scant.sh("test ! -e .env", "--tool", "git")
    assert "private" not in result.stderr


def test_a_full_stage_gives_enospc(scant):
    result = scant.sh("""
        cat /dev/zero > big || du -k big; rm big
        for i in $(seq 99); do touch $i || break; done; echo $i""",
                      "--stage-size", "4M", "--stage-files", "20")
    size, _, failed_at = result.stdout.split()
    assert 3000 < int(size) <= 4096 and int(failed_at) in (20, 21)
    assert result.stderr.count("No space left on device") == 2
    assert "Raise --stage-size" in result.stderr


@pytest.mark.slow
def test_a_journal_that_grows_without_bound_trips_the_switch(scant):
    result = scant.sh("t=$(printf %04000d 0); python3 -c \"import os\nwhile True:\n try: "
                      "os.symlink('$t', 's'); os.unlink('s')\n except OSError: pass\"",
                      "--stage-size", "1M", "--tool", "python3", status=124)
    assert "journal of changes has reached 16" in result.stderr


def test_the_stage_survives_kill_9(scant):
    write(scant.workspace, {"old": "old\n"})
    run = scant.spawn_sh("mkdir d; mv old d; echo new >> d/old; echo written; sleep 999")
    assert run.stdout.readline() == b"written\n"
    assert "d/old" in scant("diff").stdout
    assert "still running" in scant("discard", status=125).stderr
    run.kill()
    run.wait()
    wait_until(lambda: scant("apply", status=None).returncode == 0, "the run is seen as lost")
    assert survey(scant.workspace).keys() == {"d", "d/old"}
    assert (scant.workspace / "d/old").read_text() == "old\nnew\n"


@pytest.mark.once
def test_a_run_that_changes_nothing_leaves_no_stage(scant):
    repository(scant.workspace, {"a": "same\n", "d/b": ""})
    result = scant.sh("""echo same > a; touch d/b; mv d e; mv e d; echo x > brief; rm brief
                         git status --short""", "--tool", "git")
    assert result.stdout == "" and "staged" not in result.stderr
    assert not has_stage(scant)
    assert "no staged changes" in scant("diff").stderr
    assert verdicts(scant, "diff") == {}


@pytest.mark.once
def test_what_the_guest_sees_of_edits_on_the_host(scant):
    write(scant.workspace, {"seen/read": "old", "seen/listed": "old", "unseen/file": "old"})
    run = scant.spawn_sh("""ls seen > /dev/null; cat seen/read; echo; read go
        cat seen/read; echo; dd if=seen/listed 2> /dev/null || echo stale
        ls -l seen > /dev/null; cat seen/listed; echo
        echo $(ls seen unseen) $(cat unseen/file)""")
    assert run.stdout.readline() == b"old\n"
    write(scant.workspace, dict.fromkeys(
        ["seen/read", "seen/listed", "seen/added", "unseen/file", "unseen/added"], "newer"))
    output, errors = run.communicate(b"go\n")
    assert b"seen/listed changed on the host" in errors
    assert output.decode().splitlines() == [
        "old", "stale", "newer", "seen: listed read unseen: added file newer"]
