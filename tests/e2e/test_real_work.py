"""A guest that real work fits in: everyday tools, sudo, users, and what analysis needs."""
import json
import platform
import re
from pathlib import Path

import pytest

from container_support import busybox_layer, serve_apt
from door_support import run, with_files
from image_kit import entry, image_archive, import_bytes, own_cache, tar
from trees import write

pytest_plugins = ["door_support"]
x86 = pytest.mark.skipif(platform.machine() != "x86_64", reason="it is about x86-64")


def compile_c(scant, name, source, *flags):
    run("gcc", "-g", "-x", "c", "-o", scant.workspace / name, *flags, "-", input=source)


@pytest.mark.quick
def test_base_has_the_applets_that_scripts_assume(scant):
    result = scant.sh("""
        nohup install -D -m 700 /etc/hosts /tmp/a/b; stat -c %a /tmp/a/b
        flock /tmp/lock sh -c 'flock -n /tmp/lock true || echo held'
        seq 4 | split -l 2 - /tmp/part; seq 2 3 | comm -12 /tmp/partaa -
        tail -f /dev/null & until pgrep -f 'tail -f /dev/nul[l]$' >/dev/null; do :; done
        kill $!; pkill nothing || echo none
        refute which sudo; test ! -s /proc/modules
        """)
    assert result.stdout == "700\nheld\n2\nnone\n"


@pytest.mark.slow_in_rig
def test_everyday_is_the_hosts_own_tools_and_every_agent_has_it(scant):
    result = scant.sh("""
        echo a1 | grep -oP '\\d'; find /etc/hosts -printf '%f\\n'; echo '[7]' | jq '.[0]'
        for name in bash curl make git patch less nohup pkill flock install tar xz rg awk sed; do
            case $(readlink -f "$(command -v $name)") in '' | *busybox*) echo "lacks $name" ;; esac
        done
        """, "--tool", "everyday")
    assert result.stdout == "1\nhosts\n7\n"
    write(scant.root, {"bin/claude": "#!/bin/sh\n"})
    (scant.root / "bin/claude").chmod(0o755)
    reach = scant.json("reach", "--agent", "claude", env={"PATH": str(scant.root / "bin")})
    assert "everyday" in reach["tools"]


def test_sudo_needs_no_password_and_a_report_says_so(scant):
    result = scant.sh("""
        id -u; sudo id -u; sudo -n -E A=b sh -c 'echo $A $HOME $SUDO_USER'; sudo -v
        sudo sudo -u guest -g root id -g; echo x | sudo tee /etc/x; sudo -i pwd
        PATH=/usr/bin:/bin sudo -s echo 'a  b'; sudo touch made
        refute sudo -u nobody true; refute sudo missing; refute sudo
        """, "--sudo", "--watch")
    assert result.stdout == "1000\n0\nb /root guest\n0\nx\n/root\na  b\n"
    assert "unknown user nobody" in result.stderr and "missing: command not found" in result.stderr
    assert "could become root with sudo" in " ".join(scant("report").stdout.split())


@pytest.mark.once
def test_sudo_works_on_any_image_and_stays_out_of_a_built_one(scant):
    own_cache(scant)
    import_bytes(scant, image_archive(busybox_layer()), "--name", "foreign")
    assert scant.run("--image", "foreign", "--sudo", "sudo", "-u", "dev", "id", "-G").stdout == (
        "1300 50\n")
    scant("image", "build", "kept", *scant.needs("--sudo", "--", "sudo", "touch", "/made"))
    scant.sh("test -e /made; refute sudo true; test -z $(find / -xdev -perm -4000 2>/dev/null)",
             "--image", "kept")


@pytest.mark.slow_in_rig
def test_sudo_apt_get_install_through_the_apt_door(scant, network, tmp_path):
    with serve_apt(tmp_path, {"usr/share/sample/file": "installed\n"}) as mirror:
        write(tmp_path, {"apt/sources.list": f"deb http://apt.test:{mirror.server_port}/flat ./\n",
                         "apt/apt.conf": f'Dir::Etc "{tmp_path}/apt";'})
        scant.prefix = with_files(tmp_path, hosts="127.0.0.1 apt.test\n")
        result = scant.sh("""
            sudo apt-get -qq --allow-insecure-repositories update
            sudo apt-get -qq --allow-unauthenticated install sample; cat /usr/share/sample/file
            """, "--sudo", "--tool", "apt", "--door", "apt", "--tripwire",
                          env={"APT_CONFIG": str(tmp_path / "apt/apt.conf")})
    assert result.stdout.endswith("installed\n")


