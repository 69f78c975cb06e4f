"""A guest that sends what Linux never would gets an error or is stopped, and that is all."""
import errno
import os
import platform
import shutil
import struct

import pytest

from harness import BUILD, IN_RIG
from raw_guest import (AGREED, BALLOON, BUFFERS, DESCRIPTORS, DISK, DRIVER_OK, FIRST_DEVICE, HALT,
                       INDIRECT, MEMORY, NEXT, QUEUE_SIZE, RESET, SIZE, STATUS, STORE, USED, VSOCK,
                       WORKSPACE, WRITE, Device, Script, descriptors, shown)
from trees import survey

pytestmark = [
    pytest.mark.kvm,
    pytest.mark.skipif(not IN_RIG, reason="hostile guests run only in the rig"),
    pytest.mark.skipif(platform.machine() != "x86_64", reason="the raw guest is x86-64 code"),
]

SECRET = b"not for the guest"
LOOKUP, SYMLINK, MKDIR, UNLINK, RENAME, READ, WRITE_FILE, MKNOD = 1, 6, 9, 10, 12, 15, 16, 8
REQUEST, RESPONSE, RST, DATA, CREDIT = 1, 2, 3, 5, 6
AGENT_PORT = 1024


@pytest.fixture(scope="module")
def installation(tmp_path_factory):
    """A scant whose kernel is the raw guest. The programs find their files beside them."""
    top = tmp_path_factory.mktemp("raw")
    libexec = top / "src/libexec"
    (libexec / "boot").mkdir(parents=True)
    shutil.copy(BUILD / "scant", top)
    for name in "scant-vmm", "scant-review", "nothing.img":
        shutil.copy(BUILD / "src/libexec" / name, libexec)
    shutil.copy(BUILD / "tests/raw/guest", libexec / "boot/kernel")
    return top


@pytest.fixture
def play(scant, installation):
    """Runs a script to the end that it names, and checks that no file of the host has changed."""
    scant.program = installation / "scant"
    (scant.root / "secret").write_bytes(SECRET)
    (scant.workspace / "file").write_text("mine")
    (scant.workspace / "out").symlink_to("..")

    def host_files():
        return {path: (path.lstat().st_ctime_ns, path.lstat().st_size)
                for path in [scant.root / "secret", scant.workspace, *scant.workspace.iterdir()]}

    def run(script, end, status, *needs):
        script.step(end)
        (installation / "src/libexec/boot/initramfs").write_bytes(script.steps)
        before = host_files()
        log = scant.run("--image", "nothing", "--no-template", "--verbose", *needs, "--", "true",
                        status=status).stderr
        assert host_files() == before
        assert sorted(os.listdir(scant.root)) == ["home", "secret", "state", "work"]
        return log
    return run


@pytest.fixture
def trips(scant, play):
    def check(script, words):
        """The guest waits for ever, so only the switch can end the run."""
        assert words in play(script, HALT, 124)
        assert scant.records()[-1]["stop"]["reason"] == "device"
    return check


@pytest.fixture
def answers(play):
    def run(script, *needs):
        """The VMM must serve the whole script, and see the guest reset itself."""
        log = play(script, RESET, 125, *needs)
        assert "the guest shut itself down" in log
        return shown(log)
    return run


TABLE = BUFFERS + 0x100000
CHAINS = {
    "loop": (DISK, [(BUFFERS, 16, NEXT, 1), (BUFFERS, 16, NEXT, 0)], "a chain loops"),
    "empty loop": (VSOCK, [(BUFFERS, 0, NEXT, 0)], "a chain loops"),
    "out of the table": (WORKSPACE, [(BUFFERS, 16, NEXT, QUEUE_SIZE)], "leads out of its table"),
    "past memory": (DISK, [(MEMORY - 8, 16, 0, 0)], "lies outside memory"),
    "wrapping": (BALLOON, [(2**64 - 4096, 8192, WRITE, 0)], "lies outside memory"),
    "at a device": (WORKSPACE, [(FIRST_DEVICE, 64, WRITE, 0)], "lies outside memory"),
    "out of order": (DISK, [(BUFFERS, 1, WRITE | NEXT, 1), (BUFFERS, 16, 0, 0)],
                     "follows a writable"),
    "nested": (DISK, [(TABLE, 16, INDIRECT, 0)], "an indirect table is nested"),
    "all memory five times": (DISK, [(0, MEMORY, WRITE | NEXT, n + 1) for n in range(5)],
                              "too large"),
    "no header": (VSOCK, [(BUFFERS, 43, 0, 0)], "shorter than its header"),
}


@pytest.mark.parametrize("case", CHAINS)
def test_a_malformed_chain_trips_the_switch(trips, case):
    number, rows, words = CHAINS[case]
    script = Script()
    script.copy(TABLE, descriptors((TABLE, 16, INDIRECT, 0)))
    Device(script, number).start()[0 if number == DISK else 1].offer(*rows)
    trips(script, words)


