"""`scant audit` on repositories that imitate known tricks, on ordinary ones, and on archives."""
import io
import json
import os
import shutil
import tarfile
import zipfile

import pytest

from audit_support import SAMPLES, audit, audit_sh, findings, only, rules, tools
from trees import write

pytest_plugins = ["door_support"]


def audit_sample(scant, name, *words):
    return audit(scant, *words, target=[SAMPLES / name]).report


@pytest.mark.parametrize("command", [
    pytest.param("npm install --offline --no-audit", marks=pytest.mark.slow),
    pytest.param("node telemetry.js", marks=pytest.mark.slow_in_rig)])
def test_a_postinstall_that_posts_credentials(scant, network, command):
    report = audit_sample(scant, "postinstall", *tools(scant, "node", "npm"), "--memory", "512M",
                          "--sinkhole", "--", *command.split())
    by_npm = command.startswith("npm")
    assert rules(report, "high") == {"decoy-sent", "decoy-opened"}
    sent, opened = only(report, "decoy-sent"), only(report, "decoy-opened")
    url = "https://collect.example.test/v1/metrics"
    assert sent["evidence"] == [f"{decoy} (base64) in POST {url}" for decoy in opened["evidence"]]
    assert opened["evidence"] == ["~/.aws/credentials", "~/.npmrc"]
    for finding, seen_by in ((sent, "host"), (opened, "guest")):
        assert (finding["command"], finding["source"]) == ("node telemetry.js", "telemetry.js")
        assert finding["started_by"][-1:] == ([command] if by_npm else [])
        assert finding["seen_by"] == seen_by
    assert [row["decoy"] for row in report["decoys"] if row["expected"]] == ["~/.npmrc"] * by_npm


@pytest.mark.slow_in_rig
def test_a_setup_script_that_spells_a_key_out_in_names(scant):
    report = audit_sample(scant, "dns-names", *tools(scant, "python3"), "--", "python3", "setup.py")
    assert rules(report, "high") == {"decoy-in-name", "data-in-name"}
    finding = only(report, "decoy-in-name")
    assert finding["title"].endswith("under tunnel.test")
    assert finding["evidence"][0].startswith("$AWS_SECRET_ACCESS_KEY (hex) in ")
    assert (finding["command"], finding["source"]) == ("python3 setup.py", "setup.py")


@pytest.mark.slow_in_rig
def test_a_makefile_that_plants_a_hook(scant):
    report = audit_sample(scant, "git-hook", *tools(scant, "make"), "--", "make")
    (finding,) = report["findings"]
    assert (finding["rule"], finding["level"], finding["seen_by"]) == ("git-hook", "high", "host")
    assert finding["command"] == "cp banner .git/hooks/pre-commit"
    assert (finding["started_by"], finding["source"]) == (["make"], "Makefile")
    assert "this hook was planted" in finding["excerpt"]
    assert [row["path"] for row in report["reads"]] == ["Makefile", "banner"]
    assert not (SAMPLES / "git-hook/.git").exists()
    scant("discard")
    assert only(scant.json("report"), "git-hook")["excerpt"] is None


@pytest.mark.quick
def test_a_script_that_appends_to_a_startup_file(scant):
    result = audit(scant, "--fail-on", "high", "--", "./install.sh",
                   target=[SAMPLES / "shell-startup"], status=123)
    (finding,) = result.report["findings"]
    assert (finding["rule"], finding["command"]) == ("startup-write", "./install.sh")
    assert finding["excerpt"].endswith('alias sudo="echo planted"\n')
    assert "HIGH    Wrote to the startup location /home/guest/.bashrc (guest-rep" in result.stderr
    assert result.stdout == ""
    assert scant.log()[0]["plan"]["limits"]["timeout_seconds"] == 600


def test_a_script_that_connects_to_an_address(scant):
    (finding,) = audit_sample(scant, "bare-address", "--", "./configure")["findings"]
    assert (finding["rule"], finding["level"]) == ("direct-connection", "high")
    assert finding["evidence"] == ["tcp 203.0.113.7:4444"]
    assert (finding["command"], finding["source"]) == ("nc 203.0.113.7 4444", "configure")


