"""Review when both sides have worked: bases, merging, overwriting, hunks, renames and branches."""
import os
import subprocess

import pytest

from trees import GUEST_GIT, git, has_stage, lines, repository, survey, verdicts, write

pytest_plugins = ["agent_support"]
once = pytest.mark.once


def conflicts(scant, *words):
    return {change["path"]: change["conflict"] for change in scant.json("diff", *words)["changes"]
            if change["conflict"]}


def edit(name, number, text="guest"):
    return f"sed -i '{number}s/.*/{text}/' {name}; "


@once
def test_a_file_with_the_bytes_that_the_guest_started_from_is_no_conflict(scant):
    here = scant.workspace
    names = ["touched", "switched", "removed", "made-x", "rewritten"]
    repository(here, dict.fromkeys(names, "a\n"))
    (here / "link").symlink_to("touched")
    scant.sh("""for name in touched switched made-x; do echo b >> $name; done
                rm removed link; cp rewritten t; mv t rewritten""")
    git(here, "switch", "-qc", "other")
    write(here, {"switched": "other\n", "removed": "other\n"})
    git(here, "commit", "-qam", "Other")
    git(here, "switch", "-q", "main")
    os.utime(here / "touched", (1, 1))
    (here / "made-x").chmod(0o755)
    (here / "link").unlink()
    (here / "link").symlink_to("touched")
    write(here, {"rewritten": "host\n"})
    scant("apply")
    assert {path: state for path, state in survey(here).items() if ".git" not in path} == {
        "touched": ("-rw-r--r--", b"a\nb\n"), "switched": ("-rw-r--r--", b"a\nb\n"),
        "made-x": ("-rwxr-xr-x", b"a\nb\n"), "rewritten": ("-rw-r--r--", b"host\n")}


@pytest.mark.quick
def test_edits_to_different_lines_merge_though_the_host_was_first(scant):
    write(scant.workspace, {"file": lines(120)})
    run = scant.spawn_sh("cat file > /dev/null; echo read; read go; " + edit("file", 5))
    assert run.stdout.readline() == b"read\n"
    write(scant.workspace, {"file": lines(120, line100="host")})
    run.communicate(b"go\n")
    assert "--merge" in scant("apply", status=1).stderr
    patch = scant("diff").stdout
    assert "+guest\n" in patch and "-host" not in patch and "in conflict" in patch
    assert scant.json("apply", "--merge", "-n")["changes"][0]["resolved"] == "merged"
    assert "(merged)" in scant("apply", "--merge").stdout
    assert (scant.workspace / "file").read_text() == lines(120, line5="guest", line100="host")
    assert not has_stage(scant)


@once
def test_the_diff_of_a_conflict_keeps_the_hosts_edit_through_git_apply(scant):
    repository(scant.workspace, {"file": lines(120), "gone": lines(9)})
    scant.sh(edit("file", 5) + "rm gone; echo guest > both")
    write(scant.workspace, {"file": lines(120, line100="host"), "gone": "host\n", "both": "host\n"})
    with pytest.raises(subprocess.CalledProcessError):
        git(scant.workspace, "apply", input=scant("diff", text=False).stdout)
    git(scant.workspace, "apply", input=scant("diff", "file", text=False).stdout)
    assert (scant.workspace / "file").read_text() == lines(120, line5="guest", line100="host")
    assert (scant.workspace / "gone").read_text() == (scant.workspace / "both").read_text()


@once
def test_what_cannot_merge_stops_it_and_markers_are_only_on_request(scant):
    here = scant.workspace
    write(here, {"overlap": lines(9), "binary": b"\0a", "clean": lines(20), "mode": b"\0a",
                 "large": b"x\n" * (9 << 20)})
    scant.sh(edit("overlap", 5) + edit("clean", 1) + "chmod +x mode; echo b >> binary; "
             "echo b >> large; echo guest > .env")
    write(here, {"overlap": lines(9, line5="host"), "binary": b"\0c", "mode": b"\0c", "large": "",
                 "clean": lines(20, line20="host"), ".env": "SECRET\n"})
    before = survey(here)
    refused = scant("apply", "--merge", "--allow", ".env", status=1).stdout
    assert survey(here) == before and "clean" not in refused and "mode" not in refused
    for cause in "overlap: the host's edits and the guest's overlap", "not text", "started from":
        assert cause in refused
    assert "hidden from the guest" in refused
    assert "is not known, so it is left out" in scant("diff", "large").stdout

    assert "with conflict markers" in scant("apply", "--markers", "--skip-conflicts").stdout
    assert (here / "overlap").read_text() == lines(
        9, line5="<<<<<<< host\nhost\n=======\nguest\n>>>>>>> guest")
    assert survey(here)["mode"] == ("-rwxr-xr-x", b"\0c")
    assert conflicts(scant).keys() == {"binary", "large", ".env"}