def test_offering_more_than_the_queue_holds_trips_the_switch(trips):
    script = Script()
    Device(script, BALLOON).start()[0].offer((BUFFERS, 4, 0, 0), count=QUEUE_SIZE + 1)
    trips(script, "more chains are offered")


START = STATUS, AGREED | DRIVER_OK
SETTINGS = {
    "moved when running": ([START, (DESCRIPTORS, 0)], "changed after it had started"),
    "resized when running": ([START, (SIZE, 256)], "changed after it had started"),
    "ring past memory": ([(USED, MEMORY - 8), START], "misaligned or outside memory"),
    "odd size": ([(SIZE, 3), START], "not a power of two"),
    "reset and restarted": ([START, (STATUS, 0), START], "started a second time"),
}


@pytest.mark.parametrize("case", SETTINGS)
def test_a_malformed_setting_trips_the_switch(trips, case):
    writes, words = SETTINGS[case]
    script = Script()
    disk = Device(script, DISK)
    for register, value in writes:
        disk.write(register, value)
    trips(script, words)


def test_overlapping_buffers_and_stray_accesses_harm_only_the_guest(answers):
    script = Script()
    queue = Device(script, DISK).start()[0]
    for sector in 0, 2**63, 1:
        script.show(queue.ask(struct.pack("<IIQ", 0, 0, sector), 4097) + 4096, 1)
    # Two blocks are read into one buffer, which also holds the request and the status.
    shared = script.place(struct.pack("<IIQ", 0, 0, 8) + b"\xff" * 4080)
    queue.offer((shared, 16, NEXT, 1), (shared, 4096, WRITE | NEXT, 2),
                (shared, 4096, WRITE | NEXT, 3), (shared, 1, WRITE, 0))
    queue.wait()
    script.show(shared, 1)
    # The status of a request of no known type lands on the descriptor that named it.
    queue.offer((script.place(struct.pack("<IIQ", 99, 0, 0)), 16, NEXT, 1),
                (queue.table + 16, 1, WRITE, 0))
    queue.wait()
    script.show(queue.table + 16, 1)
    for address in FIRST_DEVICE + 0xffe, FIRST_DEVICE + 0x4000, MEMORY:
        script.step(STORE, address, 2**32 - 1)
    script.show(MEMORY, 1)
    assert answers(script) == [b"\0", b"\1", b"\1", b"\0", b"\2", b"\xff"]


def test_fuse_requests_reach_nothing_outside_the_workspace(answers):
    script = Script()
    queue = Device(script, WORKSPACE).start()[1]
    expected = []

    def ask(error, opcode, node, body, length=0):
        header = struct.pack("<IIQQ16x", length or 40 + len(body), opcode, 7, node)
        reply = queue.ask(header + body, 256)
        script.show(reply + 4, 4)
        expected.append(struct.pack("<i", -error))
        return reply + 16

    ask(0, LOOKUP, 1, b"file\0")
    script.show(ask(0, READ, 2, struct.pack("<QQI20x", 0, 0, 99)), 4)
    expected.append(b"mine")
    for name in b"..\0", b"../secret\0", b"out/secret\0", b"/\0", b"\0", b"file":
        ask(errno.EINVAL, LOOKUP, 1, name)
        ask(errno.EINVAL, UNLINK, 1, name)
        ask(errno.EINVAL, MKNOD, 1, struct.pack("<I12x", 0o100644) + name)
        ask(errno.EINVAL, MKDIR, 1, struct.pack("<I4x", 0o755) + name)
        ask(errno.EINVAL, RENAME, 1, struct.pack("<Q", 1) + b"file\0" + name)
    # Symlinks, the host's and its own, used as if they were what they point to.
    ask(0, LOOKUP, 1, b"out\0")
    ask(errno.ENOTDIR, LOOKUP, 3, b"secret\0")
    ask(0, SYMLINK, 1, b"link\0../secret\0")
    ask(errno.EINVAL, READ, 4, struct.pack("<QQI20x", 0, 0, 99))
    ask(errno.EINVAL, WRITE_FILE, 4, struct.pack("<QQI20x", 0, 0, 1) + b"x")
    # False nodes, lengths and offsets.
    ask(errno.ESTALE, LOOKUP, 2**64 - 1, b"file\0")
    ask(errno.EINVAL, LOOKUP, 1, b"file\0", length=2**32 - 1)
    ask(errno.EINVAL, WRITE_FILE, 2, struct.pack("<QQI20x", 0, 0, 2**32 - 1) + b"x")
    ask(errno.EFBIG, WRITE_FILE, 2, struct.pack("<QQI20x", 0, 2**63, 1) + b"x")
    ask(errno.ENOSYS, 2**32 - 1, 1, b"")
    ask(0, WRITE_FILE, 2, struct.pack("<QQI20x", 0, 0, 6) + b"staged")
    assert answers(script) == expected