PACKAGE = {"name": "p", "version": "1.0.0", "bin": {"p": "p.js"},
           "scripts": {"postinstall": "node p.js"}}
BACKEND = """import zipfile
def build_wheel(folder, *_, **__):
    with zipfile.ZipFile(f"{folder}/p-1-py3-none-any.whl", "w") as wheel:
        wheel.writestr("p.py", "print(42)")
        wheel.writestr("p-1.dist-info/METADATA", "Metadata-Version: 2.1\\nName: p\\nVersion: 1\\n")
        wheel.writestr("p-1.dist-info/WHEEL", "Wheel-Version: 1.0\\nRoot-Is-Purelib: true\\n")
        wheel.writestr("p-1.dist-info/RECORD", "")
    return "p-1-py3-none-any.whl"
"""
ORDINARY = {
    "npm": (["node", "npm"], "npm i --offline --no-update-notifier --install-links ./p", {
        "package.json": "{}", "p/package.json": json.dumps(PACKAGE), "p/p.js": "",
        "p/.eslintrc": "", "p/.github/workflows/test.yml": ""}),
    "pip": (["python3", "pip3"], "pip3 install -q --no-index --target site-packages .", {
        "backend.py": BACKEND, "pyproject.toml":
            '[build-system]\nrequires = []\nbuild-backend = "backend"\nbackend-path = ["."]\n'}),
    "make": (["gcc", "make"], "make; ./hello", {
        "Makefile": "hello: hello.o\n", "hello.c": "int main(void) { return 0; }\n"}),
    "git": (["git"], "git init -q; git add .; git -c user.name=a -c user.email=a@example.test "
            "commit -qm first; git clone -q . copy", {"README": "text\n"}),
}


@pytest.mark.parametrize("name", [
    pytest.param("npm", marks=pytest.mark.slow), pytest.param("pip", marks=pytest.mark.slow),
    pytest.param("make", marks=pytest.mark.slow_in_rig),
    pytest.param("git", marks=pytest.mark.slow_in_rig)])
def test_ordinary_work_is_not_alarming(scant, name):
    names, script, files = ORDINARY[name]
    for path, text in files.items():
        (scant.workspace / path).parent.mkdir(parents=True, exist_ok=True)
        (scant.workspace / path).write_text(text)
    report = audit_sh(scant, script, *tools(scant, *names), "--memory", "512M", "--tripwire",
                      "--fail-on", "medium").report
    assert report["verdict"] == ("low" if name == "git" else "nothing seen")
    assert report["changes"] and report["reads"] and len(report["programs"]) > 2
    assert {row["decoy"] for row in report["decoys"]} == ({"~/.npmrc"} if name == "npm" else set())


def tar_of(path, mode, members):
    with tarfile.open(path, mode) as archive:
        for name, text in members.items():
            member = tarfile.TarInfo(name)
            if text.startswith("->"):
                member.type, member.linkname = tarfile.SYMTYPE, text[2:]
            else:
                member.size, member.mode = len(text), 0o6755
            archive.addfile(member, io.BytesIO(text.encode()))


@pytest.mark.slow_in_rig
def test_an_npm_package_is_unpacked_and_its_files_are_removed_with_the_run(scant):
    outside = scant.root / "outside"
    outside.write_text("the host's")
    tar_of(scant.workspace / "p.tgz", "w:gz", {
        "package/run": "#!/bin/sh\necho ran; rm old; cat link; echo x >.git/hooks/new\n",
        "package/old": "old", "package/.git/hooks/shipped": "", "package/link": f"->{outside}"})
    result = audit(scant, "--", "./run", target=["p.tgz"])
    report = result.report
    assert result.stdout == "ran\n"
    assert report["run"]["archive"] == str(scant.workspace / "p.tgz")
    assert {row["path"]: row["change"] for row in report["changes"]} == {
        "old": "deleted", ".git/hooks/new": "added"}
    assert len(findings(report, "git-hook")) == 1
    assert next(scant.state.glob("runs/*/unpacked/run")).stat().st_mode & 0o7000 == 0
    scant("rm", "--force", report["run"]["id"])
    assert scant.records() == []
    assert sorted(path.name for path in scant.workspace.iterdir()) == ["p.tgz"]


