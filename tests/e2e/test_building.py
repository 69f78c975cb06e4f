"""Building on other systems than this one: newer compilers, other libraries, a user's packages."""
import hashlib
import json
import os
import platform
import re
import shutil
import subprocess

import pytest

from harness import BUILD, TOP
from libvirt_support import assert_works_without_libvirt

pytestmark = pytest.mark.once
UNAVAILABLE = 77


def call(*words, status=0, **options):
    result = subprocess.run(list(map(str, words)), stdin=subprocess.DEVNULL, text=True,
                            stdout=subprocess.PIPE, stderr=subprocess.STDOUT, **options)
    if result.returncode == UNAVAILABLE:
        pytest.skip(result.stdout.splitlines()[-1])
    assert result.returncode == status, result.stdout[-8000:]
    return result.stdout


def configure(folder, *options, **variables):
    ours = json.loads((BUILD / "meson-info/intro-buildoptions.json").read_text())
    inputs = [f"-D{option['name']}={option['value']}" for option in ours
              if option["name"] in ("kernel_source", "busybox", "busybox_source")]
    call("meson", "setup", "-Dtests=disabled", *inputs, *options, folder, TOP,
         env={**os.environ, **variables})


def build(scant, *options, **variables):
    """Has `scant` run a new build."""
    configure(scant.root / "build", *options, **variables)
    call("ninja", "-C", scant.root / "build")
    scant.program = scant.root / "build/scant"
    scant.env["XDG_CACHE_HOME"] = str(scant.root / "cache")


def test_a_warning_stops_our_build_and_not_a_users(tmp_path):
    configure(tmp_path)
    assert '-Werror ' not in (tmp_path / "compile_commands.json").read_text()
    assert '-Werror ' in (BUILD / "compile_commands.json").read_text()


@pytest.mark.slow
def test_a_build_without_libvirt_says_so(scant):
    build(scant, "-Dlibvirt=disabled")
    assert not (scant.root / "build/src/libexec/scant-libvirt").exists()
    assert_works_without_libvirt(scant)


@pytest.mark.slow
@pytest.mark.skipif(not shutil.which("micromamba"), reason="needs micromamba, for an old glibc")
@pytest.mark.skipif(platform.machine() != "x86_64", reason="is written for x86-64")
def test_it_builds_on_glibc_2_34(scant):
    """With RHEL 9's C library and kernel headers, and this machine's other libraries."""
    call("micromamba", "create", "-qy", "-p", scant.root / "old", "--override-channels",
         "-c", "conda-forge", "sysroot_linux-64=2.34")
    old = scant.root / "old/x86_64-conda-linux-gnu/sysroot"
    build(scant, "-Dwerror=true",
          CC=f"gcc --sysroot={old} -B{old}/usr/lib64 -L{old}/lib64 -L{old}/usr/lib64 "
             "-idirafter /usr/include -idirafter /usr/include/x86_64-linux-gnu",
          # This machine's libgcc names a function of a later glibc, for exceptions that C lacks.
          LDFLAGS="-Wl,--allow-shlib-undefined,--defsym=_dl_find_object=0")
    programs = [scant.program, *scant.root.glob("build/src/libexec/scant-*[!p]")]
    needed = re.findall(r"GLIBC_2\.(\d+)", call("objdump", "-T", *programs))
    assert max(map(int, needed)) == 34
    scant.sh("echo built > file", "--apply")
    assert (scant.workspace / "file").read_text() == "built\n"


@pytest.mark.slow
def test_it_builds_on_nettle_4(scant):
    call("bash", "-ec", """top=$0; . "$top/tools/common.sh"; choose_sysroot sid experimental
        foreign_apt apt-get -qq update
        foreign_apt apt-get download nettle4-dev || foreign_apt apt-get download nettle-dev
        dpkg -x nettle*.deb nettle""", TOP, cwd=scant.root)
    library, = scant.root.glob("nettle/usr/lib/*/libnettle.a")
    (scant.root / "nettle.pc").write_text(
        f"Name: nettle\nDescription: 4\nVersion: 4\nCflags: -I{scant.root}/nettle/usr/include\n"
        f"Libs: {library} -Wl,--exclude-libs,libnettle.a\n")
    assert re.search(r"VERSION_MAJOR 4", next(scant.root.rglob("nettle/version.h")).read_text())
    build(scant, "-Dwerror=true", PKG_CONFIG_PATH=str(scant.root))
    scant.run("true")
    lines = (scant.records()[-1]["folder"] / "log.jsonl").read_bytes().splitlines()
    assert hashlib.sha256(lines[0]).hexdigest().encode() in lines[1]
    # A package's settings come along only if their MD5 is the one that dpkg noted.
    assert "passive_ftp" in scant.run("--tool", "wget", "cat", "/etc/wgetrc").stdout


@pytest.mark.slow
@pytest.mark.skipif(os.geteuid() != 0, reason="needs root, for debootstrap")
@pytest.mark.parametrize("suite", ["trixie", "unstable"])
def test_the_quick_tests_pass_in_a_newer_debian_whose_packages_all_stay(suite):
    def inside(script, **options):
        return call(TOP / "tools/in-debian", suite, "sh", "-ec", script, **options)

    theirs = "busybox libcurl4-openssl-dev"
    inside(f"""apt-get update; apt-get install --yes --no-install-recommends {theirs}
        dpkg --purge mandoc; cd /tmp; mkdir -p rival/DEBIAN
        printf '%s\\n' 'Package: rival' 'Version: 1' 'Architecture: all' 'Conflicts: mandoc' \\
            'Maintainer: none' 'Description: a test' > rival/DEBIAN/control
        dpkg-deb --build rival; dpkg --install rival.deb""")
    assert "would have removed: rival." in inside("tools/prepare test", status=1)
    inside("dpkg --verify rival; dpkg --purge rival")
    assert re.search(r"^[1-9]\d* passed, 0 failed", inside("tools/test --quick"), re.M)
    assert inside(f"dpkg-query -W -f '${{db:Status-Abbrev}}' {theirs}").split() == ["ii", "ii"]