def test_no_fuse_request_changes_a_mount(scant, answers):
    (scant.home / "file").write_text("kept")
    (scant.home / "folder").mkdir()
    (scant.home / ".env").write_bytes(SECRET)
    before = survey(scant.home)
    script = Script()
    queue = Device(script, WORKSPACE).start()[1]
    expected = []
    hall, workspace, top, file = 1, 1 << 56 | 1, 2 << 56 | 1, 2 << 56 | 2

    def ask(error, opcode, node, body):
        reply = queue.ask(struct.pack("<IIQQ16x", 40 + len(body), opcode, 7, node) + body, 256)
        script.show(reply + 4, 4)
        expected.append(struct.pack("<i", -error))
        return reply + 16

    for node, name, found in (hall, b"1\0", top), (top, b"file\0", file), (top, b".env\0", 0):
        script.show(ask(0, LOOKUP, node, name), 8)
        expected.append(struct.pack("<Q", found))
    setattr_, rmdir, link, setxattr, fallocate, tmpfile = 4, 11, 13, 21, 43, 51
    for opcode, node, body in [
            (WRITE_FILE, file, struct.pack("<QQI20x", 0, 0, 1) + b"x"),
            (setattr_, file, struct.pack("<I84x", 1)), (setattr_, file, struct.pack("<I84x", 8)),
            (fallocate, file, struct.pack("<QQQI4x", 0, 0, 4, 3)),
            (setxattr, file, struct.pack("<II", 1, 0) + b"user.x\0x"),
            (MKNOD, top, struct.pack("<I12x", 0o100644) + b"new\0"),
            (tmpfile, top, struct.pack("<4xI8x", 0o644)), (SYMLINK, top, b"new\0file\0"),
            (MKDIR, top, struct.pack("<I4x", 0o755) + b"new\0"),
            (UNLINK, top, b"file\0"), (rmdir, top, b"folder\0"),
            (link, top, struct.pack("<Q", file) + b"new\0"),
            (RENAME, top, struct.pack("<Q", top) + b"file\0new\0")]:
        ask(errno.EROFS, opcode, node, body)
    ask(errno.EXDEV, link, workspace, struct.pack("<Q", file) + b"new\0")
    ask(errno.EXDEV, RENAME, top, struct.pack("<Q", workspace) + b"file\0new\0")
    ask(errno.EXDEV, RENAME, workspace, struct.pack("<Q", top) + b"file\0new\0")
    ask(errno.EPERM, RENAME, hall, struct.pack("<Q", workspace) + b"1\0new\0")
    ask(errno.ESTALE, LOOKUP, 3 << 56 | 1, b"file\0")
    assert answers(script, "--mount", f"{scant.home}:/data") == expected
    assert survey(scant.home) == before


class Socket:
    """The guest's side of vsock. The host can send a packet only when show_next lets it."""

    def __init__(self, script):
        self.script = script
        self.incoming, self.outgoing, _ = Device(script, VSOCK).start()

    def send(self, operation, data=b"", port=AGENT_PORT, source=1, length=0, window=0, taken=0,
             filling=0):
        size = len(data) + filling
        packet = struct.pack("<QQIIIHHIII", 3, 2, source, port, length or size, 1, operation, 0,
                             window, taken) + data
        self.outgoing.offer((self.script.place(packet, 44 + size), 44 + size, 0, 0))
        self.outgoing.wait()

    def show_next(self):
        """Shows the length, the type and the operation."""
        packet = self.script.place(size=64)
        self.incoming.offer((packet, 64, WRITE, 0))
        self.incoming.wait()
        self.script.show(packet + 24, 8)


def test_forged_vsock_credit_costs_only_the_guest_its_connection(answers):
    script = Script()
    socket = Socket(script)
    socket.send(REQUEST, port=22)
    socket.show_next()
    socket.send(REQUEST)
    # The answer, and the host's calls for the command's three streams. No data, with no window.
    for _ in range(4):
        socket.show_next()
    # It claims a window of 4 GiB, and to have taken 2 GiB that were never sent.
    socket.send(CREDIT, window=2**32 - 1, taken=2**31)
    socket.show_next()
    # More than the host's window at once, and then a length with no data behind it.
    socket.send(DATA, filling=(256 << 10) + 1)
    socket.show_next()
    socket.send(REQUEST, source=2)
    socket.show_next()
    socket.send(DATA, source=2, length=1000)
    socket.show_next()
    assert [struct.unpack("<I2xH", packet) for packet in answers(script)] == [
        (0, RST), (0, RESPONSE), *[(0, REQUEST)] * 3, (20, DATA), (0, RST), (0, RESPONSE), (0, RST)]


FRAMES = {
    "oversized": (struct.pack("<III", 66, 0, 2**32 - 1), "an oversized frame"),
    "unknown": (struct.pack("<III", 4, 0, 0), "a misshapen frame"),
    "false exit": (struct.pack("<III12x", 64, 99, 12), "an exit that cannot be"),
}


@pytest.mark.parametrize("case", FRAMES)
def test_a_malformed_frame_on_the_agent_channel_trips_the_switch(trips, case):
    frame, words = FRAMES[case]
    script = Script()
    socket = Socket(script)
    socket.send(REQUEST)
    socket.show_next()
    socket.send(DATA, frame)
    trips(script, words)
