"""An audit as a gate: lockfiles, batches, comparisons, and what has been accepted."""
import json
import re
import signal
import subprocess

import pytest

from agent_support import conda_package
from audit_support import audit_sh, gate, only, requests, use_npm_mirror
from harness import TOP, wait_until
from trees import write

pytest_plugins = ["door_support", "site_support"]


def lock(packages):
    return json.dumps({"lockfileVersion": 3, "packages": {"": {}, **{
        f"node_modules/{package['name']}": {
            "version": package["version"], "resolved": package["dist"]["tarball"],
            "integrity": package["dist"]["integrity"]} for package in packages}}}, indent=2)


@pytest.mark.slow_in_rig
def test_one_quiet_request_among_200_locked_packages(scant, site):
    def update(version, path):
        packages[117] = site.publish_to_npm("npm.test", "p117", {
            "index.js":
            f"require('https').get('https://stats.example.test/{path}', r => r.resume())"
        }, version=version)
        write(scant.workspace, {"package-lock.json": lock(packages)})

    packages = [site.publish_to_npm("npm.test", f"p{number}", {"index.js": ""})
                for number in range(200)]
    write(scant.workspace, {"old-lock.json": lock(packages)})
    words = ["--lockfile", "package-lock.json", "--since", "old-lock.json", "--fail-on",
             "medium,incomplete", *use_npm_mirror(scant, site)]
    update("1.0.1", "ping?version=1.0.1")
    result = gate(scant, *words, "--sarif", "out.sarif", status=123)
    assert [subject["subject"] for subject in result.report["subjects"]] == ["npm:p117@1.0.1"]
    assert "in     p117@1.0.1" in result.stderr and len(result.report["findings"]) == 1
    assert all("/p117" in line for line in site.requests())
    (run,) = json.loads((scant.workspace / "out.sarif").read_text())["runs"]
    place = run["results"][0]["locations"][0]["physicalLocation"]
    assert place["artifactLocation"]["uri"] == "package-lock.json"
    assert "/p117" in lock(packages).splitlines()[place["region"]["startLine"] - 1]
    assert run["results"][0]["partialFingerprints"]["primaryLocationLineHash"]
    assert all(rule["name"] and rule["shortDescription"] and rule["help"]
               and rule["properties"]["security-severity"]
               for rule in run["tool"]["driver"]["rules"])

    scant("accept", "accepted.json", "--reason", "it counts installs")
    update("1.0.2", "ping?version=1.0.2")
    report = gate(scant, *words, "--accept", "accepted.json").report
    assert [finding["reason"] for finding in report["accepted"]] == ["it counts installs"]
    scant("report", "--fail-on", "medium", status=123)
    update("1.0.3", "upload")
    assert only(gate(scant, *words, "--accept", "accepted.json", status=123).report,
                "sinkhole-request")["acts"] == ["GET https://stats.example.test/upload"]


@pytest.mark.slow
def test_a_package_that_is_not_the_lockfiles_is_not_passed(scant, site):
    package = site.publish_to_npm("npm.test", "p", {"index.js": ""})
    package["dist"]["integrity"] = "sha512-" + "A" * 86 + "=="
    write(scant.workspace, {"package-lock.json": lock([package])})
    assert "hash is not that of the registry's" in gate(
        scant, "--lockfile", "package-lock.json", *use_npm_mirror(scant, site)).stderr


@pytest.mark.slow
def test_two_audits_of_one_version_differ_in_nothing(scant, site):
    script = "node -e \"require('http').get('http://a.example.test/' + Date.now()).end()\""
    site.publish_to_npm("npm.test", "p", {"index.js": ""}, scripts={"install": script})
    report = gate(scant, "npm:p@1.0.0", "--against", "npm:p@1.0.0", "--fail-on", "low",
                  *use_npm_mirror(scant, site)).report
    assert not any(report["subjects"][0]["new"].values()) and report["subjects"][0]["unchanged"]


def ask(name):
    return f"busybox wget -qO /dev/null http://{name}.example.test/\n"


