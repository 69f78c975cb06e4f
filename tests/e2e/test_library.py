"""libscant, as a program that was built with pkg-config finds it, and the two examples."""
import subprocess
import sys
from pathlib import Path

import pytest

from agent_support import supervisors
from harness import BUILD, ENGINE, PATIENCE, TOP, wait_until

NEEDS = ["engine", ENGINE, "cpus", "1", "memory", "256M"]
EXAMPLES = TOP / "docs" / "examples"


def output_of(*argv, **options):
    done = subprocess.run(list(map(str, argv)), capture_output=True, text=True, timeout=PATIENCE,
                          **options)
    assert done.returncode == 0, done.stdout + done.stderr
    return done


def build_and_run(scant, source, *words):
    flags = output_of("pkg-config", "--cflags", "--libs", "scant", env={
        "PATH": scant.env["PATH"], "PKG_CONFIG_PATH": str(BUILD / "meson-uninstalled")}).stdout
    program = scant.root / source.stem
    output_of("cc", "-Wall", "-Wextra", "-Werror", "-pthread", source, *flags.split(),
              f"-Wl,-rpath,{BUILD}", "-o", program)
    return output_of(program, *NEEDS, *words, cwd=scant.workspace, env=scant.env)


@pytest.mark.once
def test_the_example_in_c(scant):
    shown = build_and_run(scant, EXAMPLES / "hello.c").stdout
    assert shown.startswith("status 0, output hello\n") and shown.endswith("+hello\n")
    assert scant.records()[0]["stop"]["reason"] == "exit"


@pytest.mark.once
def test_the_example_in_python(scant):
    shown = output_of(sys.executable, EXAMPLES / "hello.py", *scant.needs(), cwd=scant.workspace,
                      env={**scant.env, "PATH": f"{BUILD}:{scant.env['PATH']}"}).stdout
    assert shown == "status 0, output 'hello\\n'\nadded greeting.txt\n"


@pytest.mark.once
def test_it_is_silent_and_safe_among_threads_and_signals(scant):
    # The command line would complain of this record.
    unreadable = scant.state / "runs" / "00000000-0000-4000-8000-000000000000"
    unreadable.mkdir(parents=True)
    (unreadable / "record.json").write_text('{"version": 999}')
    done = build_and_run(scant, Path(__file__).with_name("library_user.c"))
    assert (done.stdout, done.stderr) == ("", "")
    wait_until(lambda: not supervisors(scant), "no supervisor is left")


@pytest.mark.once
def test_it_exports_only_its_header_and_has_no_way_to_exit():
    def symbols(which):
        lines = output_of("nm", "-D", which, BUILD / "libscant.so").stdout.splitlines()
        return {line.split()[-1].partition("@")[0] for line in lines}

    header = (TOP / "include" / "scant.h").read_text()
    exported = symbols("--defined-only") - {"SCANT_0"}
    assert exported and all(f"{name}(" in header for name in exported)
    assert not symbols("--undefined-only") & {
        "exit", "_exit", "abort", "stdout", "stderr", "puts", "signal", "sigaction", "fork"}
