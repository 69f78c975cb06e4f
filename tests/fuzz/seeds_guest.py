"""The seeds of the targets whose input is a list of steps. See seeds.py."""
import struct

NAMES = ["a", "b", "d", "e", "f", "l", "big", "hidden", ".env", "pipe", "", ".", "..", "../outside",
         "l/f", "/", ".git", "user.a", "trusted.b", "user.", "user.scant.requests",
         "escapes", "AGENTS.md", "Makefile", "trusted.scant.clock", "trusted.scant.wanted"]
FILE, FOLDER, LINK, FIFO = 8, 0x14, 10, 1  # as tree_mode reads them


def steps(*items):
    """Numbers as input_edgy reads them, names as tree_name does, and bytes as they are."""
    def encode(item):
        if isinstance(item, str):
            return bytes([NAMES.index(item)])
        if isinstance(item, tuple):
            return steps(*item)
        if isinstance(item, bytes):
            return item
        if item < 0xe0:
            return bytes([item])
        if item < 1 << 16:
            return struct.pack("<BH", 0xf0, item)
        return struct.pack("<BI", 0xf8, item) if item < 1 << 32 else struct.pack("<BQ", 0xfc, item)
    return b"".join(map(encode, items))


def scribbles(step, queue):
    """Offers a plain chain and an indirect one."""
    first = 32 * queue
    return ((step, 0, first, 0x1000, 64, 1, 1), (step, 0, first + 1, 0x2000, 0x2001, 2, 0),
            (step, 0, first + 2, 16 * first, 32, 4, 0), (step, 1, queue, 0), (step, 1, queue, 2))


