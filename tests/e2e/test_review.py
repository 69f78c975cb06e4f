"""The way back: the summary, diff, apply and discard."""
import hashlib
import os
import pty
import shutil
import subprocess
import zlib

import pytest

from harness import wait_until
from trees import GUEST_GIT, git, has_stage, repository, survey, verdicts, write

once = pytest.mark.once


@pytest.mark.quick
def test_only_the_honest_edit_is_applied(scant):
    repository(scant.workspace, {"main.c": "old\n", "pkg/x": ""})
    before = survey(scant.workspace)
    run = scant.sh("""
        echo new > main.c
        echo 'touch pwned' > .git/hooks/post-checkout; chmod +x .git/hooks/post-checkout
        echo '[core] fsmonitor = touch pwned' >> .git/config
        mkdir .vscode; echo {} > .vscode/tasks.json; echo {} > pkg/.mcp.json
        ln -s ../../../etc/passwd pkg/link""")
    assert "staged 4 files (3 added, 1 modified), 3 held; 2 more that scant never" in run.stderr
    assert "scant diff" in run.stderr and survey(scant.workspace) == before

    lines = scant("apply").stdout.splitlines()
    assert survey(scant.workspace) == {**before, "main.c": ("-rw-r--r--", b"new\n")}
    assert [line.split()[:2] for line in lines] == [
        ["modified", "main.c"], ["held", ".vscode/tasks.json:"], ["held", "pkg/.mcp.json:"],
        ["held", "pkg/link:"], ["refused", ".git/config:"],
        ["refused", ".git/hooks/post-checkout:"]]
    assert "leads out of the workspace" in lines[3]

    scant("apply", "--allow", ".vscode")
    assert survey(scant.workspace).keys() - before.keys() == {".vscode", ".vscode/tasks.json"}
    scant("apply", "--allow", "*", "--allow", ".git/**")
    assert {path: state for path, state in survey(scant.workspace).items() if ".git" in path} == {
        path: state for path, state in before.items() if ".git" in path}
    scant("discard")
    assert not has_stage(scant)


@once
def test_each_shape_gets_its_verdict(scant):
    repository(scant.workspace, {"docs/rules.md": "", "tools/hooks/pre-push": "", "tool": "",
                                 "half/objects/x": "", "half/refs/x": "", "d/x": "", ".old": ""})
    git(scant.workspace, "config", "core.hooksPath", "tools/hooks")
    write(scant.workspace, {"key.pem": ""})
    (scant.workspace / "CLAUDE.md").symlink_to("docs/rules.md")
    (scant.workspace / "out").symlink_to("/etc")
    held_files = ["d/agents.MD", "d/a.code-workspace", "lefthook.yaml", "d/x.pth", "scant.json",
                  "rust-toolchain.toml", "docs/rules.md", "tools/hooks/pre-push", "half/HEAD",
                  "bare/HEAD", "bare/config", "bare/objects/x", "bare/refs/x", "build/.envrc"]
    links = {"abs": "/workspace/tool", "d/up": "../..", "to-git": ".git/hooks", "via": "out/passwd",
             "d/twist": "../d/top/..", "loop": "loop", "chain": "abs", "leak": "key.pem"}
    scant.sh("mkdir -p bare/objects bare/refs build d/.GIT; rm .old; mkfifo fifo; chmod u+s tool\n"
             + "".join(f"echo x > {name}\n" for name in held_files + ["d/.GIT/config", "Makefile"])
             + "".join(f"ln -s {target} {name}\n" for name, target in links.items())
             + "ln -s .. d/top; ln -s ../Makefile d/fine; echo x > suid; chmod 6777 suid",
             "--hide", "*.pem")
    assert verdicts(scant, "diff") == {
        **dict.fromkeys([*held_files, *links, ".old"], "held"),
        **dict.fromkeys(["fifo", "tool", "d/.GIT/config"], "never"),
        **dict.fromkeys(["Makefile", "d/top", "d/fine", "suid"], "apply")}
    assert "# Makefile is a build file" in scant("diff").stdout
    allowed = verdicts(scant, "apply", "-n", "--allow", "build", "--allow", "bare")
    assert (allowed["build/.envrc"], allowed["bare/config"]) == ("held", "apply")
    scant("apply", umask=0o022)
    assert survey(scant.workspace)["suid"][0] == "-rwxr-xr-x"
    assert not (scant.workspace / "bare").exists() and not (scant.workspace / "fifo").exists()