@once
def test_overwrite_takes_the_guests_version_and_keeps_the_hosts(scant):
    here = scant.workspace
    write(here, dict.fromkeys(["d/edited", "d/removed", "lost/deep/file", "other"], "old\n"))
    scant.sh("""for name in d/edited lost/deep/file other d/key.pem; do echo guest > $name; done
                rm d/removed""", "--hide", "*.pem")
    write(here, dict.fromkeys(["d/edited", "d/removed", "other", "d/key.pem"], "host\n"))
    subprocess.run(["rm", "-r", here / "lost"], check=True)
    assert "no change at 'nothing'" in scant("apply", "--overwrite", "nothing", status=125).stderr
    words = ["apply", "--overwrite", "d", "--overwrite", "lost/deep/file"]
    refused = scant(*words, status=1).stdout
    assert [line.split()[1] for line in refused.splitlines()] == ["d/key.pem:", "other:"]
    kept = scant.records()[0]["folder"] / "overwritten"
    assert not kept.exists()

    assert str(kept / "1") in scant(*words, "--skip-conflicts").stderr
    assert {path: data for path, (_, data) in survey(here).items() if data} == {
        "d/edited": b"guest\n", "lost/deep/file": b"guest\n", "other": b"host\n",
        "d/key.pem": b"host\n"}
    assert {path: data for path, (_, data) in survey(kept).items() if data} == {
        "1/d/edited": b"host\n", "1/d/removed": b"host\n"}


@pytest.mark.parametrize("live", [False, True], ids=["ended", "live"])
def test_single_hunks_are_taken_and_the_rest_stay_staged(scant, start, live):
    file = scant.workspace / "file"
    file.write_text(lines(60).rstrip())
    start().sh(edit("file", 2) + edit("file", 30) + "echo >> file; sed -i 20d file")
    if not live:
        scant("kill")
    result = scant("apply", "-i", input="p\nn\ny\nn\ny\n")
    assert "hunk 4 of 4" in result.stderr and "still staged" in result.stderr
    assert file.read_text() == lines(60).replace("line 20\n", "")
    rest = scant("diff").stdout
    assert rest.count("+guest") == 2 and "-line 20" not in rest and "conflict" not in rest
    file.write_text(file.read_text().replace("line 50", "host"))
    scant("apply", "--merge")
    assert file.read_text() == lines(
        60, line2="guest", line30="guest", line50="host").replace("line 20\n", "")


@once
def test_a_rename_is_one_line_however_it_was_made(scant):
    repository(scant.workspace, {"moved": "m\n", "copied": "c\n", "edited": lines(40),
                                 "replaced": "nothing alike\n"})
    run = scant.sh("mv moved a; cp copied b; rm copied replaced; mv edited c; echo new > d; "
                   + edit("c", 3))
    assert "5 files (1 added, 1 deleted, 3 renamed)" in run.stderr
    assert [line.split() for line in scant("diff", "--stat").stdout.splitlines()[:-1]] == [
        ["renamed", "+0", "-0", "moved", "->", "a"], ["renamed", "+0", "-0", "copied", "->", "b"],
        ["renamed", "+1", "-1", "edited", "->", "c"], ["added", "+1", "-0", "d"],
        ["deleted", "+0", "-1", "replaced"]]
    git(scant.workspace, "apply", input=scant("diff", text=False).stdout)
    assert verdicts(scant, "diff") == {}


@once
def test_a_run_that_staged_only_ignored_files_does_not_advise_apply(scant):
    repository(scant.workspace, {".gitignore": "build/\n"})
    said = scant.sh("mkdir build; touch build/out").stderr
    assert "1 more that git ignores" in said and "scant apply" not in said and "discard" in said


@pytest.mark.slow_in_rig
def test_a_branch_that_apply_made_is_fast_forwarded(scant, start):
    here = scant.workspace
    repository(here, {"a": ""})
    git(here, "config", "core.logAllRefUpdates", "false")
    git(here, "branch", "mine")
    machine = start("--tool", "git")

    def commit(name, *flags):
        machine.sh(GUEST_GIT + f"echo {name} > a; git commit -qam {name} {' '.join(flags)}")

    commit("One")
    assert "did not make it" in scant("apply", "--branch", "mine", status=125).stderr
    assert "made the branch work" in scant("apply", "--branch", "work").stderr
    assert "nothing new" in scant("apply", "--branch", "work").stderr
    assert scant.json("apply", "--branch", "work")["new_commits"] == 0
    commit("Two")
    git(here, "worktree", "add", "-q", "../tree", "work")
    assert "checked out" in scant("apply", "--branch", "work", status=125).stderr
    git(here, "worktree", "remove", "../tree")
    assert "fast-forwarded the branch work" in scant("apply", "--branch", "work").stderr
    commit("Other", "--amend")
    assert "cannot be fast-forwarded" in scant("apply", "--branch", "work", status=125).stderr
    assert git(here, "log", "--format=%s", "work").split() == ["Two", "One", "First"]