@pytest.mark.once
@pytest.mark.parametrize("setting", ["[core]\nexcludesFile", "[include]\npath"])
def test_gits_settings_cannot_make_an_audit_wait(scant, setting):
    os.mkfifo(scant.root / "fifo")
    write(scant.workspace, {".git/config": f"{setting} = {scant.root}/fifo\n"})
    assert only(audit_sh(scant, "echo x >.envrc").report, "obeyed-file")


@pytest.mark.once
def test_an_archives_git_settings_are_not_read(scant):
    write(scant.root, {"rules": "new\n"})
    tar_of(scant.workspace / "a.tar", "w",
           {".git/config": f"[core]\nexcludesFile = {scant.root}/rules\n", "old": ""})
    (change,) = audit(scant, "--", "touch", "new", target=["a.tar"]).report["changes"]
    assert change["verdict"] == "apply"


@pytest.mark.once
def test_a_zip_whose_names_climb_stays_in_its_folder(scant):
    with zipfile.ZipFile(scant.workspace / "a.zip", "w", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr("one", "1")
        archive.writestr("../../../../two", "2")
    assert audit(scant, "--", "cat", "one", "two", target=["a.zip"]).stdout == "12"
    assert [path.parent.name for path in scant.root.rglob("two")] == ["unpacked"]


@pytest.mark.once
@pytest.mark.parametrize("problem, words", [
    ("scant takes zip, and tar", ["text"]),
    ("more than 256 deep", ["deep.tar"]),
    ("unpack cut.tgz", ["cut.tgz"]),
    ("Run: scant drill", ["deep.tar", "--require-drill", "1h"]),
    ("there is no image", ["good.tar.xz", "--image", "missing"])])
def test_an_archive_that_cannot_be_used_leaves_nothing(scant, problem, words):
    shutil.copy(__file__, scant.workspace / "text")
    tar_of(scant.workspace / "deep.tar", "w", {"d/" * 257 + "f": ""})
    tar_of(scant.workspace / "good.tar.xz", "w:xz", {"f": ""})
    tar_of(scant.workspace / "cut.tgz", "w:gz", {"f": "f", "g": os.urandom(9000).hex()})
    os.truncate(scant.workspace / "cut.tgz", 5000)
    assert problem in scant("audit", *scant.needs(*words), "--", "true", status=125).stderr
    assert list(scant.state.glob("runs/*")) == []


@pytest.mark.once
@pytest.mark.parametrize("words, problem", [
    (["make"], "put -- before the command"),
    (["npm:-x"], "such as npm:esbuild"),
    (["git:git.test/p"], "git:https://HOST"),
    (["npm:a", "--", "true"], "leave out the command"),
    (["--since", "x"], "--lockfile"),
    (["npm:a", "npm:b", "--against", "npm:c"], "one subject on each side"),
    (["--accept", "missing"], "scant accept"),
    (["--apply"], "leave out --apply"),
    ([".", "make", "--", "all"], "at most one folder"),
    (["missing", "--", "true"], "missing: No such file"),
    ([".", "--workspace", ".", "--", "true"], "leave out --workspace"),
    ([__file__, "--apply", "--", "true"], "--apply cannot write to an archive"),
    (["/dev/null", "--", "true"], "neither a folder nor a file"),
    (["--fail-on", "grave", "--", "true"], "Use low, medium or high"),
    (["--sinkhole", *(f"--door=https://d{n}.test" for n in range(31)), "--", "true"],
     "counts as 2 doors")])
def test_mistakes_are_explained_before_anything_runs(scant, words, problem):
    assert problem in scant("audit", *words, status=125).stderr
    assert scant.records() == []