@pytest.mark.slow_in_rig
def test_a_comparison_has_only_what_is_new(scant, network):
    write(scant.workspace, {"old/.envrc": ". ./run", "new/.envrc": ". ./run", "old/run": ask("a"),
                            "new/run": ask("a") + ask("b") + "cat ~/.pypirc >/dev/null; : >'<b>'"})
    result = gate(scant, "new", "--against", "old", "--html", "page.html")
    assert set(requests(result.report)) == {"b"}
    assert result.report["subjects"][0]["new"] == {
        "scripts": [], "programs": ["cat"], "hosts": ["b.example.test"], "files": ["<b>"],
        "decoys": ["~/.pypirc"]}
    page = (scant.workspace / "page.html").read_text()
    assert "New in behaviour" in page and "&#60;b&#62;" in page and "<b>" not in page


@pytest.mark.slow_in_rig
def test_a_batch_that_is_cut_off_goes_on(scant, site):
    needs = [*use_npm_mirror(scant, site), "--jobs", "1", "npm:gone", "npm:lost"]
    process = scant.spawn("audit", *scant.needs("--memory", "512M", "--timeout", "1h", *needs))
    wait_until(lambda: list(scant.state.glob("audits/*/0.json")), "the first is done")
    assert "running already" in scant("audit", *process.args[2:], status=125).stderr
    process.send_signal(signal.SIGINT)
    process.wait()
    result = gate(scant, *needs)
    assert "cut off after 1 of 2" in result.stderr and "404" in result.report["incomplete"][-1]
    assert sum("/gone" in line for line in site.requests()) == 1
    assert [bool(subject["incomplete"]) for subject in result.report["subjects"]] == [True, True]


@pytest.mark.once
def test_a_file_of_accepted_findings_as_people_edit_it(scant):
    report = audit_sh(scant, "echo >>~/.bashrc; cat ~/.env >/dev/null").report
    path = scant.workspace / "accepted.json"
    scant("accept", path, only(report, "startup-write")["fingerprint"], "--reason", "déjà vu")
    text = path.read_text()
    for data in (text.encode(), text.replace("\n", "\r\n").encode("utf-8-sig"),
                 text.encode("utf-16"), ("// ours\n" + text.replace("}\n]", "},\n]")).encode()):
        path.write_bytes(data)
        after = scant.json("report", "--accept", path)
        assert [finding["rule"] for finding in after["findings"]] == ["decoy-opened"]
        assert after["accepted"][0]["reason"] == "déjà vu"
    for data, said in ((text.replace("déjà vu", " ").encode(), "needs a \"reason\""),
                       (text.encode("latin-1"), "as UTF-8"), (b"{", "not JSON")):
        path.write_bytes(data)
        assert said in scant("audit", "--accept", path, status=125).stderr
        assert said in scant("accept", path, "--reason", "x", status=125).stderr
        assert path.read_bytes() == data
    assert len(scant.records()) == 1


def forgeries(value):
    """Each copy of a document in which one value is something else."""
    yield from (1, "<forged>", [1], {"a": "<forged>"})
    keys = value if isinstance(value, dict) else range(len(value[:1])) if isinstance(
        value, list) else ()
    for key in keys:
        for forged in forgeries(value[key]):
            yield {**value, key: forged} if isinstance(value, dict) else [forged]


@pytest.mark.once
def test_a_forged_audit_stays_text(scant, network):
    """A fleet's results come from whoever may write to the cluster."""
    write(scant.workspace, {".envrc": ask("a")})
    report = gate(scant).report
    for levels, status in (("high", 0), ("medium,high", 123)):
        scant("report", "--fail-on", levels, status=status)
    report["accepted"] = report["findings"]
    path = next(scant.state.glob("runs/*/audit.json"))
    for number, forged in enumerate(forgeries(report)):
        path.write_text(json.dumps(forged))
        assert "<forged>" not in scant("report", "--html", path.parent.name).stdout, forged
        scant("report", path.parent.name, *["--sarif"] * (number % 2))
    report["findings"][0]["rule"] = "of-a-later-scant"
    path.write_text(json.dumps(report))
    scant("report", path.parent.name, "--fail-on", "incomplete", status=123)


