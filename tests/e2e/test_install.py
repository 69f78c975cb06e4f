"""scant as an installed program: in a prefix, from its package, and with its manual."""
import os
import pty
import re
import select
import shutil
import subprocess
import tempfile
from pathlib import Path

import pytest

from harness import BUILD, PATIENCE, TOP

pytestmark = pytest.mark.once

AS_NOBODY = ["setpriv", "--reuid", "65534", "--regid", "65534", "--clear-groups"]
JOB = """cd "$(mktemp -d -p "$0")"; export HOME=$PWD/home; mkdir home work; cd work
    printf 'answer:\\n\\techo $$((6 * 7)) >answer\\n' >Makefile
    scant run --quiet --engine qemu --tool make --apply -- make -s; cat answer"""
OTHER_JOBS = """
    mkdir ~/bin; printf '#!/bin/sh\\necho mended >notes\\n' >~/bin/claude; chmod +x ~/bin/claude
    PATH=~/bin:$PATH ANTHROPIC_API_KEY=made-up-key scant agent claude --engine qemu --memory 256M \\
        --quiet --apply -- -p mend; cat notes
    scant audit --engine qemu --discard -- sh -c 'cat ~/.aws/credentials >/dev/null'
    scant report --brief | grep -c decoy
    key=e2b_$(printf %040d 1); echo $key >~/key; mkfifo ~/url
    scant serve --engine qemu --key-file ~/key --listen 0 >~/url & read url <~/url; trap "kill $!" 0
    curl -sS -o /dev/null -H "X-API-Key: $key" -d {} $url/sandboxes
    scant exec "$(scant ps | grep -o 'sbx[0-9a-f]*')" -- echo served; scant kill --all"""
ALL_DONE = "42\nmended\n1\nserved\n"


def call(*words, **options):
    result = subprocess.run(list(map(str, words)), capture_output=True, text=True,
                            stdin=subprocess.DEVNULL, **{"timeout": PATIENCE, **options})
    assert result.returncode == 0, result.stdout[-2000:] + result.stderr[-2000:]
    return result.stdout


@pytest.fixture
def public():
    """A folder that any user can reach and write in."""
    with tempfile.TemporaryDirectory() as folder:
        os.chmod(folder, 0o1777)
        yield Path(folder)


def run_job(public, programs, before=(), job=JOB + OTHER_JOBS):
    user = AS_NOBODY if os.geteuid() == 0 else []
    return call(*before, *user, "sh", "-ec", job, public,
                env={"PATH": f"{programs}:/usr/bin:/bin"})


def test_an_installation_is_whole_and_can_be_moved(public):
    call("meson", "install", "-C", BUILD, "--no-rebuild", "--destdir", public / "stage")
    program, = public.glob("stage/**/bin/scant")
    prefix = program.parents[1].rename(public / "moved here")
    for pattern in ("include/scant.h", "lib*/**/libscant.so", "share/man/man1/scant.1",
                    "share/bash-completion/completions/scant.bash", "share/zsh/*/_scant",
                    "share/fish/*/scant.fish", "share/scant/apparmor-profile",
                    "share/scant/images/apt", "share/doc/scant/images.md",
                    "share/doc/scant/copyright", "share/scant/kernel/common.config"):
        assert list(prefix.glob(pattern)), pattern
    assert run_job(public, prefix / "bin", job=JOB) == "42\n"


@pytest.mark.slow
@pytest.mark.skipif(os.geteuid() != 0, reason="needs root, to install in a mount namespace")
def test_a_clone_gives_a_package_and_a_prefix_that_outlive_it(public, tmp_path):
    """It builds the latest commit. The package goes into overlays that only the test sees."""
    clone = tmp_path / "clone"
    call("git", "clone", f"file://{TOP}", clone)
    package = shutil.copy(call(clone / "tools/package", timeout=None).strip(), public)
    call("meson", "configure", clone / "build-package", "--prefix", public / "prefix")
    call("meson", "install", "-C", clone / "build-package", timeout=None)
    shutil.rmtree(clone)
    assert run_job(public, public / "prefix/bin") == ALL_DONE

    fields = call("dpkg-deb", "--field", package)
    assert re.search(r"^Depends: .*libext2fs", fields, re.M) and "busybox (= " in fields
    call("dpkg-deb", "--extract", package, tmp_path / "files")
    notices = tmp_path / "files/usr/share/doc/scant"
    for name, version in re.findall(r"(\S+) \(= (\S+)\)", re.search("Built-Using.*", fields)[0]):
        assert f"apt-get source {name}={version}\n" in (notices / "copyright").read_text()
    for name, words in (("linux", "END OF TERMS AND CONDITIONS"), ("busybox", "Erik Andersen"),
                        ("glibc", "Free Software Foundation")):
        assert words in (notices / f"copyright.{name}").read_text()
    script = f"""mount -t tmpfs layers {tmp_path}; cd {tmp_path}
        for folder in usr etc var; do
            mkdir $folder $folder.work
            mount -t overlay -o lowerdir=/$folder,upperdir=$folder,workdir=$folder.work x /$folder
        done
        mkdir -p /etc/apparmor.d/abi; touch /etc/apparmor.d/abi/4.0
        printf '#!/bin/sh\\nfalse\\n' >/usr/bin/aa-enabled
        PATH=/usr/sbin:$PATH dpkg --install {package} >&2
        grep -c '"/usr/bin/scant"' /etc/apparmor.d/scant
        "$@"
        PATH=/usr/sbin:$PATH dpkg --purge scant >&2
        find /usr/bin /usr/libexec /etc/apparmor.d -name 'scant*' """
    private = ["unshare", "--mount", "sh", "-ec", script, "sh"]
    assert run_job(public, "/usr/bin", private) == "1\n" + ALL_DONE