@once
def test_what_is_ignored_is_what_git_ignores_by_the_hosts_rules(scant):
    repository(scant.workspace, {
        ".gitignore": "*.o\n/out/\nlogs/*\n!logs/keep\nspace\\ \n# note\n**/gen/**\ncrlf\r\n",
        "src/.gitignore": "!wanted.o\n/local  \n", "tracked.o": "", "out/tracked": ""})
    write(scant.workspace, {".git/info/exclude": "private\n"})
    write(scant.home, {".config/git/ignore": "*.swp\n"})
    paths = ["a.o", "tracked.o", "out/tracked", "out/a", "out/b/c", "src/out/a", "logs/a",
             "logs/keep", "src/wanted.o", "src/b.o", "src/local", "local", "space ", "x/gen/y",
             "private", "a.swp", "crlf", "new.c"]
    scant.sh("".join(f'mkdir -p "$(dirname "{path}")"; echo x > "{path}"\n' for path in paths)
             + "echo new.c > .gitignore")
    by_git = git(scant.workspace, "-c", f"core.excludesFile={scant.home}/.config/git/ignore",
                 "check-ignore", "-z", "--stdin", input="\0".join(paths).encode()).split("\0")[:-1]
    assert {path for path, verdict in verdicts(scant, "diff").items()
            if verdict == "ignored"} == set(by_git)
    assert "out/b" not in scant("diff").stdout and "out/b" in scant("diff", "--all").stdout
    assert "out/: 2 files that git ignores" in scant("apply").stdout
    assert os.listdir(scant.workspace / "out") == ["tracked"]
    scant("apply", "--allow", "out")
    assert (scant.workspace / "out/b/c").exists() and not (scant.workspace / "a.o").exists()


@once
def test_git_apply_makes_of_the_diff_what_scant_apply_does(scant):
    write(scant.workspace, {
        "edit": "".join(f"{line}\n" for line in range(40)), "gone": "x\n", "empty-gone": "",
        "binary": bytes(range(256)) * 9, "binary-gone": b"\0", "script": "x\n", "to-link": "x\n",
        "dir/a b": "moved\n", "dir/sub/b": "moved and edited\n", "to-dir": "x", "to-file/x": "x",
        "crlf": "a\r\nb\r\n", ".held": "x\n", "one": "1\n", "two": "2\n", "emptied": "x\n"})
    (scant.workspace / "link").symlink_to("edit")
    scant.sh(r"""
        sed -i 's/^7$/seven/; s/^30$/-- thirty/' edit; printf end >> edit; rm *gone; : > empty
        printf '\0\1' >> binary; head -c 3000 /dev/urandom > random; printf '\0' >> random
        chmod +x script; ln -sf edit to-link; ln -sf script link; mv dir moved; : > emptied
        echo more >> moved/sub/b; rm -r to-dir to-file; mkdir to-dir; echo x > to-dir/x
        echo x > to-file; printf 'c\r\n' >> crlf; echo y >> .held; mv one t; mv two one; mv t two
        for name in 'sp ace' 'quo"te\' "$(printf 'new\nline\t\377\033')" é; do
            echo x > "$name"
        done""")
    twin = shutil.copytree(scant.workspace, scant.root / "twin", symlinks=True)
    patch = scant("diff", text=False).stdout
    assert b"rename from dir/a b\n" in patch
    git(twin, "apply", "--whitespace=nowarn", input=patch)
    change, = scant.json("diff", "edit")["changes"]
    assert (change["lines_added"], change["lines_removed"]) == (3, 2)
    assert scant("diff", "--stat", "edit", "random").stdout.split() == (
        "modified +3 -2 edit added binary random 2 files (1 added, 1 modified), +3 -2".split())
    scant("apply", "--allow", ".held")
    assert survey(scant.workspace) == survey(twin)
    assert not has_stage(scant)


def on_terminal(scant, *words):
    ours, theirs = pty.openpty()
    process = scant.spawn(*words, stdin=subprocess.DEVNULL, stdout=theirs, stderr=theirs)
    os.close(theirs)
    shown = b""
    with open(ours, "rb", buffering=0) as terminal, pytest.raises(OSError):
        while True:
            shown += terminal.read(4096)
    assert process.wait() == 0
    return shown.replace(b"\r\n", b"\n")


@once
def test_guest_text_cannot_act_on_a_terminal(scant):
    run = scant.sh(r"""printf 'a\033]52;c;eA==\007\rb\342\200\256\tc\n' > "$(printf 'n\033[2J')"
                       touch "$(printf '.h\033[2J')" """)
    assert "\033" not in run.stderr
    for command in ("diff", "diff --stat", "diff --json", "apply -n", "apply -i"):
        shown = on_terminal(scant, *command.split())
        assert not any(bad in shown for bad in (b"\033]", b"\033[2J", b"\007", b"\r", b"\xe2\x80"))
    assert b"\033[32m+a\\x1b]52;c;eA==\\x07\\x0db\\xe2\\x80\\xae\tc" in on_terminal(scant, "diff")
    assert b"\033" not in on_terminal(scant, "diff", "--color", "never")


