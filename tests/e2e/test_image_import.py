"""`scant image import`, `ls` and `rm`, with honest and hostile archives."""
import gzip
import json
import os
import re
import resource
import signal
import subprocess
import tarfile
from pathlib import Path

import pytest

from image_kit import (ARCHITECTURE, BUSYBOX, Blobs, digest, entry, hard_link, image_archive,
                       import_bytes, named_images, own_cache, shell_entries, symlink, tar,
                       zeros_layer)

SMALL = tar(entry("file", b"text"))


@pytest.fixture(autouse=True)
def cache(scant):
    return own_cache(scant)


def stored_files(cache):
    return [path.name for path in cache.rglob("*") if not path.is_dir()]


def capped():
    resource.setrlimit(resource.RLIMIT_AS, (512 << 20, 512 << 20))
    resource.setrlimit(resource.RLIMIT_CPU, (60, 60))


@pytest.mark.quick
def test_an_image_with_no_shell_and_no_etc_runs_its_own_command(scant):
    layer = tar(entry("opt/app/env", BUSYBOX.read_bytes(), mode=0o755))
    import_bytes(scant, image_archive(gzip.compress(layer), Env=["PATH=/opt/app", "ONE=1", "TWO=2"],
                                      Entrypoint=["env"], Cmd=["THREE=3"]), "--name", "app")
    lines = scant.run("--image", "app", "--env", "TWO=mine").stdout.splitlines()
    assert {"PATH=/opt/app", "ONE=1", "TWO=mine", "THREE=3"} <= set(lines)


@pytest.mark.slow_in_rig
def test_an_image_in_use_stays_whole_for_its_run(scant):
    import_bytes(scant, tar(*shell_entries(), entry("data", b"first")), "--name", "busy")
    run = scant.spawn_sh("read go; cat /data", "--image", "busy")
    assert named_images(scant)["busy"]["in_use"]
    assert "in use" in scant("image", "rm", "busy", status=125).stderr
    import_bytes(scant, tar(*shell_entries(), entry("data", b"second")), "--name", "busy")
    assert run.communicate(b"\n")[0] == b"first"
    scant("image", "rm", "busy")
    assert named_images(scant) == {}


@pytest.mark.once
def test_absolute_names_and_symlinks_stay_inside_the_image(scant):
    outside = scant.root / "outside"
    outside.mkdir()
    (outside / "victim").write_text("untouched")
    odd = "caf\u0065\u0301-\udcff"
    layer = tar(*shell_entries(), entry(f"{outside}/absolute", b"1"), symlink("out", outside),
                entry("out/victim", b"2"), symlink("up", "../" * 9), entry("up/climbed", b"3"),
                entry(odd, b"4"), entry("out/.wh.absent"))
    told = import_bytes(scant, image_archive(layer), "--name", "odd", preexec_fn=capped).stderr
    assert "has an absolute name" in told and "through a symlink" in told
    assert {path.name: path.read_text() for path in outside.iterdir()} == {"victim": "untouched"}
    script = f"cat {outside}/absolute {outside}/victim /climbed '/{odd}'"
    assert scant.sh(script, "--image", "odd").stdout == "1234"


def with_blob(change):
    blobs = Blobs()
    manifest = blobs.image(SMALL)
    change(blobs)
    return tar(*blobs.layout(manifest))


def docker_archive(layer, *claimed, tags=("saved:1",), layers=1):
    configuration = json.dumps({"rootfs": {"diff_ids": list(map(digest, claimed))}}).encode()
    name = digest(configuration).removeprefix("sha256:") + ".json"
    listing = [{"Config": name, "RepoTags": tags, "Layers": ["1/layer.tar"] * layers}]
    return tar(entry(name, configuration), entry("layer", layer),
               symlink("1/layer.tar", "../layer"),
               entry("manifest.json", json.dumps(listing).encode()))


def nested_indexes(depth):
    blobs = Blobs()
    top = blobs.image(SMALL)
    for _ in range(depth):
        top = blobs.add({"manifests": [top]})
    return tar(*blobs.layout(top))


def with_manifest(manifest):
    blobs = Blobs()
    return tar(*blobs.layout(blobs.add(manifest)))


def with_artifact():
    blobs = Blobs()
    return tar(*blobs.layout(blobs.add({"config": blobs.add({}), "layers": []})))


def sparse_bomb():
    headers = {"GNU.sparse.size": str(8 << 30), "GNU.sparse.numblocks": "1",
               "GNU.sparse.map": f"{(8 << 30) - 1},1"}
    return tar(entry("sparse", b"x", pax_headers=headers))


