"""Writes scripts for tests/raw/guest.S, which speaks virtio with no kernel in between."""
import re
import struct

STORE, COPY, AWAIT, SHOW, HALT, RESET = range(6)
DISK, VSOCK, WORKSPACE, BALLOON = range(4)
QUEUE_COUNTS = {DISK: 1, VSOCK: 3, WORKSPACE: 2, BALLOON: 3}
MEMORY = 256 << 20
FIRST_DEVICE = 0xd0000000
BUFFERS = 0x1000000

# From the virtio specification: registers, bits of the status, and flags of a descriptor.
FEATURES, FEATURES_PAGE, SELECT, SIZE, READY, NOTIFY = 0x20, 0x24, 0x30, 0x38, 0x44, 0x50
STATUS, DESCRIPTORS, AVAILABLE, USED = 0x70, 0x80, 0x90, 0xa0
AGREED, DRIVER_OK = 11, 4
NEXT, WRITE, INDIRECT = 1, 2, 4
QUEUE_SIZE = 16


def descriptors(*rows):
    """Each row is an address, a length, flags and the next one's index."""
    return b"".join(struct.pack("<QIHH", *row) for row in rows)


class Script:
    def __init__(self):
        self.steps = b""
        self.free = BUFFERS

    def step(self, kind, address=0, number=0):
        self.steps += struct.pack("<III", kind, address, number)

    def copy(self, address, data):
        self.step(COPY, address, len(data))
        self.steps += data

    def place(self, data=b"", size=0):
        """Returns the address of a new buffer."""
        address = self.free
        self.free += (max(len(data), size) + 63) // 64 * 64
        self.copy(address, data)
        return address

    def show(self, address, size):
        self.step(SHOW, address, size)


class Queue:
    def __init__(self, device, index):
        self.device, self.script, self.index = device, device.script, index
        self.table, self.available, self.used = (self.script.place(size=256) for _ in range(3))
        self.offered = 0

    def offer(self, *rows, count=1):
        self.script.copy(self.table, descriptors(*rows))
        slot = self.available + 4 + 2 * (self.offered % QUEUE_SIZE)
        self.script.copy(slot, bytes(2))
        self.offered += count
        self.script.step(STORE, self.available, self.offered << 16)
        self.device.write(NOTIFY, self.index)

    def wait(self):
        self.script.step(AWAIT, self.used + 2, self.offered)

    def ask(self, request, room):
        """Sends a well-formed chain and waits for it. Returns the reply's address."""
        reply = self.script.place(size=room)
        self.offer((self.script.place(request), len(request), NEXT, 1), (reply, room, WRITE, 0))
        self.wait()
        return reply


class Device:
    """Is set up as far as DRIVER_OK, which `start` sets."""

    def __init__(self, script, number):
        self.script, self.base = script, FIRST_DEVICE + 0x1000 * number
        self.queues = [Queue(self, index) for index in range(QUEUE_COUNTS[number])]
        self.write(FEATURES, 1 << 28)  # indirect descriptors
        self.write(FEATURES_PAGE, 1)
        self.write(FEATURES, 1)  # version 1
        self.write(STATUS, AGREED)
        for queue in self.queues:
            for register, value in [(SELECT, queue.index), (SIZE, QUEUE_SIZE),
                                    (DESCRIPTORS, queue.table), (AVAILABLE, queue.available),
                                    (USED, queue.used), (READY, 1)]:
                self.write(register, value)

    def write(self, register, value):
        self.script.step(STORE, self.base + register, value)

    def start(self):
        self.write(STATUS, AGREED | DRIVER_OK)
        return self.queues


def shown(log):
    """The bytes of each SHOW step, from what scant --verbose printed."""
    digits = str.maketrans("abcdefghijklmnop", "0123456789abcdef")
    return [bytes.fromhex(line.translate(digits))
            for line in re.findall(r"guest: =([a-p]+)$", log, re.M)]