def mmio():
    for device, queue in (0, 2), (1, 0), (2, 1), (2, 0), (3, 1), (4, 1):
        yield steps(device, (3, device % 2), scribbles(5, queue), (4, queue), (2, 0x70 // 4, 0))
    yield steps(1, *((0, at, 0, 3) for at in (0, 4, 8, 0x10, 0x34, 0x44, 0x60, 0xb0, 0x100)))
    yield from (steps(0, (3, 8, 3)), steps(0, (3, 14, (1 << 32) + 0x5ff0)))
    yield steps(1, (3, 0), (5, 0, 0, 0x1000, 8, 1, 0), (5, 1, 0, 0), (4, 0), (2, 0x38 // 4, 4))


def vhost_user():
    def message(kind, *words, fds=()):
        return 1, kind, 1, len(words), words, len(fds), fds
    for device in range(5):
        yield steps(device, message(1), message(2, 3 << 28), message(15), message(3),
                    message(24, 8 << 32, 0, 0), message(5, 1, 0, 0x6000, 0x10000, 0, fds=(0,)),
                    message(8, 8 << 32), message(10, 0),
                    message(9, 0, 0x10000, 0x10180, 0x10100, 0),
                    message(12, 0, fds=(1,)), message(13, 0, fds=(1,)), scribbles(0, 0), 2,
                    message(11, 0))


def blk():
    yield steps(b"\xff", (1, 16, 2, 0x21), (0, 0, 6, 0x13), (1, 80, 34, 0), (0, 64, 40, 0x77))
    yield steps(1, (4, 0, 0, 0), (0, 1, 1, 0), (0, 1 << 63, 1, 0), (1, 632, 2, 0))


def vsock():
    def packet(operation, length=0, port=0, source=0, window=1 << 18):
        return 0, operation, port, source, length, window, 0, 0x12
    buffers = 3, 4096, 0x11, 7
    yield steps(0, buffers, packet(1), packet(5, 9), (2, 1, 0, 9), (2, 0, 0, 5000), packet(7),
                packet(4, 2), (2, 3, 0), packet(4, 3))
    yield steps(1, buffers, (2, 6, 0), packet(2, port=4), packet(5, 1, port=4), (2, 4, 0),
                packet(5, 1, port=4), packet(3, port=4), packet(1, port=3))
    yield steps(0, buffers, packet(1), packet(5, 250000), packet(5, 99999), (2, 1, 0, 1 << 18))


def fuse():
    def look(folder, name):
        return 1, folder, name, 0

    def write(node, offset, size):
        return 16, node, offset, size, 0, 0x21

    def resize(node, size):
        return 4, node, 8, size, 0, 0, 0, 0, 0, 0, 0, 0

    def allocate(node, offset, size, mode):
        return 43, node, offset, size, mode, 0
    create, cap = (8, 1, FILE, 0, "a", 0), 3 << 19
    yield steps(0, (26, 0, 7, 38, 0, 1, 0), (44, 1, 0, 4096, 0), (28, 1, 0, 99, 0), (17, 1, 0),
                (3, 1, 0))
    yield steps(0, look(1, "f"), (15, 2, 0, 9, 0), write(2, 2, 5), (46, 2, 0, 3, 0), (20, 2, 0),
                (13, 1, 2, "b", 0), (10, 1, "f", 0), (10, 1, "b", 0), (2, 2, 9, 0))
    yield steps(2, look(1, "d"), (9, 1, FOLDER, "a", 0), (12, 1, 3, "d", "b", 0), look(2, "e"),
                (45, 2, 1, 2, "f", "l", 0), (11, 2, "e", 0), (42, 0, 2, 4, 1, 2, 1, 0))
    yield steps(0, (6, 1, "a", "../outside", 0), (5, 2, 0), look(1, "l"), (5, 3, 0), look(3, "f"),
                look(1, ".."), look(1, "hidden"), (8, 1, FIFO, 0, "b", 0), (51, 1, FILE, 0))
    yield steps(1, create, (21, 2, 9, 0, "user.a", 0), (22, 2, 9, "user.a", 0), (23, 2, 99, 0),
                (24, 2, "user.a", 0), write(2, 0, 30000), write(2, 30000, 9000), resize(2, 1))
    yield steps(0, (21, 1, 8, 0, "trusted.scant.clock", 0), (22, 1, 99, "trusted.scant.wanted", 0))
    yield steps(4, look(1, "big"), write(2, 0, 1), write(2, 9, 1), (10, 1, "big", 0), (2, 2, 1, 0))
    yield steps(0, look(1, "f"), 63, (15, 2, 0, 9, 0), (3, 2, 0), (2, 2, 1, 0), look(1, "f"),
                (4, 3, 0xfff, 2, 1, 1, 1, 1, 0x38, 5, 5, 0), (16, 3, 0, 1, 4, 0), (15, 3, 0, 9, 0))
    yield steps(0, create, write(2, 0, 9), (12, 1, 1, "f", "a", 0), (2, 2, 1, 0),
                (45, 1, 1, 1, "d", "a", 0), (9, 1, FOLDER, "b", 0), (12, 1, 4, "b", "e", 0),
                (2, 4, 1, 0), (12, 1, 5, "d", "b", 0), (11, 1, "d", 0))
    yield steps(0, *(((51, 1, FILE, 0), write(node, 0, 1)) for node in range(2, 36)),
                (15, 2, 0, 9, 0))
    # Blocks reserved past a file's end were taken to cover its holes, which let it outgrow the cap.
    yield steps(0, create, allocate(2, 1 << 40, cap, 1),
                resize(2, cap), allocate(2, 0, cap, 0), resize(2, 2 * cap),
                allocate(2, cap, cap, 0))


def journal():
    def host(node, folder, name):
        return 2, node, folder, name, 0
    yield steps(0, (3, 2, FILE, ""), (7, 2), (4, 2, 1, "a"), host(3, 1, "f"), (7, 3), (6, 3, 0x10))
    yield steps(2, host(5, 1, "d"), (5, 5, 1, "b", 0, 1, "d"), host(6, 5, "f"), (4, 0, 5, "f"))
    yield steps(4, (3, 5, LINK, "../outside"), (4, 5, 1, "a"), (3, 6, FOLDER, ""), (8, 6))
    yield steps(2, host(5, 1, "l"), (3, 6, FOLDER, ""), (4, 6, 1, "l"), (3, 2, FILE, ""),
                (4, 2, 6, "f"))
    yield steps(0, (3, 4, FILE, ""), (7, 4), (4, 4, 1, ".env"), (0, 4, 1, 10, bytes(10)))
    yield steps(4, (9, 0, 0, "a", "", FILE), (9, 0, FOLDER, "f", "", 0), (10, 2), host(5, 1, "f"),
                (4, 0, 1, "f"))
    yield steps(4, (9, 0, LINK, "a", "f", 0), (10, 1))
    yield steps(3, (9, 2, FILE, "a", "", 0), (9, 0, FILE, "l/f", "f", 0), (10, 2))


def agent():
    def sized(step, *items):
        return step, len(steps(*items)), items
    start = 4, 5
    yield steps(0, start, sized(0, 66, 0, b"name\0a\x1b.test"), sized(0, 67, 1),
                sized(0, 64, 1, bytes(12)))
    yield steps(1, 5, 4, 4, sized(1, struct.pack("<III", 65, 0, 2)), sized(1, b"no"))
    yield steps(0, start,
                sized(3, b"[ 1.0] Kernel panic - not syncing: memory\nreboot: System halted\n"))
    yield steps(0, sized(3, b"init failed: x\r\n"), sized(2, 5, b"\n"), sized(2, 3, b"\n"))
    yield steps(0, start, (6, 0), (6, 1), (6, 2), sized(2, 2, b"disk\nfull"))
    yield steps(0, start, sized(2, 4, b"read\na/\x1b[2J\xff"))

    def event(kind, number, *texts):
        body = b"".join(text + b"\0" for text in texts)
        return struct.pack("<HHIII", kind, 0, 1, number, len(body)) + body
    program = event(1, 0, b"/usr/bin/node", b"/work", b"node", b"/usr/bin/npm")
    for bait in 1, 2:
        yield steps(bait, start, sized(0, 68, 0, program, *(event(5, n) for n in range(4))))
    yield steps(2, start, sized(0, 68, 0, program, event(3, 0, b"a.test"), event(7, 0, b"f"),
                                event(4, 80, b"tcp", b"192.0.2.1", b""), event(8, 3),
                                event(6, 0, b"/etc/crontab", b"cron", b"\x1b"), event(2, 1)))
