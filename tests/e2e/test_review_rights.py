"""The review as an ordinary user, among files and folders that are closed to them."""
import os
import signal
import stat

import pytest

from trees import has_stage, survey, write
from users import become_ordinary

pytestmark = pytest.mark.once


def mode_of(path):
    return stat.S_IMODE(path.stat().st_mode)


def test_read_only_folders_are_removed_or_changed_and_keep_their_modes(scant):
    write(scant.workspace, {"gone/inner/a": "a\n", "stays/old": "old\n", "stays/edit": "old\n"})
    (scant.workspace / "gone/empty").mkdir()
    become_ordinary(scant)
    for folder in "gone/inner", "gone/empty", "gone", "stays":
        (scant.workspace / folder).chmod(0o555)
    before = survey(scant.workspace)
    scant.sh("chmod -R u+w .; rm -r gone stays/old; echo new | tee stays/edit > stays/new")
    assert scant("apply", "-n").stdout and survey(scant.workspace) == before

    plain = scant.prefix
    scant.prefix = [*plain, "strace", "-o", "/dev/null", "-e",
                    "inject=renameat2:signal=KILL:when=4"]
    scant("apply", status=-signal.SIGKILL)
    scant.prefix = plain
    scant("apply")
    assert {path: data for path, (_, data) in survey(scant.workspace).items() if data} == {
        "stays/edit": b"new\n", "stays/new": b"new\n"}
    assert mode_of(scant.workspace / "stays") == 0o555 and not (scant.workspace / "gone").exists()
    assert not has_stage(scant)


@pytest.mark.skipif(os.geteuid() != 0, reason="only root can make another user's files")
def test_what_is_closed_gets_a_note_and_the_rest_is_reviewed(scant):
    write(scant.workspace, {name: "old\n" for name in (
        "private", "replaced", "theirs/file", "moved/open", "moved/closed/file", "plain")})
    become_ordinary(scant)
    for name, mode in ("private", 0o600), ("replaced", 0o600), ("theirs", 0o755), \
            ("moved/closed", 0o700):
        os.chown(scant.workspace / name, 0, 0)
        (scant.workspace / name).chmod(mode)
    scant.sh("rm -f private; echo new > new; mv -f new replaced; echo new > theirs/added; "
             "mv moved there; echo new > plain")
    diff = scant("diff")
    assert "private is removed, but you may not read" in diff.stdout and "+new" in diff.stdout
    assert "moved/closed cannot be moved" in diff.stderr
    assert "plain" in scant("diff", "--stat").stdout and "plain" in scant("report").stdout
    assert scant.json("diff", "--json")["changes"]
    for dry in ["-n"], []:
        assert "does not let you write its folder" in scant("apply", *dry, status=1).stdout
    scant("apply", "--skip-conflicts")
    for name, text in ("plain", "new"), ("replaced", "new"), ("there/open", "old"), \
            ("moved/closed/file", "old"):
        assert (scant.workspace / name).read_text() == text + "\n"
