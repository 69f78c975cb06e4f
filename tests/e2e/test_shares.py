"""What the guest is served besides /workspace: --same-path, --repo, --identity and --mount."""
import json
import subprocess
import sys

import pytest

from trees import git, repository, survey, verdicts, write

once = pytest.mark.once
SETTINGS = """[user]\n\tname = "A \\"Test\\" # User"\n\temail = test@example.com
[alias]\n\tprivate = SECRET\n"""


def test_a_mount_shows_a_folder_and_takes_no_write_even_from_root(scant):
    library = scant.root / "library"
    repository(library, {"code": "shared\n", ".env.example": ""})
    write(library, {".env": "SECRET", "deep/.env.local": "SECRET"})
    before = survey(library)
    result = scant.sh("""
        cat /opt/lib/code ~/again/code data/code; ls -A /opt/lib/deep; ls -A /opt/lib | xargs
        mount -o remount,bind,rw /opt/lib; mkdir /tmp/all; mount -t virtiofs workspace /tmp/all
        for top in /opt/lib /tmp/all/1; do
            refute sh -c "echo x >> $top/code"; refute touch $top/new; refute rm $top/code
            refute chmod 0 $top/code; refute mv $top/code $top/other; refute mkdir $top/d
        done
        refute ln /tmp/all/1/code /tmp/all/0/linked; refute touch /tmp/all/new""", "--root",
                      "--mount", f"{library}:/opt/lib", "--mount", "../library:~/again",
                      "--mount", f"{library}:/workspace/data", "--discard")
    assert result.stdout == "shared\n" * 3 + ".env.example .git code deep\n"
    assert result.stderr.count("Read-only file system") == 12 and survey(library) == before


@once
def test_sixteen_mounts_need_no_workspace(scant):
    write(scant.root, {f"data/{number}/file": f"{number}\n" for number in range(16)})
    flags = [word for number in range(16)
             for word in ("--mount", f"{scant.root}/data/{number}:/data/{number}")]
    result = scant.sh("cat /data/*/file; stat -c %i /data/*/file | sort -u | wc -l",
                      "--no-workspace", *flags)
    assert sorted(map(int, result.stdout.split())) == list(range(17))
    assert "at most 16" in scant("reach", *flags, "--mount", "/usr:/more", status=125).stderr


@once
@pytest.mark.parametrize("flags, cause", [
    (["--mount", "/no/such:/data"], "No such file"),
    (["--mount", "/etc/passwd:/data"], "not a folder"),
    (["--mount", "/usr:data"], "HOST_PATH:GUEST_PATH"),
    (["--mount", "/usr:/"], "nothing can go to /"),
    (["--mount", "/usr://proc/./x"], "nothing can go to"),
    (["--mount", "/usr:/workspace/"], "nothing can go to"),
    (["--mount", "/usr:/a/../proc"], "without '..'"),
    (["--mount", "/usr:/a", "--mount", "/opt:/a/"], "cannot both be at /a"),
    (["--mount", "..:/a", "--hide", "*.pem"], "overlaps the workspace"),
    (["--mount", "../home:/a", "--door", "https://a.test,secret-file=../home/key"], "of --mount"),
    (["--same-path", "--workspace", "/usr"], "cannot put the workspace at /usr"),
    (["--same-path", "--no-workspace"], "needs a workspace"),
    (["--repo"], "in no git repository"),
])
def test_a_place_that_cannot_be_is_refused(scant, flags, cause):
    write(scant.home, {"key": "a-long-enough-secret"})
    (scant.home / "key").chmod(0o600)
    assert cause in scant("reach", *flags, status=125).stderr


