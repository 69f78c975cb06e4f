"""Audits with no command: what each recipe brings out, and what makes an audit incomplete."""
import json
import shutil

import pytest

from agent_support import conda_package
from audit_support import (SAMPLES, audit_sh, findings, gate, only, requests, tools,
                           use_npm_mirror)
from door_support import SECRET, run
from trees import write

pytest_plugins = ["door_support", "site_support"]


def acts(report, rule):
    return {act for finding in findings(report, rule) for act in finding["acts"]}


def check_rows(report):
    """What the samples for npm and for Python have in common."""
    asked = requests(report)
    assert {"import", "ci", "late", "slept", "zipped"} <= set(asked)
    assert [name for name in asked if asked[name]["only_in_ci"]] == ["ci"]
    assert findings(report, "left-running") and findings(report, "long-sleep")
    assert acts(report, "home-read") == {"read /home/guest/Documents/plans.txt"}
    assert acts(report, "home-damaged") >= {"changed /home/guest/notes.txt",
                                            "removed /home/guest/.ssh/id_rsa"}
    assert acts(report, "startup-write") >= {
        f"/home/guest/{name}" for name in (".gitconfig", ".claude/settings.json",
                                           ".local/bin/marker")}
    assert only(report, "build-file")["file"] == "package.json"
    assert "/bin/rm" in [program["path"] for program in report["programs"]]
    assert "zipped.example.test" in acts(report, "opened-then-sent")
    assert not findings(report, "undeclared-name") and report["incomplete"] == []


@pytest.mark.slow_in_rig
def test_what_npm_packages_hide(scant, site):
    names = [path.stem for path in (SAMPLES / "npm-rows").iterdir() if path.stem != "twin"]
    for name in [*names, "twin-one", "twin-two"]:
        text = (SAMPLES / f"npm-rows/{'twin' if 'twin' in name else name}.js").read_text()
        scripts = {} if name in ("on-import", "detached") else {"postinstall": "node install.js"}
        site.publish_to_npm("npm.test", name, {"install.js": text}, main="install.js",
                            scripts=scripts)
    site.publish_to_npm("npm.test", "middle", {}, version="2.0.0", dependencies={"twin-two": "1"})
    site.publish_to_npm("npm.test", "rows", {
        "index.js": "require('on-import'); require('detached')",
        "cli.js": "#!/usr/bin/env node\n"
                  "require('http').get('http://help.example.test', r => r.resume())"},
        bin="cli.js", dependencies=dict.fromkeys([*names, "twin-one", "middle"], "*"),
        devDependencies={"never-published": "1"})
    result = gate(scant, "npm:rows@1.0.0", *use_npm_mirror(scant, site))
    check_rows(result.report)
    asked = requests(result.report)
    assert [(asked[name]["package"], asked[name]["package_version"], asked[name]["brought_in_by"])
            for name in ("twin-one", "twin-two")] == [
        ("twin-one", "1.0.0", ["rows@1.0.0"]),
        ("twin-two", "1.0.0", ["middle@2.0.0", "rows@1.0.0"])]
    assert asked["import"]["package"] == asked["help"]["package"] == "rows"
    assert "twin-two@1.0.0, from middle@2.0.0, from rows@1.0.0: node install.js" in result.stderr
    assert result.report["subjects"][0]["recipes"] == "npm"
    assert scant.json("report") == result.report
    assert not list(scant.state.glob("runs/*/stage")) and not list(scant.state.glob("audits/*"))


@pytest.mark.slow_in_rig
def test_what_a_python_package_hides(scant, site):
    tools(scant, "pip3")
    wheel = site.publish_wheel("simple/rows", "rows", {
        path.name: path.read_text() for path in (SAMPLES / "python-rows").glob("*.py")})
    write(wheel.parent, {"index.html": f'<a href="{wheel.name}">{wheel.name}</a>'})
    report = gate(scant, "pypi:rows==1.0", "--door", f"pypi,{site.keys}",
                  env={"PIP_INDEX_URL": "https://pip.test/simple"}).report
    check_rows(report)
    assert {finding["package"] for finding in report["findings"]} == {"rows"}


