"""libvirt is optional: nothing but one helper links it, and a build without it says so."""
import json
import subprocess

import pytest

from harness import BUILD, ENGINE, TOP
from libvirt_support import copy_build

pytestmark = pytest.mark.once


def assert_works_without_libvirt(scant):
    scant.env["LIBVIRT_DEFAULT_URI"] = f"qemu+unix:///session?socket={scant.root}/none"
    scant.env["LIBVIRT_AUTOSTART"] = "0"
    for words in (["run", "--engine", "libvirt", "true"], ["drill", "--engine", "libvirt"]):
        said = scant(*words, status=125).stderr
        assert "this scant was built without libvirt" in said and "-Dlibvirt=enabled" in said
    assert scant.records() == []
    assert scant.run("--engine", ENGINE, "echo", "ran").stdout == "ran\n"


def test_only_its_own_helper_links_libvirt():
    programs = [BUILD / "scant", BUILD / "libscant.so",
                *(path for path in BUILD.glob("src/libexec/scant-*") if path.is_file())]
    linked = {path.name for path in programs if b"libvirt.so" in path.read_bytes()}
    assert linked == {"scant-libvirt"} & {path.name for path in programs}


def test_an_installation_without_the_helper_says_so(scant):
    copy_build(scant, scant.root / "build", leave_out=["scant-libvirt"])
    assert_works_without_libvirt(scant)


@pytest.mark.slow
def test_a_build_with_libvirt_turned_off_says_so(scant):
    build = scant.root / "build"
    options = json.loads((BUILD / "meson-info" / "intro-buildoptions.json").read_text())
    source = next(option["value"] for option in options if option["name"] == "kernel_source")
    subprocess.run(["meson", "setup", "-Dlibvirt=disabled", "-Dtests=disabled",
                    f"-Dkernel_source={source}", build, TOP], check=True)
    subprocess.run(["ninja", "-C", build], check=True)
    assert not (build / "src/libexec/scant-libvirt").exists()
    scant.program = build / "scant"
    assert_works_without_libvirt(scant)