@pytest.mark.slow_in_rig
def test_global_installs_of_npm_and_pip_need_no_root(scant):
    write(scant.workspace, {
        "package.json": json.dumps({"name": "by-npm", "version": "1.0.0", "bin": "main"}),
        "main": "#!/bin/sh\necho by npm\n",
        "wheel/by_pip-1.data/scripts/by-pip": "#!/bin/sh\necho by pip\n",
        "wheel/by_pip-1.dist-info/WHEEL": "Wheel-Version: 1.0\nRoot-Is-Purelib: true\n",
        "wheel/by_pip-1.dist-info/METADATA": "Metadata-Version: 2.1\nName: by-pip\nVersion: 1\n",
        "wheel/by_pip-1.dist-info/RECORD": ""})
    (scant.workspace / "wheel/by_pip-1.data/scripts/by-pip").chmod(0o755)
    run("/usr/bin/python3", "-m", "zipfile", "-c", "../by_pip-1-py3-none-any.whl", "by_pip-1.data",
        "by_pip-1.dist-info", cwd=scant.workspace / "wheel")
    result = scant.sh("""
        npm install -g --offline --no-audit . >&2; by-npm; pip install --no-index *.whl >&2; by-pip
        """, "--tool", "npm", "--tool", "/usr/bin/pip", "--memory", "512M")
    assert result.stdout == "by npm\nby pip\n"


@pytest.fixture
def app(scant):
    own_cache(scant)
    layer = busybox_layer(entry("app/main.sh", b"echo $(id -u) $(id -G) $HOME $PWD\n"))
    import_bytes(scant, image_archive(layer, WorkingDir="/app", User="dev", Cmd=["sh", "main.sh"]),
                 "--name", "app")
    return ("--image", "app")


def test_an_images_folder_and_user_can_be_asked_for(scant, app):
    assert "pass --workdir image" in scant.run(*app, status=2).stderr
    assert scant.run(*app, "--workdir", "image").stdout == "1000 1000 /home/guest /app\n"
    write(scant.root, {"note": "copied\n"})
    result = scant.sh("sh /app/main.sh; cat ~/note; echo new > made; echo >> ~/more", *app,
                      "--user", "image", "--copy", f"{scant.root}/note:~/note", "--apply")
    assert result.stdout == "1234 1300 50 /home/dev /workspace\ncopied\n"
    assert (scant.workspace / "made").read_text() == "new\n"


@pytest.mark.once
def test_other_users_and_folders(scant, app):
    assert scant.run(*app, "--workdir=/app", "--user=77:staff").stdout == "77 50 /home/77 /app\n"
    assert "WorkingDir" not in scant.sh("exit 2", *app, status=2).stderr
    scant.run(*app, "--user", "toor", "true")
    assert "ran as root" in scant("report").stdout
    for words, cause in ((["--user", "who"], "no user called who"), (["--user=dev:x"], "no group"),
                         (["--user=dev", "--root"], "contradict")):
        assert cause in scant.run(*app, *words, status=125).stderr


def test_a_capture_and_networks_of_the_guests_own(scant):
    result = scant.sh("""
        sudo tcpdump -i lo -c 1 -w capture udp 2>/tmp/log &
        while kill -0 $! 2>/dev/null || [ -e /proc/$! ]; do nslookup localhost >/dev/null || :; done
        tcpdump -nr capture 2>/dev/null | grep -c '127.0.0.1.53'
        sudo tunctl -t tap0 >/dev/null; sudo brctl addbr br0; sudo ip link add v0 type veth
        sudo nft 'add table inet t; add chain inet t c { type nat hook postrouting priority 100; }
                  add rule inet t c masquerade'
        ls /sys/class/net | xargs
        """, "--sudo", "--tool", "tcpdump", "--tool", "nft")
    assert result.stdout == "1\nbr0 lo tap0 v0 veth0\n"


@pytest.mark.slow_in_rig
def test_images_of_disks_mount(scant):
    write(scant.root, {"content/file": "inside\n"})
    content, here = scant.root / "content", {"cwd": scant.workspace}
    for kind in ("gzip", "xz", "zstd"):
        run("mksquashfs", content, f"{kind}.img", "-comp", kind, **here)
    run("xorrisofs", "-quiet", "-R", "-o", "iso.img", content, **here)
    run("/sbin/mkfs.vfat", "-C", "fat.img", "1024", **here)
    run("mcopy", "-i", "fat.img", content / "file", "::", **here)
    run("/sbin/mkfs.ext4", "-q", "-d", content, "-E", "offset=1048576", "parted", "4M", **here)
    run("truncate", "-s", "6M", "parted", **here)
    run("/sbin/sfdisk", "-q", "parted", input="label: gpt\n2048,8192\n", **here)
    result = scant.sh("""
        mkdir /tmp/m
        for image in *.img; do
            sudo mount -o loop,ro $image /tmp/m; cat /tmp/m/file; sudo umount /tmp/m
        done
        sudo mount -o ro "$(sudo losetup --show -frP parted)p1" /tmp/m; cat /tmp/m/file
        """, "--sudo", "--read-only", "--tool", "mount")
    assert result.stdout == "inside\n" * 6