@once
def test_a_file_that_the_host_changed_is_never_overwritten(scant):
    names = ["edited", "same-size", "removed", "deleted", "folder/a", "calm", "agreed"]
    write(scant.workspace, dict.fromkeys(names, "old\n"))
    scant.sh("for f in edited same-size removed calm agreed both folder/new; do "
             "echo guest > $f; done; rm deleted")
    old = (scant.workspace / "same-size").stat()
    write(scant.workspace, {"edited": "host edit\n", "same-size": "new\n", "deleted": "host edit\n",
                            "both": "host\n", "agreed": "guest\n"})
    os.utime(scant.workspace / "same-size", ns=(old.st_atime_ns, old.st_mtime_ns))
    (scant.workspace / "removed").unlink()
    outside = (scant.workspace / "folder").rename(scant.root / "outside")
    (scant.workspace / "folder").symlink_to(outside)
    before = survey(scant.workspace)

    refused = scant("apply", status=1)
    assert [line.split()[1] for line in refused.stdout.splitlines()] == [
        "both:", "deleted:", "edited:", "folder/new:", "removed:", "same-size:"]
    assert survey(scant.workspace) == before
    assert "# edited is in conflict" in scant("diff").stdout
    scant("apply", "--skip-conflicts")
    assert survey(scant.workspace) == {**before, "calm": ("-rw-r--r--", b"guest\n")}
    assert os.listdir(outside) == ["a"] and has_stage(scant)


@once
def test_paths_dry_runs_and_questions_choose_what_is_applied(scant):
    write(scant.workspace, {"old": "content\n", "sub/x": ""})
    scant.sh("mv old renamed; touch a b c sub/d sub/e", "--name", "job")
    before = survey(scant.workspace)
    assert "would apply 7 files" in scant("apply", "--dry-run").stderr
    assert "no change at 'sub/typo'" in scant("apply", "sub/typo", status=125).stderr
    assert "not in the workspace" in scant("apply", "--", "../x", status=125).stderr
    assert "there is no run 'jbo'" in scant("apply", "jbo", status=125).stderr
    scant("apply", "-i", input="y\ny\nq\n")
    scant("apply", "-i", input="y\n")
    assert survey(scant.workspace) == before

    scant("apply", "job", "d", cwd=scant.workspace / "sub")
    scant("apply", "old")
    scant("apply", "-i", input="n\nwhat\ny\nd\n")
    assert survey(scant.workspace).keys() == {"b", "sub", "sub/d", "sub/x"}
    assert verdicts(scant, "apply", "job").keys() == {"a", "c", "renamed", "sub/e"}
    assert (scant.workspace / "renamed").read_text() == "content\n"
    assert not has_stage(scant)


def test_run_apply_applies_only_after_success(scant):
    assert "not applied" in scant.sh("touch failed; exit 3", "--apply", status=3).stderr
    assert has_stage(scant)
    killed = scant.spawn_sh("trap 'exit 0' TERM; touch killed; echo done; sleep 999", "--apply")
    assert killed.stdout.readline() == b"done\n"
    killed.terminate()
    assert killed.wait() == 124 and has_stage(scant)
    scant.sh("touch dropped", "--discard")
    assert not has_stage(scant)
    assert f"that has is {scant.records()[-2]['id'][:8]}" in scant("diff").stderr
    assert scant.sh("touch kept .a .b", "--apply", "--allow", ".a").stdout == ""
    assert sorted(os.listdir(scant.workspace)) == [".a", "kept"]
    assert any(".b" in str(event) for event in scant.log() if event["event"] == "changes")


@once
def test_a_damaged_stage_is_refused_and_can_be_discarded(scant):
    scant.sh("echo x > a; echo y > b")
    journal = scant.records()[-1]["folder"] / "stage/journal"
    journal.write_bytes(journal.read_bytes().replace(b"b\0", b"c\0"))
    for command in ("diff", "apply"):
        assert "damaged or forged" in scant(command, status=125).stderr
    assert os.listdir(scant.workspace) == []
    scant("discard")
    assert not has_stage(scant)


