"""Runs in a guest: tries what a local file system does in each folder named, and prints the results
for each as one line of JSON."""
import ctypes
import errno
import fcntl
import json
import mmap
import os
import socket
import stat
import struct
import sys
from pathlib import Path

libc = ctypes.CDLL(None, use_errno=True)


def attempt(action, *arguments):
    try:
        return action(*arguments)
    except OSError as error:
        return errno.errorcode[error.errno]


def in_child(action):
    child = os.fork()
    if child == 0:
        os._exit(action())
    return os.waitstatus_to_exitcode(os.waitpid(child, 0)[1])


def hard_links():
    inode = os.stat("file").st_ino
    os.link("file", "link")
    with open("link", "a") as link:
        link.write(" more")
    counts = [os.stat("file").st_nlink]
    os.unlink("file")
    return (counts + [os.stat("link").st_nlink], Path("link").read_text(),
            os.stat("link").st_ino == inode)


def renames():
    os.makedirs("empty")
    os.makedirs("full/x")
    return (attempt(os.rename, "folder", "full"), attempt(os.rename, "file", "empty"),
            attempt(os.rename, "folder", "folder/sub/in"), attempt(os.rename, "folder", "empty"),
            libc.renameat2(-100, b"file", -100, b"full", 1), ctypes.get_errno(),
            libc.renameat2(-100, b"file", -100, b"empty", 2),
            Path("file/sub/deep").read_text(), Path("empty").read_text(), os.stat(".").st_nlink)


def unlinked_but_open():
    fd = os.open("file", os.O_RDWR)
    os.unlink("file")
    os.pwrite(fd, b"H", 0)
    os.fchmod(fd, 0o600)
    os.fsync(fd)
    os.posix_fadvise(fd, 0, 0, os.POSIX_FADV_DONTNEED)
    return os.pread(fd, 99, 0).decode(), os.fstat(fd).st_nlink, os.listdir()


def nameless_file():
    fd = os.open(".", os.O_TMPFILE | os.O_WRONLY, 0o644)
    os.write(fd, b"made unseen")
    libc.linkat(-100, f"/proc/self/fd/{fd}".encode(), -100, b"named", 0x400)
    return Path("named").read_text(), os.stat("named").st_nlink


def read_only_file_is_written_through_its_descriptor():
    fd = os.open("object", os.O_WRONLY | os.O_CREAT, 0o444)
    return os.write(fd, b"git does this"), attempt(os.open, "object", os.O_WRONLY)


def shared_mapping():
    fd = os.open("file", os.O_RDWR)
    os.ftruncate(fd, 20000)
    mapped = mmap.mmap(fd, 20000)

    def write():
        mmap.mmap(fd, 20000)[9000:9005] = b"child"
        return 0
    in_child(write)
    seen = mapped[9000:9005].decode()
    mapped.flush()
    mapped.close()
    os.posix_fadvise(fd, 0, 0, os.POSIX_FADV_DONTNEED)
    return seen, os.pread(fd, 5, 9000).decode(), os.pread(fd, 4, 0).decode()


def locks():
    held = open("file", "r+")
    fcntl.lockf(held, fcntl.LOCK_EX, 2)
    fcntl.flock(held, fcntl.LOCK_EX)

    def is_refused(lock, *span):
        return lambda: bool(attempt(lock, open("file", "r+"), fcntl.LOCK_EX | fcntl.LOCK_NB, *span))
    return [in_child(is_refused(fcntl.lockf, 2, 0)), in_child(is_refused(fcntl.lockf, 2, 2)),
            in_child(is_refused(fcntl.flock))]


def xattrs():
    os.setxattr("file", "user.a", b"1")
    os.setxattr("folder", "user.b", b"")
    os.rename("file", "moved")
    return (attempt(os.setxattr, "moved", "user.a", b"2", os.XATTR_CREATE),
            os.getxattr("moved", "user.a").decode(), os.listxattr("folder"),
            attempt(os.removexattr, "moved", "user.a"), attempt(os.getxattr, "moved", "user.a"))


def sparse_file():
    fd = os.open("sparse", os.O_RDWR | os.O_CREAT)
    os.pwrite(fd, b"x" * 4096, 1 << 33)
    os.fsync(fd)
    return (os.fstat(fd).st_size, os.fstat(fd).st_blocks < 100, os.lseek(fd, 0, os.SEEK_DATA),
            os.lseek(fd, 0, os.SEEK_HOLE), os.pread(fd, 2, 5000).hex())


def fifos_and_sockets():
    os.mkfifo("fifo")
    fifo = os.open("fifo", os.O_RDWR)
    os.write(fifo, b"piped")
    server, client = socket.socket(socket.AF_UNIX), socket.socket(socket.AF_UNIX)
    server.bind("socket")
    server.listen()
    client.connect("socket")
    client.send(b"sent")
    return (os.read(fifo, 9).decode(), server.accept()[0].recv(9).decode(),
            stat.filemode(os.stat("socket").st_mode))


def any_byte_in_a_name():
    name = bytes(byte for byte in range(1, 256) if byte != ord("/")) + b"x"
    os.symlink(name, name)
    return (os.readlink(name) == name, name in os.listdir(b"."),
            attempt(os.mkdir, name + b"y"))


def listing_while_changing():
    for number in range(1500):
        os.symlink("x", f"folder/{number}")
    seen = []
    for entry in os.scandir("folder"):
        if entry.name.isdigit():
            seen.append(entry.name)
            os.unlink(entry.path)
    return len(seen), len(set(seen)), os.listdir("folder")


def inotify():
    fd = libc.inotify_init1(os.O_NONBLOCK)
    libc.inotify_add_watch(fd, b".", 0x3ca)
    Path("new").write_text("x")
    os.rename("new", "file")
    os.unlink("file")
    events = os.read(fd, 4096)
    return [struct.unpack_from("iIII", events, at)[1] for at in range(0, len(events), 32)]


def times_and_modes():
    os.utime("file", ns=(1, 1234567890123456789))
    os.chmod("file", 0o6755)
    before = os.stat("file")
    with open("file", "a") as file:
        file.write("x")
    after = os.stat("file")
    os.chmod("folder", 0o2755)
    os.mkdir("folder/new")
    return (before.st_mtime_ns, before.st_atime_ns, after.st_mtime > before.st_mtime,
            oct(before.st_mode), oct(after.st_mode), oct(os.stat("folder/new").st_mode),
            after.st_uid == os.getuid(), attempt(os.chown, "file", 0, 0))


PROBES = [hard_links, renames, unlinked_but_open, nameless_file,
          read_only_file_is_written_through_its_descriptor, shared_mapping, locks, xattrs,
          sparse_file, fifos_and_sockets, any_byte_in_a_name, listing_while_changing, inotify,
          times_and_modes]

if __name__ == "__main__":
    for top in sys.argv[1:]:
        results = {}
        for probe in PROBES:
            os.chdir(Path(top, probe.__name__))
            results[probe.__name__] = probe()
        print(json.dumps(results))
