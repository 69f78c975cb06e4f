"""Running scant as someone whom permissions bind."""
import os
import subprocess

from harness import BUILD

ORDINARY_UID = 65534


def become_ordinary(scant):
    """Root's tests run scant as nobody, who sees the build and the test's folder under /mnt."""
    if os.geteuid() != 0:
        return
    (BUILD / "test-cache-nobody").mkdir(exist_ok=True)
    os.chown(BUILD / "test-cache-nobody", ORDINARY_UID, ORDINARY_UID)
    subprocess.run(["chown", "-R", f"{ORDINARY_UID}:{ORDINARY_UID}", scant.root], check=True)
    script = f"""mount -t tmpfs -o mode=755 view /mnt; mkdir /mnt/build /mnt/test
        mount --bind "$0" /mnt/build; mount --bind "$1" /mnt/test; cd /mnt/test/work; shift
        exec setpriv --reuid {ORDINARY_UID} --regid {ORDINARY_UID} --clear-groups "$@" """
    scant.prefix = ["unshare", "--mount", "sh", "-ec", script, str(BUILD), str(scant.root)]
    scant.program = "/mnt/build/scant"
    scant.env.update(HOME="/mnt/test/home", XDG_STATE_HOME="/mnt/test/state",
                     XDG_CACHE_HOME="/mnt/build/test-cache-nobody")
