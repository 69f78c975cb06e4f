"""Real tools, each run twice in one guest: on the mount and on the guest's own disk. Both start
from the same files, and must print the same."""
import difflib
import io
import json
import shutil
import tarfile

import pytest

from trees import GUEST_GIT, repository, survey, write

slow = pytest.mark.slow
PATIENCE = 3600
DIVIDER = "-- and now on the disk --\n"


def on_both(scant, script, *tools):
    """Returns the output on the mount and the output on the disk."""
    write(scant.workspace, {"job.sh": script})
    before = survey(scant.workspace)
    both = f"cp -a . ~/copy; sh -e job.sh; printf -- '{DIVIDER}'; cd ~/copy; sh -e job.sh"
    result = scant.sh(both, "--memory", "768M", "--cpus", "2", "--discard", "--timeout", "1h",
                      *(word for tool in tools for word in ("--tool", tool)), timeout=PATIENCE)
    assert survey(scant.workspace) == before
    return result.stdout.split(DIVIDER)


def same_on_both(scant, script, *tools):
    mount, disk = on_both(scant, script, *tools)
    assert mount == disk, "\n".join(
        difflib.unified_diff(disk.splitlines(), mount.splitlines(), "disk", "mount", n=0))
    return mount


@pytest.mark.slow_in_rig
def test_git(scant):
    repository(scant.workspace, {f"d{number % 5}/{number}": f"{number}\n" for number in range(40)})
    output = same_on_both(scant, GUEST_GIT + """
        echo clone >> .git/info/exclude; git status --short
        git clone -q . clone; cd clone
        git mv d1 e1; echo more >> d2/2; git commit -qam Second
        git gc -q; git fsck --strict; git status --short
        git rev-parse HEAD^{tree}; git log --format=%s""", "git")
    assert output.startswith("?? job.sh\n") and output.endswith("Second\nFirst\n")


@pytest.mark.slow_in_rig
def test_sqlite_with_two_wal_writers(scant):
    output = same_on_both(scant, """
        sqlite3 db 'pragma journal_mode=wal; create table t(who, what)'
        for who in 1 2; do
            seq 100 | sed "s/.*/insert into t values($who, randomblob(3000));/" |
                sqlite3 -cmd '.timeout 200000' db &
        done
        wait
        sqlite3 db 'pragma integrity_check; select who, count(*) from t group by who'""", "sqlite3")
    assert output.split() == ["wal", "ok", "1|100", "2|100"]


@slow
def test_parallel_make(scant):
    write(scant.workspace, {
        **{f"f{n}.c": f"int f{n}(void) {{ return {n}; }}\n" for n in range(8)},
        "main.c": "int f3(void), f4(void); int main(void) { return f3() + f4(); }\n",
        "Makefile": "prog: main.o lib.a\n\t$(CC) -o $@ $^\n"
                    "lib.a: $(patsubst %.c,%.o,$(wildcard f*.c))\n\tar rcs $@ $^\n"})
    output = same_on_both(scant, """
        make -sj4 2>&1; ./prog || echo $?; make -q
        sed -i s/'return 4'/'return 5'/ f4.c; make -j4 2>&1 | cut -c1-2; ./prog || echo $?""",
                          "gcc", "make")
    assert output.split() == ["7", "cc", "ar", "cc", "8"]


def npm_package(name, files, **fields):
    files = {**files, "package.json": json.dumps({"name": name, "version": "1.0.0", **fields})}
    packed = io.BytesIO()
    with tarfile.open(fileobj=packed, mode="w:gz") as archive:
        for path, text in files.items():
            member = tarfile.TarInfo(f"package/{path}")
            member.size = len(text)
            archive.addfile(member, io.BytesIO(text.encode()))
    return packed.getvalue()


@slow
@pytest.mark.skipif(not shutil.which("npm"), reason="npm is not installed")
def test_npm_install(scant):
    parts = {f"lib/{number}.js": f"module.exports = {number}" for number in range(200)}
    write(scant.workspace, {
        "package.json": "{}",
        "many.tgz": npm_package("many", parts),
        "tool.tgz": npm_package("tool", {
            "cli.js": "#!/usr/bin/env node\nconsole.log(require('many/lib/142'))"}, bin="cli.js")})
    output = same_on_both(scant, """
        npm install --offline --no-audit --silent --cache .cache ./many.tgz ./tool.tgz
        node_modules/.bin/tool
        find node_modules -type f | sort | xargs stat -c '%n %a %s' | grep -v lock | md5sum""",
                          "node", "npm")
    assert output.startswith("142\n")


@slow
def test_fio_with_verification(scant):
    jobs = {"plain": "--ioengine=psync --bsrange=512-64k --fsync=50", "mapped": "--ioengine=mmap",
            "direct": "--ioengine=libaio --direct=1 --iodepth=8 --bs=16k",
            "large": "--ioengine=psync --rw=write --bs=1m"}
    output = same_on_both(scant, "".join(
        f"fio --name={name} --rw=randwrite {words} --size=8m --numjobs=2 --verify=crc32c "
        "--verify_fatal=1 --minimal | cut -d';' -f3,5,6\n" for name, words in jobs.items()), "fio")
    assert output.split() == [f"{name};0;8192" for name in jobs for _ in range(2)]


STRESSORS = """access chdir chmod chown copy-file dentry dir dirdeep dirmany dnotify dup fallocate
    fcntl fiemap file-ioctl filename flock fpunch fsize fstat getdent hdd inotify io iomix lease
    link locka lockf lockofd mknod msync open readahead rename seek symlink sync-file touch utime
    xattr""".split()


@slow
def test_stress_ng_file_stressors(scant):
    output = same_on_both(scant, f"""
        for name in {" ".join(STRESSORS)}; do
            status=0
            stress-ng --$name 1 --verify --timeout 2 --temp-path . --hdd-bytes 8M \\
                --fallocate-bytes 8M --readahead-bytes 8M --sync-file-bytes 8M --msync-bytes 4M \\
                --iomix-bytes 8M --copy-file-bytes 128M --dirdeep-inodes 500 \\
                > log 2>&1 || status=$?
            echo $name $status
            grep -a 'fail:' log | head -3
        done""", "stress-ng")
    assert output.count(" 0\n") > len(STRESSORS) - 3


@slow
def test_pythons_own_file_tests(scant):
    write(scant.workspace, {"suite.py": """if __name__ == "__main__":
        import unittest
        names = [f"test.test_{name}" for name in ("os", "posix", "shutil", "mmap", "fcntl")]
        result = unittest.TestResult()
        result.buffer = True
        unittest.defaultTestLoader.loadTestsFromNames(names).run(result)
        print("ran", result.testsRun)
        for kind in ("errors", "failures", "skipped"):
            for test, _ in getattr(result, kind):
                print(kind, test.id())"""})
    # A known difference, listed in docs/workspace.md: these want file times within 50 ms of the
    # guest's clock.
    script = "mkdir tmp; TMPDIR=$PWD/tmp python3.11 suite.py | grep -v test_utime_current"
    output = same_on_both(scant, script, "python3.11", "libpython3.11-testsuite")
    assert int(output.split("ran ")[1].split()[0]) > 600