@pytest.mark.slow_in_rig
def test_a_venv_in_a_linked_worktree_passes_its_tests_and_commits(scant):
    main, tree = scant.root / "main", scant.root / "trees/topic"
    write(scant.home, {".gitconfig": SETTINGS})
    repository(main, {
        ".gitignore": ".venv\n*.egg-info\n__pycache__\n",
        "pyproject.toml": '[project]\nname = "sums"\nversion = "1"\n'
                          '[project.scripts]\ncheck = "sums:check"\n',
        "src/sums.py": "import unittest\ndef add(a, b):\n    return a - b\n"
                       "def check():\n    unittest.main(None, argv=['check', 'discover'])\n",
        "test_sums.py": "import sums, unittest\nclass Sums(unittest.TestCase):\n"
                        "    def test_add(self):\n        assert sums.add(1, 2) == 3\n"})
    git(main, "worktree", "add", "-q", tree)
    for words in ([sys.executable, "-m", "venv", "--without-pip", "--system-site-packages",
                   ".venv"],
                  [".venv/bin/python", "-m", "pip", "install", "-q", "--no-index",
                   "--no-build-isolation", "-e", "."]):
        subprocess.run(words, cwd=tree, env=scant.env, check=True)

    advice = scant.run("--", ".venv/bin/check", cwd=tree, status=126).stderr
    assert f"Pass --same-path --tool {sys.executable}\n" in advice
    refusal = scant.run("--tool", "./.venv/bin/python", "true", cwd=tree, status=125).stderr
    assert f"--tool {sys.executable}" in refusal
    result = scant.sh("""
        refute .venv/bin/check; sed -i 's/a - b/a + b/' /workspace/src/sums.py
        rm -rf src/__pycache__; .venv/bin/check; git commit -qam Add; git status --short
        cat ~/.gitconfig; cd /tmp; git init -q other; cd other; git commit -qm Stray --allow-empty
        """, "--same-path", "--repo", "--tool", sys.executable, "--tool", "git", cwd=tree)
    assert f'File "{tree}/test_sums.py"' in result.stderr and "SECRET" not in result.stdout
    assert result.stdout.startswith("[user]") and git(main, "rev-list", "--count", "topic") == "1\n"
    scant("apply", "--branch", "work", cwd=tree)
    assert git(main, "log", "--format=%s by %an <%ae>", "work").splitlines() == [
        'Add by A "Test" # User <test@example.com>', "First by Test <test@example.com>"]
    assert verdicts(scant, "diff", scant.records()[-1]["id"])["src/sums.py"] == "apply"


@pytest.mark.slow_in_rig
@pytest.mark.parametrize("folder", ["main repo/sub", "linked", "linked/sub", "main repo/module"])
def test_git_works_wherever_the_repository_is(scant, folder):
    main, here = scant.workspace / "main repo", scant.workspace / folder
    write(scant.home, {".gitconfig": SETTINGS})
    repository(scant.root / "origin", {"file": ""})
    repository(main, {"sub/file": "", "sub/key.pem": "", "beside/file": "", "file": ""})
    git(main, "worktree", "add", "-q", "../linked")
    git(main, "-c", "protocol.file.allow=always", "submodule", "-q", "add", scant.root / "origin",
        "module")
    git(main, "commit", "-qm", "Module")
    untracked = ["neighbour", "main repo/untracked", "main repo/.git/notes", "linked/beside/.env"]
    write(scant.workspace, dict.fromkeys(untracked, "PRIVATE"))
    write(here, {"own.pem": "PRIVATE"})
    needs = ["--tool", "git", "--hide", "own.pem"]
    assert scant.run(*needs, "true", cwd=here).stderr.endswith("For git to work, pass --repo\n")
    scant.sh("git status", *needs, "--repo", cwd=here)
    assert not list(scant.state.glob("runs/*/**/stage"))

    result = scant.sh(f"""git status --short; echo new > file; git commit -qam Second
        umount -l "$PWD"; refute grep -r PRIVATE {scant.workspace}""", *needs, "--repo", "--root",
                      "--name", "job", cwd=here)
    assert result.stdout == "" and "--branch NAME" in result.stderr
    assert "Add --repo" in scant.run("--continue", "job", "true", cwd=here, status=125).stderr
    scant.sh("git commit -qm Third --allow-empty", *needs, "--repo", "--continue", "job", cwd=here)
    scant("apply", "--branch", "work", cwd=here)
    assert git(here, "log", "--format=%s", "-2", "work").split() == ["Third", "Second"]
    assert len(git(here, "diff", "--name-only", "HEAD", "work").splitlines()) == 1
    added = scant.json("reach", "--repo", cwd=here)["git"]
    assert added["folder"] == str(main / (".git/modules/module" if "module" in folder else ".git"))
    assert added["work_tree"] == (str(here.parent) if folder.endswith("sub") else None)
    scant("discard", cwd=here)
    assert not list(scant.state.glob("runs/*/**/stage"))