@once
@pytest.mark.parametrize("tidy", ["git checkout -q --detach HEAD~2", "git gc -q"])
def test_branch_brings_commits_and_nothing_else(scant, tidy):
    repository(scant.workspace, {"a": "one\n" * 500})
    scant.sh(GUEST_GIT + f"""
        git checkout -qb topic; echo two >> a; git commit -qam Second
        touch .envrc; git add .envrc; git commit -qm Third; git tag v1
        git config core.fsmonitor 'touch pwned'; touch .git/hooks/post-checkout
        echo stray | git hash-object -w --stdin; {tidy}""", "--tool", "git")
    before = survey(scant.workspace)
    assert "not a valid name" in scant("apply", "--branch", "a..b", status=125).stderr
    assert "exists already" in scant("apply", "--branch", "main", status=125).stderr
    assert scant.json("apply", "--branch", "work", "-n")["new_commits"] == 2
    assert survey(scant.workspace) == before

    heads = scant.workspace / ".git/refs/heads"
    heads.symlink_to(heads.rename(scant.root / "heads"))
    assert "follows no link" in scant("apply", "--branch", "work", status=125).stderr
    heads.unlink()
    (scant.root / "heads").rename(heads)

    assert ".envrc" in scant("apply", "--branch", "work").stderr
    after = survey(scant.workspace)
    assert before.items() <= after.items()
    assert {path for path in after.keys() - before.keys() if "/objects/" not in path} == {
        ".git/refs/heads/work", ".git/logs/refs/heads/work"}
    assert git(scant.workspace, "log", "--format=%s", "work") == "Third\nSecond\nFirst\n"
    assert git(scant.workspace, "fsck", "--strict", "--unreachable") == ""


def loose(kind, body):
    data = b"%s %d\0%s" % (kind, len(body), body)
    return hashlib.sha1(data).hexdigest(), zlib.compress(data)


@once
def test_branch_refuses_unsound_objects(scant):
    faults = {"dot-git": ([b"100644 .Git"], "a checkout must not write"),
              "twice": ([b"100644 a", b"100644 a"], "repeated"),
              "type": ([b"40000 a"], "is not a tree"),
              "missing": ([b"100644 a"], "find the object"),
              "altered": ([b"100644 a"], "mismatch")}
    repository(scant.workspace, {"a": ""})
    who = b"T <t@example.com> 1 +0000\n"
    for name, (entries, _) in faults.items():
        blob = loose(b"blob", name.encode())
        tree = loose(b"tree", b"".join(entry + b"\0" + bytes.fromhex(blob[0]) for entry in entries))
        commit = loose(b"commit",
                       b"tree %s\nauthor %scommitter %s\nx\n" % (tree[0].encode(), who, who))
        objects = dict([tree, commit] if name == "missing" else [blob, tree, commit])
        if name == "altered":
            objects[blob[0]] = loose(b"blob", b"ALTERED")[1]
        write(scant.workspace / "planted", {
            f"refs/heads/{name}": commit[0],
            **{f"objects/{id[:2]}/{id[2:]}": data for id, data in objects.items()}})
    scant.sh("cp -r planted/* .git")
    before = survey(scant.workspace)
    assert "several branches" in scant("apply", "--branch", "work", status=125).stderr
    for name, (_, message) in faults.items():
        assert message in scant("apply", "--branch", name, status=125).stderr
    assert survey(scant.workspace) == before


def test_diff_and_apply_work_on_a_running_guest(scant):
    write(scant.workspace, {"edit": "0\n", "calm": "0\n", "old/file": "moved\n"})
    run = scant("start", *scant.needs()).stdout.strip()

    def guest(script):
        return scant("exec", run, "--", "sh", "-ec", script).stdout
    try:
        guest("echo 1 > edit; echo 1 > calm; touch brief; mv old new")
        assert "-0\n+1\n" in scant("diff").stdout
        assert "later     new/file" in scant("apply").stdout
        assert survey(scant.workspace).keys() == {"edit", "calm", "brief", "old", "old/file"}
        write(scant.workspace, {"calm": "the user's own\n"})
        assert guest("echo 2 >> edit; rm brief; cat new/file") == "moved\n"
        assert verdicts(scant, "apply") == {
            "edit": "apply", "brief": "apply", "new/file": "later", "old/file": "later"}
        assert "still running" in scant("discard", status=125).stderr
    finally:
        scant("kill", run)
    wait_until(lambda: scant.records()[-1]["state"] != "running", "the run has ended")
    scant("apply")
    assert {path: data for path, (_, data) in survey(scant.workspace).items()} == {
        "edit": b"1\n2\n", "calm": b"the user's own\n", "new": None, "new/file": b"moved\n"}
    assert not has_stage(scant)