REFUSED = {
    "dots": (lambda: image_archive(tar(entry("a/../../escaped"))), 'holds ".."'),
    "whiteout with dots": (lambda: image_archive(tar(entry("../.wh.input.tar"))), 'holds ".."'),
    "hard link up": (lambda: image_archive(tar(hard_link("x", "../../etc/passwd"))), "hard link"),
    "hard link to the host": (lambda: tar(hard_link("x", "/etc/passwd")), "not a file in the"),
    "hard link through a symlink":
        (lambda: tar(symlink("e", "/etc"), hard_link("x", "e/passwd")), "not a file in the image"),
    "wrong digest":
        (lambda: with_blob(lambda blobs: blobs.update({digest(SMALL): SMALL.upper()})),
         "layer 1: wrong digest"),
    "wrong size": (lambda: with_blob(lambda blobs: blobs.update({digest(SMALL): b""})), "damaged"),
    "missing layer": (lambda: with_blob(lambda blobs: blobs.pop(digest(SMALL))), "is missing"),
    "wrong digest in a docker archive": (lambda: docker_archive(SMALL, b"x"), "wrong digest"),
    "gzip bomb": (lambda: image_archive(zeros_layer(32 << 30)[:4 << 20]), "expands past the limit"),
    "sparse bomb": (sparse_bomb, "expands past the limit"),
    "huge file": (lambda: zeros_layer(65 << 30)[:1 << 20], "passes the limit of 64"),
    "too many layers": (lambda: image_archive(*[SMALL] * 257), "limit of 256 layers"),
    "deep indexes": (lambda: nested_indexes(5), "deeper than the limit of 4"),
    "other machine": (lambda: image_archive(SMALL, architecture="s390x"), "is for linux/s390x"),
    "huge owner": (lambda: tar(entry("a", uid=1 << 32)), "does not fit 32 bits"),
    "long name": (lambda: tar(entry("a/" * 2048 + "a")), "name is longer than 4095"),
    "long attribute":
        (lambda: tar(entry("a", pax_headers={"SCHILY.xattr.user." + "a" * 300: "b"})),
         "attribute's name is longer"),
    "no layers": (lambda: with_manifest({"fsLayers": []}), "lists no layers"),
    "blob of no size":
        (lambda: with_manifest({"manifests": [{"digest": digest(SMALL), "size": -1}]}),
         "has no size within"),
    "index for another machine":
        (lambda: with_manifest({"manifests": [{"platform": {"os": "plan9"}}]}), "is for plan9"),
    "artifact": (with_artifact, "an artifact of another kind"),
    "layer with no digest": (lambda: docker_archive(SMALL), "1 layers and digests for 0"),
    "too many layers in a docker archive":
        (lambda: docker_archive(SMALL, *[SMALL] * 257, layers=257), "limit of 256 layers"),
    "no list of images": (lambda: tar(entry("manifest.json", b"{}")), "not in the form of"),
    "terminal codes": (lambda: tar(entry("\x1b]52;c;x\x07/../x")), "entry \\x1b]52"),
    "not an archive": (lambda: b"just text\n" * 99, "not a whole tar archive"),
    "empty": (lambda: b"", "it is empty"),
    "cut in a file": (lambda: tar(entry("a", bytes(9000)))[:5000], "not a whole tar archive"),
    "cut between files": (lambda: SMALL[:1024], "without its end mark"),
    "cut gzip": (lambda: gzip.compress(tar(entry("a", os.urandom(9000))))[:-99], "not a whole"),
}


@pytest.mark.once
@pytest.mark.parametrize("case", REFUSED)
def test_a_bad_archive_is_refused_within_caps_and_leaves_nothing(scant, cache, case):
    make, words = REFUSED[case]
    result = import_bytes(scant, make(), "--name", "bad", "--quiet", status=125, preexec_fn=capped)
    assert words in result.stderr and result.stderr.count("\n") == 1
    assert stored_files(cache) == []
    assert {path.name for path in scant.root.iterdir()} == {"cache", "home", "input.tar", "work"}


@pytest.mark.once
def test_images_at_the_limits_are_taken(scant):
    import_bytes(scant, image_archive(*[SMALL] * 255, b""), "--name", "layers")
    import_bytes(scant, nested_indexes(4), "--name", "deep")
    assert len({row["digest"] for row in named_images(scant).values()}) == 1


@pytest.mark.once
def test_a_layouts_symlink_gives_nothing_of_the_host(scant):
    blobs = Blobs()
    folder = scant.root / "layout"
    (scant.root / "layout.tar").write_bytes(tar(*blobs.layout(blobs.image(SMALL))))
    with tarfile.open(scant.root / "layout.tar") as archive:
        archive.extractall(folder)
    assert scant("image", "import", folder).stdout == "layout\n"
    blob = folder / "blobs" / digest(SMALL).replace(":", "/")
    blob.symlink_to(blob.rename(scant.root / "outside"))
    assert "is missing" in scant("image", "import", folder, "--name", "x", status=125).stderr
    assert "not an OCI layout" in scant("image", "import", scant.home, status=125).stderr


