"""Counts what a rig's clock prices too low, by the host kernel's tracepoints. They are those of
the whole host, so this is only for a rig, where nothing else runs."""
import contextlib
import ctypes
import os
import struct
import subprocess
from collections.abc import Iterator
from pathlib import Path

POSSIBLE = "SCANT_RIG" in os.environ and os.uname().machine == "x86_64"
TRACING = Path("/sys/kernel/tracing")
EVENTS = {"exits": "kvm/kvm_exit", "second-level faults": "kvm/kvm_page_fault",
          "interrupts": "kvm/kvm_inj_virq", "system calls": "raw_syscalls/sys_enter"}
PERF_EVENT_OPEN, PERF_TYPE_TRACEPOINT, ATTRIBUTES_SIZE = 298, 2, 64


def open_counter(event: str) -> int:
    number = int((TRACING / "events" / event / "id").read_text())
    attributes = struct.pack("IIQ48x", PERF_TYPE_TRACEPOINT, ATTRIBUTES_SIZE, number)
    fd: int = ctypes.CDLL(None, use_errno=True).syscall(PERF_EVENT_OPEN, attributes, -1, 0, -1, 8)
    if fd < 0:
        raise OSError(ctypes.get_errno(), f"count {event}")
    return fd


@contextlib.contextmanager
def counting() -> Iterator[dict[str, int]]:
    """The result is filled in when the block ends. Counting slows the host, so time nothing."""
    if not (TRACING / "events").exists():
        subprocess.run(["mount", "-t", "tracefs", "tracefs", TRACING], check=True)
    counters = {name: open_counter(event) for name, event in EVENTS.items()}

    def read() -> dict[str, int]:
        return {name: struct.unpack("Q", os.read(fd, 8))[0] for name, fd in counters.items()}

    counts: dict[str, int] = {}
    try:
        before = read()
        yield counts
        counts.update({name: count - before[name] for name, count in read().items()})
    finally:
        for fd in counters.values():
            os.close(fd)