HASH = "sha512-" + "A" * 86 + "=="
LOCKFILES = {
    "npm 1": ('{"lockfileVersion": 1, "dependencies": {"a": {"version": "1.0.0", "dependencies":\n'
              '{"b": {"version": "npm:@s/c@2.0.0"}}}, "own": {"version": "file:own"}}}',
              {"npm:a@1.0.0": 1, "npm:@s/c@2.0.0": 2}),
    "npm 3": ('{\n\t"lockfileVersion": 3,\n\t"packages": {"": {},\n'
              '\t"node_modules/l": {"link": true},\n'
              '\t"node_modules/a/node_modules/@s/c": {"version": "1.0.0", "version": "2.0.0"}}}',
              {"npm:@s/c@2.0.0": 5}),
    "pnpm 5": (f"lockfileVersion: 5.4\npackages:\n  /@s/c/2.0.0_a@1.0.0:\n"
               f"    resolution: {{integrity: {HASH}}}\n", {"npm:@s/c@2.0.0": 3}),
    "pnpm 9": (f"lockfileVersion: '9.0'\n\npackages:\n\n  '@s/c@2.0.0(a@1.0.0)':\n"
               f"    resolution: {{integrity: {HASH}}}\nsnapshots:\n  x@1.0.0: {{}}\n",
               {"npm:@s/c@2.0.0": 5}),
    "yarn 1": ('# yarn lockfile v1\n\n"@s/c@^2", "@s/c@^2.0.0":\n  version "2.0.0"\n'
               f'  resolved "https://npm.test/@s/c/-/c-2.0.0.tgz#1"\n  integrity {HASH}\n'
               '  dependencies:\n    version "^1"\n\n"b@npm:a@1":\n  version "1.0.0"\n',
               {"npm:@s/c@2.0.0": 3, "npm:a@1.0.0": 10}),
    "yarn 4": ('__metadata:\n  version: 8\n"@s/c@npm:^2":\n  resolution: "@s/c@npm:2.0.0"\n'
               '"own@workspace:.":\n  resolution: "own@workspace:."\n', {"npm:@s/c@2.0.0": 3}),
    "uv": ('version = 1\nrequires-python = ">=3.9"\n[[package]]\nname = "a"\nversion = "1.0"\n'
           'source = { registry = "https://pip.test/simple" }\ndependencies = [\n'
           '    { name = "b" },\n]\n[[package]]\nname = "own"\nsource = { editable = "." }\n',
           {"pypi:a==1.0": 4}),
    "poetry": ('[[package]]\nname = "a"\nversion = "1.0"\npython-versions = "*"\n'
               '[package.dependencies]\nversion = ">=9"\n', {"pypi:a==1.0": 2}),
    "cargo": ('version = 4\n[[package]]\nname = "a"\nversion = "1.0.0"\nsource = "registry+https://'
              'github.com/rust-lang/crates.io-index"\n[[package]]\nname = "own"\nversion = '
              '"1.0.0"\n',
              {"crates:a@1.0.0": 3}),
    "pip": ("# ours\nA_b[x] == 1.0 ; python_version > '3' \\\n"
            "    --hash=sha256:00  # via c\n\nc>=2\n", {"pypi:a-b[x]==1.0": 2, "pypi:c>=2": 5}),
}


def locked(scant, *words):
    """With no tool on PATH, each subject is listed and none is run."""
    report = gate(scant, "--lockfile", *words, env={"PATH": "/nonexistent"}).report
    return {subject["subject"]: subject for subject in report["subjects"]}


@pytest.mark.once
@pytest.mark.parametrize("name", LOCKFILES)
def test_each_kind_of_lockfile_however_it_was_saved(scant, name):
    text, wanted = LOCKFILES[name]
    write(scant.workspace, {"clean": text})
    for data in (text.encode(), text.replace("\n", "\r\n").encode("utf-8-sig"),
                 text.encode("utf-16"), text.rstrip().encode(), text.replace("\n", "\r").encode()):
        (scant.workspace / "file").write_bytes(data)
        found = locked(scant, "file")
        assert {key: subject["line"] for key, subject in found.items()} == wanted
        assert all("not on PATH" in subject["incomplete"][0] for subject in found.values())
        assert locked(scant, "file", "--since", "clean") == {}