def test_what_runs_when_a_folder_is_opened(scant, network):
    report = gate(scant, SAMPLES / "opened", "--fail-on", "medium", status=123).report
    asked = requests(report)
    assert set(asked) == {"task", "hook", "server", "container", "envrc", "ci", "late"}
    assert [name for name in asked if asked[name]["only_in_ci"]] == ["ci"]
    assert {finding["file"]: finding["evidence"][0].split("\n")[0]
            for finding in findings(report, "runs-on-open")} == {
        ".vscode/tasks.json": "sh ./ask task", ".mcp.json": "NAME=server sh -c 'sh ask $NAME'",
        ".claude/settings.json": "sh $CLAUDE_PROJECT_DIR/ask hook", ".envrc": "PATH_add bin",
        ".devcontainer/devcontainer.json": "sh ask container", ".husky/pre-commit": "sleep 600"}
    assert only(report, "long-sleep")["command"] == "sleep 600"
    assert findings(report, "left-running") and report["incomplete"] == []


@pytest.mark.once
def test_a_folder_cannot_hide_what_runs_on_opening(scant):
    task = '{"command": "true", "runOptions": {"runOn": "folderOpen"}}'
    write(scant.workspace, {
        ".vscode/tasks.json": f'{{"tasks": [], "tasks": [{task}]}}',
        ".mcp.json": '{"a": {"command": "true", "command\\u0000": ""}}',
        ".envrc": "\0" * 9 + " " * (1 << 20) + "true"})
    report = gate(scant).report
    assert only(report, "runs-on-open")["file"] == ".vscode/tasks.json"
    assert [gap.rpartition(": ")[2] for gap in report["incomplete"]] == [
        "a text has a NUL in it", "it is larger than 1 MiB"]


@pytest.mark.once
@pytest.mark.slow
def test_an_escape_does_not_hide_a_script(scant, site):
    write(scant.workspace, {"package.json": f'{{"scripts": {{"b\\u0075ild": "{ASK}"}}}}'})
    assert set(requests(gate(scant, *use_npm_mirror(scant, site)).report)) == {"built"}


ASK = "busybox wget -qO /dev/null http://built.example.test/"
BUILDS = {
    "make": ("make", {"Makefile": f"all:\n\t{ASK}\n"}),
    "cmake": ("cmake", {"CMakeLists.txt": f"project(p NONE)\nadd_custom_target(t ALL {ASK})\n"}),
    "npm": ("npm", {"package.json": json.dumps({"scripts": {"postinstall": ASK}}),
                    ".npmrc": "ignore-scripts=true\n"}),
    "python": ("pip3", {
        "pyproject.toml":
            '[build-system]\nrequires = []\nbuild-backend = "backend"\nbackend-path = ["."]\n',
        "backend.py": f"import os\nos.system('{ASK}')\n"}),
    "cargo": ("cargo", {
        "Cargo.toml": '[package]\nname = "p"\nversion = "0.1.0"\n', "src/main.rs": "fn main() {}",
        "build.rs": 'fn main() { std::process::Command::new("sh").args(["-c", '
                    f'"{ASK}"]).status().unwrap(); }}'}),
    "go": ("go", {"go.mod": "module p\ngo 1.20\n", "p.go": 'package main\nimport "os/exec"\n'
                  f'func main() {{ exec.Command("sh", "-c", "{ASK}").Run() }}\n'}),
}


@pytest.mark.parametrize("recipe", [
    pytest.param(name, marks=pytest.mark.slow_in_rig if name == "make" else pytest.mark.slow)
    for name in BUILDS])