def test_the_kernel_has_what_programs_expect_but_no_ring_under_watch(scant):
    compile_c(scant, "probe", """
        #include <stdio.h>
        #include <sys/syscall.h>
        #include <unistd.h>
        int main(void) {
            printf("%d %d\\n", syscall(SYS_io_uring_setup, 1, (char[256]){0}) >= 0,
                   syscall(SYS_landlock_create_ruleset, 0, 0, 1) >= 1);
        }""", "-static")
    result = scant.sh("""
        ./probe; touch /tmp/f; setfacl -m u:5:r /tmp/f; getfacl -cn /tmp/f 2>/dev/null | grep :5:
        sudo mount -t binfmt_misc none /proc/sys/fs/binfmt_misc
        cat /sys/fs/cgroup/cgroup.controllers
        """, "--sudo", "--tool", "acl")
    assert result.stdout == "1 1\nuser:5:r--\ncpuset cpu io memory pids\n"
    module = "unshare -rn ip link add v0 type veth"
    assert scant.sh(f"./probe; refute {module}", "--watch").stdout == "0 1\n"
    scant.sh(module)


CRASH = """
int counter;
int main(void) { counter = 41; counter++; *(volatile int *)0 = counter; }
"""


@pytest.mark.slow_in_rig
def test_a_core_dump_and_a_hardware_watchpoint(scant):
    compile_c(scant, "crash", CRASH)
    result = scant.sh("""
        ulimit -c unlimited; ./crash || echo $?; gdb -q -batch -ex 'print counter' crash core
        gdb -q -batch -ex 'break main' -ex run -ex 'watch counter' -ex c -ex c crash
        """, "--tool", "gdb", "--cpus", "2", "--memory", "512M")
    assert result.stdout.startswith("139\n") and "$1 = 42" in result.stdout
    assert "Hardware watchpoint 2: counter" in result.stdout
    assert re.findall(r"New value = (\d+)", result.stdout) == ["41", "42"]


@x86
def test_programs_of_32_bits_run_and_those_of_another_architecture_say_so(scant):
    source = 'void _start(void) { __asm__("int $0x80" : : "a"(1), "b"(32)); }'
    compile_c(scant, "static", source, "-m32", "-nostdlib", "-static")
    compile_c(scant, "dynamic", source, "-m32", "-nostdlib", "-pie")
    program = (scant.workspace / "static").read_bytes()
    (scant.workspace / "foreign").write_bytes(program[:18] + bytes([183, 0]) + program[20:])
    (scant.workspace / "foreign").chmod(0o755)
    scant.run("./static", status=32)
    assert "another architecture, arm64" in scant.run("./foreign", status=126).stderr
    assert "--tool libc6-i386" in scant.run("./dynamic", status=126).stderr
    scant.run("--tool", "libc6-i386", "./dynamic", status=32)


@pytest.mark.slow_in_rig
def test_debians_postgresql_runs_as_it_is(scant):
    programs = max(Path("/usr/lib/postgresql").glob("*/bin"))
    result = scant.sh(f"""
        PATH={programs}:$PATH; initdb --no-sync /tmp/db >&2; pg_ctl -D /tmp/db -t 600 start >&2
        psql -Atc 'select 6 * 7' postgres; ls -A /var/run/postgresql
        """, "--tool", "postgresql", "--memory", "512M")
    assert result.stdout.startswith("42\n.s.PGSQL.5432\n")


@pytest.mark.once
def test_declared_folders_stay_under_run(scant):
    own_cache(scant)
    declared = (b"# a comment\nd /run/one 0700 root root\n\tD\t/var/run/two/three - app\n"
                b"d /run/user/%U\nf /run/file\nd /srv/other\nd\nd /run/../etc/passwd/x\n")
    archive = image_archive(busybox_layer(), tar(entry("usr/lib/tmpfiles.d/a.conf", declared)))
    import_bytes(scant, archive, "--name", "declaring")
    result = scant.sh("cd /run; stat -c '%n %a' * two/*; test ! -e /srv", "--image", "declaring")
    assert result.stdout == "one 700\ntwo 755\ntwo/three 1777\n"
