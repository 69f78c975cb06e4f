"""What each release stored still opens whole, and its command lines give the same answers.
The scripts in tests/fixtures made the archives."""
import hashlib
import json
import subprocess
from pathlib import Path

import pytest

from disks import PrivateDisk
from harness import BUILD, TOP
from replay import departures, play
from serve_support import Served
from site_support import write

pytest_plugins = ["door_support", "fleet_support"]
pytestmark = pytest.mark.once
ARCHIVES = sorted((TOP / "tests/fixtures").glob("*.tar.xz"))


@pytest.fixture(params=ARCHIVES, ids=lambda path: path.name)
def project(request, scant):
    disk = PrivateDisk(scant, "/mnt", "64m", "/mnt/project")
    subprocess.run(["tar", "-C", disk.folder, "-xf", request.param], check=True)
    scant.env.update(XDG_STATE_HOME="/mnt/state", XDG_CACHE_HOME="/mnt/cache")
    return disk.folder / "project"


@pytest.mark.parametrize("project", sorted((TOP / "tests/fixtures/snapshots").iterdir()),
                         indirect=True, ids=lambda path: path.name)
def test_a_kept_snapshot_and_an_audit_by_recipes(scant, project):
    report = scant.json("report", "--accept", "accepted.json")
    assert report["findings"] == [] and {finding["rule"] for finding in report["accepted"]} == {
        "startup-write", "runs-on-open"}
    run = scant("start", *scant.needs("--from", "prepared")).stdout.strip()
    for path in ("/tmp/file", "/workspace/edited"):
        scant("cp", f"{run}:{path}", scant.root)
    scant("kill", run)
    assert {(scant.root / name).read_text() for name in ("file", "edited")} == {"stored\n"}


def test_a_record_and_its_log(scant, project):
    record = next(run for run in scant.json("ps", "-a") if run["name"] == "staged")
    assert (record["state"], record["status"], record["stop"]["reason"]) == ("ended", 0, "exit")
    assert scant.json("verify", "staged", "--hash", record["log"]["hash"])["complete"]
    assert len(scant("log", "--json", "staged").stdout.splitlines()) == record["log"]["lines"]
    assert "api.example.com" in scant("log", "--json", "staged").stdout


def test_a_stage(scant, project):
    """The host's files have new inodes here, so the changes to them count as conflicts."""
    changes = scant.json("diff", "staged")["changes"]
    assert {change["path"]: change["change"] for change in changes}.items() >= {
        "added": "added", ".held": "added", "link": "added", "renamed/file": "added",
        "edited": "modified", "deleted": "deleted", "folder/file": "deleted"}.items()
    scant("apply", "staged", "added", "link")
    assert (project / "link").read_text() == "new\n" and (project / "added").stat().st_mode & 0o100
    scant("apply", "partly-applied")
    assert [(project / name).read_text() for name in ("first", "second")] == ["first\n", "second\n"]


def test_an_audit(scant, project):
    findings = scant.json("report", "audited")["findings"]
    assert {finding["rule"] for finding in findings} == {"decoy-opened", "decoy-staged"}
    assert [change["verdict"] for change in scant.json("diff", "audited")["changes"]] == ["never"]


def test_an_image(scant, project):
    assert [image["error"] for image in scant.json("image", "ls") if image["name"] == "stored"] == [
        None]
    assert scant.run("--image", "stored", "--tool", "/bin/busybox", "busybox", "cat",
                     "/data/link").stdout == "stored\n"


@pytest.fixture(params=sorted(TOP.glob("tests/fixtures/services/*")), ids=lambda path: path.name)
def stored(request):
    return json.loads(request.param.read_text())


def test_a_fleet_that_is_half_done(scant, api, stored):
    api.objects = stored["cluster"]
    api.run_pod(1, SCANT_POD="later")
    subjects = json.loads(api.fleet("report", "own", "--json").stdout)["subjects"]
    assert [subject["status"] for subject in subjects] == [3, 0]
    assert scant.json("verify", subjects[0]["runs"][0])["complete"]
    assert {Path(record["output"]["stdout"]["path"]).read_text()
            for record in scant.records()} == {"stored\n", "later\n"}


def test_a_servers_paused_sandbox(scant, stored):
    folder = hashlib.sha256(bytes(scant.root / "keys")).hexdigest()[:16]
    write(scant.state / "served" / folder / stored["sandbox"]["id"], json.dumps(stored["sandbox"]))
    (box,) = Served(scant, manifest={}).api("GET", "/v2/sandboxes")
    assert (box["sandboxID"], box["state"], box["metadata"]) == (
        stored["sandbox"]["id"], "paused", {"kept": "yes"})


@pytest.mark.parametrize("path", sorted(TOP.glob("tests/fixtures/*/replay.json")),
                         ids=lambda path: path.parent.name)
def test_released_command_lines_give_the_same_statuses_and_json(path, tmp_path):
    recorded = json.loads(path.read_text())
    answers = play([answer["line"] for answer in recorded], BUILD, tmp_path)
    assert [departure for old, new in zip(recorded, answers, strict=True)
            for departure in departures(old, new, old["line"])] == []