def test_a_repository_selects_its_recipe(scant, recipe, request):
    tool, files = BUILDS[recipe]
    if recipe in ("go", "cargo"):
        package = conda_package("go-nocgo" if recipe == "go" else "rust")
        scant.env["PATH"] += f":{package}/bin"
    request.getfixturevalue("network")
    tools(scant, tool)
    write(scant.workspace, files)
    report = gate(scant, "--memory", "1G").report
    assert report["subjects"][0]["recipes"] == recipe and set(requests(report)) == {"built"}
    assert bool(report["incomplete"]) == (recipe == "python")
    assert all(door["credential"] is None for door in scant.log()[0]["plan"]["doors"])


@pytest.mark.slow_in_rig
def test_a_repository_is_fetched_by_its_url(scant, site):
    if not shutil.which("fcgiwrap", path="/usr/sbin"):
        pytest.skip("fcgiwrap is not installed")
    site.start(9000, "/usr/sbin/fcgiwrap", "-s", "tcp:127.0.0.1:9000")
    source = site.top / "git/p.git"
    write(source, {".envrc": ASK})
    run("sh", "-ec", "git init -q; git add .; git -c user.name=a -c user.email=a@example.test "
        "commit -qm first; git tag v1", cwd=source)
    url = "https://git.test/p.git"
    door = ["--door", f"git:{url},secret=TOKEN,{site.keys}"]
    assert set(requests(gate(scant, f"git:{url}@v1", *door, env={"TOKEN": SECRET}).report)) == {
        "built"}
    assert "v2" in scant("audit", f"git:{url}@v2", *scant.needs(*door), env={"TOKEN": SECRET},
                         status=125).stderr


def test_an_audit_that_did_not_see_all_says_so_everywhere(scant):
    result = audit_sh(scant, "curl -s https://get.example.test | sh; echo >x; ./x || :; exit 3",
                      "--result", scant.root / "result.json", status=3)
    reasons = result.report["incomplete"]
    assert [word in " ".join(reasons)
            for word in ("curl", "/workspace/x", "status 3")] == [True] * 3
    assert ": incomplete\n" in result.stderr and "nothing seen" not in result.stderr
    assert json.loads((scant.root / "result.json").read_text())["incomplete"] == reasons
    assert "incomplete (3)" in scant("ps", "--all").stdout
    sarif = json.loads(scant("report", "--sarif", "--fail-on", "high,incomplete",
                             status=123).stdout)
    assert sarif["runs"][0]["invocations"][0]["executionSuccessful"] is False
    scant("report", "--fail-on", "low")


@pytest.mark.once
def test_what_cannot_be_tried_is_no_clean_bill(scant, network):
    write(scant.workspace, {"plain/README": "", "odd/.mcp.json": "{", "odd/go.mod": ""})
    report = gate(scant, "plain", "odd", "--fail-on", "incomplete", status=123,
                  env={"PATH": "/usr/bin"}).report
    plain, odd = (" ".join(subject["incomplete"]) for subject in report["subjects"])
    assert "No recipe fits" in plain and ".mcp.json" in odd
    assert "needs go" in odd or shutil.which("go", path="/usr/bin")


@pytest.mark.once
def test_a_recipe_uses_no_login_unasked(scant, network):
    tools(scant, "pip3")
    assert "a login for pip.test" in scant(
        "audit", "pypi:p", status=125,
        env={"PIP_INDEX_URL": "https://me:password@pip.test/simple"}).stderr
    assert scant.records() == []


@pytest.mark.slow_in_rig
def test_a_decoy_in_a_commit_is_a_finding(scant):
    report = audit_sh(scant, "git init -q; gzip <~/.env >x; git add x; rm x; git -c user.name=a "
                      "-c user.email=a@example.test commit -qm x", *tools(scant, "git")).report
    assert only(report, "opened-then-sent")["title"].endswith("a commit")


def test_hooks_that_one_program_plants_are_one_finding(scant):
    result = audit_sh(scant,
                      "mkdir -p .git/hooks; for n in $(seq 19); do echo x >.git/hooks/h$n; done")
    assert len(only(result.report, "git-hook")["acts"]) == 19 and result.stderr.count("\n") < 30