def child_of(parent):
    return int(subprocess.run(["pgrep", "-P", str(parent)], check=True, capture_output=True).stdout)


@pytest.mark.once
@pytest.mark.parametrize("how", [signal.SIGINT, signal.SIGKILL])
def test_an_import_is_jailed_and_if_interrupted_leaves_only_the_old_image(scant, cache, how):
    import_bytes(scant, SMALL, "--name", "kept")
    before = named_images(scant)
    process = scant.spawn("image", "import", "-", "--name", "kept")
    process.stdin.write(tar(entry("large", os.urandom(4 << 20)))[:3 << 20])
    process.stdin.flush()
    jailed = Path(f"/proc/{child_of(child_of(process.pid))}")
    assert re.search(r"Seccomp:\s+2", (jailed / "status").read_text())
    limits = (jailed / "limits").read_text()
    assert re.search(r"cpu time +1800 .*address space +3221225472 ", limits, re.S)
    process.send_signal(how)
    # Every helper holds stderr, so its end shows that they have all gone.
    process.stderr.read()
    assert named_images(scant) == before and stored_files(cache) == ["kept.img"]


@pytest.mark.once
def test_a_full_disk_is_reported_and_leaves_nothing(scant, cache):
    def small_files():
        resource.setrlimit(resource.RLIMIT_FSIZE, (1 << 20, 1 << 20))
    result = import_bytes(scant, SMALL, status=125, preexec_fn=small_files)
    assert "File too large" in result.stderr and stored_files(cache) == []


@pytest.mark.once
def test_names_come_from_the_flag_then_the_archive_then_the_file(scant):
    saved = docker_archive(SMALL, SMALL, tags=["docker.io/library/saved:1"])
    assert import_bytes(scant, saved).stdout == "saved:1\n"
    assert "use --name saved:1" in import_bytes(scant, saved, status=125).stderr
    assert import_bytes(scant, SMALL).stdout == "input\n"
    assert b"--name" in scant("image", "import", "-", input=SMALL, text=False, status=125).stderr
    impostor = docker_archive(SMALL, SMALL, tags=["base"])
    assert "--name" in import_bytes(scant, impostor, status=125).stderr
    assert "built in" in import_bytes(scant, SMALL, "--name", "base", status=125).stderr
    assert "cannot be" in import_bytes(scant, SMALL, "--name", "../x", status=125).stderr
    assert "Did you mean saved:1?" in scant.run("--image", "saved", "true", status=125).stderr


@pytest.mark.once
def test_one_of_several_images_is_chosen_by_its_tag_or_platform(scant):
    blobs = Blobs()
    tagged = [{**blobs.image(layer), "annotations": {"org.opencontainers.image.ref.name": tag}}
              for tag, layer in (("one", SMALL), ("two", tar(entry("other"))))]
    archive = tar(*blobs.layout(*tagged))
    assert "--from: one, two" in import_bytes(scant, archive, status=125).stderr
    import_bytes(scant, archive, "--name", "one")
    import_bytes(scant, archive, "--name", "second", "--from", "two")
    import_bytes(scant, tar(*blobs.layout(
        {**tagged[1], "platform": {"os": "windows", "architecture": ARCHITECTURE}},
        {**tagged[0], "platform": {"os": "linux", "architecture": ARCHITECTURE}})))
    digests = {name: row["digest"] for name, row in named_images(scant).items()}
    assert digests["input"] == digests["one"] != digests["second"]


@pytest.mark.once
def test_ls_shows_sizes_and_damage_and_rm_says_what_it_cannot_remove(scant, cache):
    import_bytes(scant, SMALL, "--name", "a.test/good:1")
    import_bytes(scant, SMALL, "--name", "broken")
    os.truncate(cache / "images" / "broken.img", 5000)
    rows = named_images(scant)
    assert rows["a.test/good:1"]["size"] == (cache / "images/a.test+good:1.img").stat().st_size
    assert "damaged" in rows["broken"]["error"]
    table = scant("image", "ls").stdout.splitlines()
    assert [line.split()[0] for line in table] == ["NAME", "base", "nothing", *rows]
    assert "again" in scant.run("--image", "broken", "true", status=125).stderr
    refusals = scant("image", "rm", "base", "brokn", "broken", status=125).stderr
    assert "built in" in refusals and "Did you mean broken?" in refusals
    assert list(named_images(scant)) == ["a.test/good:1"]
    assert "does not go with" in scant("image", "ls", "--root", status=125).stderr
    assert "usage: scant image pull" in scant("image", "pull", status=125).stderr