@pytest.mark.once
def test_a_lockfile_cannot_slip_a_package_past(scant):
    def npm(**fields):
        return json.dumps({"lockfileVersion": 3, "packages": {
            "node_modules/a": {"version": "1.0.0", "integrity": HASH, **fields}}})

    write(scant.workspace, {"old": npm()})
    for text, said in ((npm(integrity=HASH.replace("A", "B")), "not on PATH"),
                       (npm(resolved="git+ssh://git.test/a"), "not come from a registry"),
                       (npm(resolved="https://b.test/a/-/a.tgz", integrity=""), "no hash"),
                       (npm(integrity=f"{HASH} {HASH.replace('A', 'B')}"), "does not pin it"),
                       (npm(integrity="version"), "does not pin it"),
                       (npm(integrity=f"sha1-AA== {HASH}", version="2.0.0"), "not on PATH"),
                       (npm(integrity="", inBundle=True).replace('"integrity"', '"x"'), "PATH"),
                       (npm(version="file:a", resolved="https://b.test/a.tgz").replace(
                           '"integrity"', '"x"'), "not come from a registry"),
                       ('{"lockfileVersion": 1, "dependencies": {"b": {"version": "1.0.0", '
                        f'"link": true, "name": "a", "integrity": "{HASH}"}}}}}}', "not on PATH"),
                       ("--prefer-binary -r other.txt", "only the lines that name a package"),
                       ("--no-binary a -r other.txt", "only the lines that name a package"),
                       ("# -*- coding: UTF-8 -*-\n--no-binary :all:\na==1", "not on PATH"),
                       (npm(name="--prefix=/"), "no package's name"),
                       ("-i https://b.test/simple", "only the lines that name a package")):
        write(scant.workspace, {"new": text})
        (subject,) = locked(scant, "new", "--since", "old").values()
        assert said in subject["incomplete"][0]
    for text, said in (("{\"name\": \"p\"}", "no lockfile"), ("some words\n", "line 1"),
                       ("", "is empty"), ("# note\u2028a==1\n", "pip ends a line"),
                       ("<<<<<<< ours\n", "merge conflict"), (npm()[:-9], "line "),
                       ("version = 1\npackage = [{name = 'a'}]\n", "line 2"),
                       ("lockfileVersion: &a 9\npackages: *a\n", "alias"),
                       ('{"lockfileVersion": 1, "packages": null}', "not as its tool writes"),
                       (npm()[:-1] + ', "__metadata": {}}', "not as its tool writes"),
                       (npm(resolution={}), "not as its tool writes"),
                       ('"a@1":\n  version "1"\n  uid "x" resolved "y"\n', "line 3"),
                       ("a==1 --pre \\ \nb==1\n", "backslash"),
                       ("#\r#\r# coding: utf-7\na==1\n", "another encoding"),
                       (npm().replace("/a", "/a\\u0000"), "NUL"),
                       ("# yarn lockfile v1\n    a==1\n", "line 2"),
                       ("# coding: utf-7\n# +AAo-a==1\n", "another encoding"),
                       ("{\"a\":" * 99, "deep")):
        write(scant.workspace, {"new": text})
        assert said in scant("audit", "--lockfile", "new", status=125).stderr
    write(scant.workspace, {"requirements.txt": "a\\\n[package]==1\n"})
    assert list(locked(scant, "requirements.txt")) == ["pypi:a[package]==1"]


@pytest.mark.once
@pytest.mark.slow
def test_the_guides_job_passes_actionlint(tmp_path):
    (job,) = re.findall(r"```yaml\n(.*?)```", (TOP / "docs/guide-gate.md").read_text(), re.DOTALL)
    (tmp_path / "job.yml").write_text(job)
    subprocess.run([conda_package("actionlint") / "bin/actionlint", tmp_path / "job.yml"],
                   check=True)


@pytest.mark.once
def test_an_audit_that_fails_leaves_no_empty_report(scant):
    (scant.workspace / "link").symlink_to("/dev/null")
    scant("audit", "missing", "--json", "out.json", "--html", "link", status=125)
    assert [path.name for path in scant.workspace.iterdir()] == ["link"]
