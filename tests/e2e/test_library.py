"""libscant, as a program that was built with pkg-config finds it, and the two examples."""
import json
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


def build_and_run(scant, source, *words, header=TOP / "include"):
    flags = output_of("pkg-config", "--cflags", "--libs", "scant", env={
        "PATH": scant.env["PATH"], "PKG_CONFIG_PATH": str(BUILD / "meson-uninstalled")}).stdout
    program = scant.root / source.stem
    output_of("cc", "-Wall", "-Wextra", "-Werror", "-pthread", source, f"-I{header}",
              *flags.split(), f"-Wl,-rpath,{BUILD}", "-o", program)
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
@pytest.mark.parametrize("header", sorted((TOP / "tests/fixtures").glob("*/scant.h")),
                         ids=lambda path: path.parent.name)
def test_a_program_built_against_a_released_header_still_runs(scant, header):
    done = build_and_run(scant, Path(__file__).with_name("library_user.c"), header=header.parent)
    assert (done.stdout, done.stderr) == ("", "")


@pytest.mark.once
def test_it_joins_a_run_in_the_foreground_and_knows_its_version(scant):
    source = scant.root / "join.c"
    source.write_text(r"""
        #include <scant.h>
        #include <stdio.h>
        int main(void) {
            const char *words[] = {"sh", "-c", "exit $((40 + $(id -u)))", NULL};
            struct scant_command command = {.arguments = words, .flags = SCANT_ROOT};
            struct scant_vm *vm = scant_attach("job", NULL);
            struct scant_process *process = vm ? scant_exec(vm, &command, NULL) : NULL;
            struct scant_exit how;
            if (!process || scant_wait(process, &how, NULL) < 0)
                return 1;
            printf("%d\nscant %s\n%s\n", how.status, scant_version(), scant_record(vm, NULL));
            scant_close(vm);
        }""")
    run = scant.spawn_sh("read x", "--name", "job")
    status, version, record = build_and_run(scant, source).stdout.splitlines()
    assert (status, version) == ("40", scant("--version").stdout.strip())
    assert {**json.loads(record), "has_stage": True} == scant.json("ps")[0]
    run.communicate(b"\n", PATIENCE)
    assert run.returncode == 0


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
