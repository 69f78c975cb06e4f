"""libvirt is optional: nothing but one helper links it, and a build without it says so."""
import pytest

from harness import BUILD
from libvirt_support import assert_works_without_libvirt, copy_build

pytestmark = pytest.mark.once


def test_only_its_own_helper_links_libvirt():
    programs = [BUILD / "scant", BUILD / "libscant.so",
                *(path for path in BUILD.glob("src/libexec/scant-*") if path.is_file())]
    linked = {path.name for path in programs if b"libvirt.so" in path.read_bytes()}
    assert linked == {"scant-libvirt"} & {path.name for path in programs}


def test_an_installation_without_the_helper_says_so(scant):
    copy_build(scant, scant.root / "build", leave_out=["scant-libvirt"])
    assert_works_without_libvirt(scant)
