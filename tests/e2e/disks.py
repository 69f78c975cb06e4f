"""Small file systems, in a mount namespace of their own."""
import os
import subprocess
from pathlib import Path

PAGE = os.sysconf("SC_PAGE_SIZE")


class PrivateDisk:
    """A file system that scant alone sees at `path`, and that the test sees at `folder`."""

    def __init__(self, scant, path, size, directory=None):
        os.makedirs(path, exist_ok=True)
        holder = subprocess.Popen(
            ["unshare", "--user", "--map-root-user", "--mount", "sh", "-ec",
             f'mount -t tmpfs -o size={size},mode=700 small "$0"; echo; read x', path],
            stdin=subprocess.PIPE, stdout=subprocess.PIPE)
        scant.started.append(holder)
        assert holder.stdout.readline() == b"\n"
        scant.prefix = ["nsenter", f"--target={holder.pid}", "--user", "--mount",
                        "--preserve-credentials", "env", f"--chdir={directory or scant.workspace}"]
        self.folder = Path(f"/proc/{holder.pid}/root{path}")

    def leave(self, size):
        """Fills the disk but for `size` bytes."""
        self.empty()
        space = os.statvfs(self.folder)
        (self.folder / "filler").write_bytes(bytes(max(0, space.f_bavail * PAGE - size)))

    def empty(self):
        (self.folder / "filler").unlink(missing_ok=True)
