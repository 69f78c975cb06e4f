"""--tool with programs that no package owns: what comes along, and when the image is made again."""
import os
import shutil
import subprocess

import pytest

from image_kit import own_cache

pytestmark = pytest.mark.once


@pytest.fixture(autouse=True)
def cache(scant):
    return own_cache(scant) / "tools"


def write(path, text, mode=0o644):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(text)
    path.chmod(mode)
    return path


def script(path, body):
    return write(path, f"#!/bin/sh\n{body}\n", 0o755)


def on_path(scant, *folders):
    scant.env["PATH"] = ":".join([*map(str, folders), scant.env["PATH"]])


def images(cache):
    return {path.name: path.stat().st_ino for path in cache.glob("*.img")}


def install(prefix, name, version):
    """What scant takes for a Python installation."""
    write(prefix / "lib/python3.9/os.py", version)
    return script(prefix / "bin" / name, f"cat {prefix}/lib/python3.9/os.py")


def test_a_program_brings_its_libraries_and_nothing_else_of_its_folder(scant):
    project = scant.home / "project"
    write(project / "answer.c", "int answer(void) { return 42; }")
    write(project / "main.c", "int answer(void); int main(void) { return answer(); }")
    script(project / "bin/neighbour", "")
    subprocess.run("""mkdir lib; gcc -shared -fPIC answer.c -o lib/libanswer.so
        gcc main.c -Llib -lanswer '-Wl,-rpath,$ORIGIN/../lib' -o bin/answer""",
                   shell=True, check=True, cwd=project)
    words = ("--tool", "../home/project/bin/answer")
    listed = scant.sh(f"find {scant.home} -type f | sort; answer", *words, status=42).stdout
    assert listed.split() == [f"{project}/bin/answer", f"{project}/lib/libanswer.so"]
    (project / "lib/libanswer.so").unlink()
    assert "needs libanswer.so" in scant.run(*words, "answer", status=125).stderr


def test_a_shim_resolves_without_the_workspace_and_is_never_run(scant, cache):
    root = scant.home / ".pyenv"
    for version in ("3.9.2", "3.9.10", "3.8.1"):
        install(root / "versions" / version, "snake", version)
    write(root / "versions/3.9.10/pip.conf", "a password")
    write(root / "versions/3.9.10/private", "a key", 0o600)
    script(root / "shims/snake", f'export PYENV_ROOT="{root}"\ntouch {scant.root}/ran')
    write(root / "version", "3.9\n")
    write(scant.workspace / ".python-version", "3.8.1\n")
    on_path(scant, script(scant.workspace / "bin/snake", "echo planted").parent, root / "shims")

    listed = scant.sh(f"snake; cd {root}/versions; find . -type f | sort", "--tool=snake").stdout
    assert listed == "3.9.10./3.9.10/bin/snake\n./3.9.10/lib/python3.9/os.py\n"
    assert scant.run("--tool=snake", "snake", env={"PYENV_VERSION": "3.9.2"}).stdout == "3.9.2"
    write(root / "version", "2.7\n")
    assert "chosen version (2.7)" in scant.run("--tool=snake", "snake", status=125).stderr
    write(root / "version", "system\n")
    assert "no such program" in scant.run("--tool=snake", "snake", status=125).stderr
    assert not (scant.root / "ran").exists()


def test_rustup_asdf_and_a_virtual_environment_resolve_too(scant):
    home = scant.home
    install(home / ".rustup/toolchains/stable-some-machine", "crab", "rustup ")
    write(home / ".rustup/settings.toml", 'version = "12"\ndefault_toolchain = "stable"\n')
    os.link(script(home / ".cargo/bin/rustup", "false"), home / ".cargo/bin/crab")
    install(home / ".asdf/installs/gems/2.0", "gem", "asdf ")
    script(home / ".asdf/shims/gem", "# asdf-plugin: gems 2.0\nfalse")
    write(home / ".tool-versions", "gemstone 9\ngems 2.0 # pinned\n")
    write(home / "venv/pyvenv.cfg", "")
    write(home / "venv/bin/wrapped", "#!/usr/bin/env -S inner\n", 0o755)
    (home / "venv/bin/inner").symlink_to(install(home / "conda", "inner", "venv"))
    on_path(scant, home / ".cargo/bin", home / ".asdf/shims", home / "venv/bin")
    result = scant.sh("crab; gem; inner", "--tool=crab", "--tool=gem", "--tool=wrapped")
    assert result.stdout == "rustup asdf venv"