def help_options(scant):
    """Each command's options, as --help lists them."""
    names = re.findall(r"^  (\w+) ", scant("--help").stdout, re.M)
    assert {"run", "image", "diff"} <= set(names)
    return {name: set(re.findall(r"^  (?:-\w,|   ) (--[\w-]+)", scant(name, "--help").stdout, re.M))
            for name in names}


def test_the_manual_page_is_sound_and_has_all_that_help_has(scant):
    page = scant.root / "scant.1"
    page.write_text(scant("manual").stdout)
    call("mandoc", "-Tlint", "-Werror", page)
    text = re.sub(".\b", "", call("mandoc", "-Tascii", page))
    for name, options in help_options(scant).items():
        assert f"scant {name}" in text and options <= set(re.findall(r"--[\w-]+", text))


def complete_in_bash(scant, line):
    script = """source <(scant complete bash); read -ra COMP_WORDS <<<"$0."
        COMP_CWORD=$((${#COMP_WORDS[@]} - 1)); COMP_WORDS[-1]=${COMP_WORDS[-1]%.}
        _scant scant "${COMP_WORDS[-1]}" "${COMP_WORDS[-2]}"; echo "${COMPREPLY[@]}" """
    return set(call("bash", "-c", script, line, env=scant.env, cwd=scant.workspace).split())


def complete_in_fish(scant, line):
    found = call("fish", "--no-config", "-c", "scant complete fish | source; complete -C $argv",
                 line, env=scant.env, cwd=scant.workspace)
    return {row.split("\t")[0] for row in found.splitlines()}


@pytest.mark.parametrize("complete", [complete_in_bash, complete_in_fish])
def test_completions_offer_what_help_lists(scant, complete):
    scant.env["PATH"] += f":{BUILD}"
    options = help_options(scant)
    assert set(options) <= complete(scant, "scant ")
    for name in ("run", "diff", "image"):
        assert complete(scant, f"scant {name} --") == options[name]
    assert complete(scant, "scant image p") == {"pull"}
    assert complete(scant, "scant run --engine ") == {"auto", "kvm", "qemu", "libvirt"}
    assert complete(scant, "scant run --image noth") == {"nothing"}
    assert complete(scant, "scant run -- make --engi") == set()


def test_zsh_completes_a_line_that_is_typed(scant):
    (scant.home / "_scant").write_text(scant("complete", "zsh").stdout)
    (scant.home / ".zshrc").write_text(
        f"fpath=(~ $fpath); path+=({BUILD}); autoload compinit; compinit -uD\n"
        "show() { print -r -- \"<$BUFFER>\" >&3; BUFFER=exit; zle accept-line }\n"
        "zle -N show; bindkey '^X' show; exec 3>~/line; PS1=ready\n")
    terminal, inner = pty.openpty()
    with subprocess.Popen(["zsh", "-di"], env=scant.env, stdin=inner, stdout=inner, stderr=inner,
                          start_new_session=True) as shell:
        seen = b""
        while b"ready" not in seen:
            assert select.select([terminal], [], [], PATIENCE)[0], seen
            seen += os.read(terminal, 4096)
        os.write(terminal, b"scant imag\tbu\tx --engi\tq\t--image noth\t\x18")
        shell.wait(PATIENCE)
    os.close(terminal)
    os.close(inner)
    assert (scant.home / "line").read_text().split() == [
        "<scant", "image", "build", "x", "--engine=qemu", "--image", "nothing", ">"]