@once
@pytest.mark.parametrize("forgery", [
    {".git": "gitdir: ../private/.git\n"},
    {".git": "gitdir: ../private/.git/worktrees/tree\n"},
    {".git": "gitdir: ../.git/modules/other\n"},
    {".git": "gitdir: ../planted\n", "../planted/gitdir": "../work/.git\n",
     "../planted/commondir": "../private/.git\n"},
    {".git": "gitdir: ../worktrees/x\n", "../worktrees/x/gitdir": "../../work/.git\n"},
    {".git": "rubbish"},
    "../private/.git",
])
def test_a_forged_git_file_adds_nothing(scant, forgery):
    repository(scant.root / "private", {"file": ""})
    git(scant.root / "private", "worktree", "add", "-q", "../tree")
    git(scant.root, "init", "-q")
    (scant.root / ".git/modules").mkdir()
    git(scant.root, "init", "-q", "--separate-git-dir", ".git/modules/other", "other")
    if isinstance(forgery, str):
        (scant.workspace / ".git").symlink_to(forgery)
    else:
        write(scant.workspace, forgery)
    assert "leads to no repository" in scant.run("--repo", "true", status=125).stderr
    assert not scant.records()


@once
def test_a_commondir_file_in_the_workspace_adds_nothing(scant):
    repository(scant.root / "private", {"file": ""})
    write(scant.workspace, {".git/HEAD": "ref: refs/heads/main\n",
                            ".git/commondir": "../../private/.git\n"})
    assert scant.json("reach", "--repo")["git"]["folder"] is None


@once
def test_an_agents_defaults_show_in_reach_and_each_can_be_turned_off(scant):
    repository(scant.workspace, {"a": ""})
    write(scant.home, {".gitconfig": SETTINGS + f'[includeIf "gitdir:{scant.workspace}/"]\n'
                       "path = work.git\n", "work.git": "[user]\nemail = work@example.com\n"})
    write(scant.root, {"bin/claude": "#!/bin/sh\n"})
    (scant.root / "bin/claude").chmod(0o755)
    scant.env["PATH"] += f":{scant.root}/bin"
    shown = scant("reach", "--agent", "claude", "--mount", "/usr/share:/data").stdout
    for words in ("--follow", "--same-path", "<work@example.com>", "/home/guest/.claude/projects",
                  "/usr/share, read-only, at /data"):
        assert words in shown
    keys = ["follow", "same_path", "identity", "history"]
    for key in keys:
        reach = scant.json("reach", "--agent", "claude", "--no-" + key.replace("_", "-"))
        assert [other for other in keys if not reach[other]] == [key]
    write(scant.root, {"off.json": json.dumps({"version": 1, "follow": False}),
                       "bound.json": json.dumps({"version": 1, "mount": ["/usr:/x"]})})
    assert not scant.json("reach", "--agent", "claude", "--manifest", "../off.json")["follow"]
    assert scant.json("reach", "--within", "../bound.json", "--repo", "--mount", "/usr/lib:/a",
                      "--mount", "/opt:/b", status=1)["exceeds"] == [
        "--mount /opt is not allowed", "--repo is not allowed"]