def test_an_image_is_built_once_and_again_only_when_its_files_change(scant, cache):
    tool = script(scant.home / "bin/tool", "echo one")
    on_path(scant, scant.home / "earlier", tool.parent)
    runs = [scant.spawn("run", *scant.needs("--tool=tool", "tool")) for _ in range(3)]
    assert [run.communicate()[0] for run in runs] == [b"one\n"] * 3
    first = images(cache)
    assert len(first) == 1

    # The same paths, sizes and times are a hit, which leaves the stamps alone.
    stamps, = cache.glob("*.json")
    before = stamps.stat().st_ino
    os.rename(shutil.copy2(tool, scant.root), tool)
    assert scant.run("--tool=tool", "tool").stdout == "one\n"
    assert stamps.stat().st_ino == before and images(cache) == first

    script(tool, "echo two")
    assert scant.run("--tool=tool", "tool").stdout == "two\n"
    script(scant.home / "earlier/tool", "echo three")
    assert scant.run("--tool=tool", "tool").stdout == "three\n"
    for image in cache.glob("*.img"):
        os.truncate(image, 100)
    assert scant.run("--tool=tool", "tool").stdout == "three\n"


def test_a_package_added_to_an_installation_is_noticed(scant):
    tool = install(scant.home / "python", "tool", "")
    packages = scant.home / "python/lib/python3.9/site-packages"
    packages.mkdir()
    assert scant.run("--tool", tool, "ls", packages).stdout == ""
    write(packages / "new/module.py", "")
    assert scant.run("--tool", tool, "ls", packages).stdout == "new\n"


def test_the_cache_is_bounded_and_spares_what_is_in_use(scant, cache):
    held = scant.spawn_sh("read go", "--tool", script(scant.home / "held", ""))
    in_use, = images(cache)
    os.utime(cache / in_use, (1, 1))
    for age in range(31):
        os.utime(write(cache / f"{age}.img", ""), (1000 - age, 1000 - age))
    scant.run("--tool", script(scant.home / "new", ""), "true")
    assert len(images(cache)) == 32 and in_use in images(cache) and "30.img" not in images(cache)

    os.truncate(cache / "29.img", 8 << 30)
    os.utime(cache / "29.img", (2, 2))
    (cache / "0.img").unlink()
    scant.run("--tool", script(scant.home / "newer", ""), "true")
    assert len(images(cache)) == 31 and "29.img" not in images(cache)

    scant("image", "rm", "--tools")
    assert list(images(cache)) == [in_use] and len(list(cache.glob("*.json"))) == 1
    held.communicate(b"\n")


def test_what_cannot_be_a_tool_is_refused_with_the_reason(scant, cache):
    secret = script(scant.home / "secret", "")
    (scant.workspace / "lure").symlink_to(secret)
    (scant.workspace / "folder").symlink_to(scant.home / "bin")
    script(scant.home / "bin/other", "")
    (scant.home / "node").symlink_to(script(scant.home / "mise", ""))
    for tool, words in {
        "no-such-tool": "no such program",
        "git,make": "give --tool once for each",
        "./missing": "No such file",
        script(scant.workspace / "own", ""): "is in the workspace",
        "./lure": "is in the workspace",
        "./folder/other": "is in the workspace",
        "./folder": "is in the workspace",
        ".": "the workspace",
        scant.home: "holds your home folder",
        "/": "holds your home folder",
        "/etc/ssl": "the host's settings",
        write(scant.home / "notes", ""): "neither a program nor a folder",
        write(scant.home / "odd", "#!/no/such\n", 0o755): "a script for /no/such",
        scant.home / "node": "`mise which`",
    }.items():
        assert words in scant.run("--tool", tool, "true", status=125).stderr, tool
    assert images(cache) == {}
