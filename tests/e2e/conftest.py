"""Fixtures and marks for the end-to-end tests, which drive build/scant with real VMs.

SCANT_TEST_ENGINE names the engine, qemu by default. tools/test runs the suite on that and on kvm;
test_libvirt.py repeats a part of it on libvirt.
"""
import itertools
import os
import platform
import signal

import pytest

from harness import ENGINE, IN_RIG, PATIENCE, Scant

pytest_plugins = ["libvirt_support"]

MARKS = {
    "quick": "part of `tools/test --quick`",
    "slow": "runs only with `tools/test --slow`",
    "slow_in_rig": "counts as slow where KVM has to be emulated",
    "once": "does not depend on the engine, so it runs only in the pass on qemu",
    "kvm": "is about the kvm engine alone, so it runs only in that pass",
    "arm64": "is about arm64 alone, so it runs only on such a host",
}


def pytest_addoption(parser):
    parser.addoption("--claims", metavar="FOLDER",
                     help="share the tests with each other pytest that is given this empty folder")
    parser.addoption("--worker", metavar="NAME", default="pytest",
                     help="what this pytest's links in that folder point to")


def pytest_configure(config):
    # A shell's & and nohup leave these ignored, and scant would inherit that.
    for number in (signal.SIGINT, signal.SIGQUIT, signal.SIGHUP):
        if signal.getsignal(number) == signal.SIG_IGN:
            signal.signal(number, lambda *_: None)
    for name, meaning in MARKS.items():
        config.addinivalue_line("markers", f"{name}: {meaning}")


def pytest_itemcollected(item):
    if IN_RIG and item.get_closest_marker("slow_in_rig"):
        item.add_marker("slow")


@pytest.hookimpl(trylast=True)
def pytest_collection_modifyitems(items):
    if platform.machine() != "aarch64":
        items[:] = [item for item in items if not item.get_closest_marker("arm64")]
    other_pass = "once" if ENGINE == "kvm" else "kvm"
    items[:] = [item for item in items if not item.get_closest_marker(other_pass)]


def claimed(items, option):
    """By symlink, which is atomic between this machine and emulated hosts too."""
    for number, item in enumerate(items):
        try:
            os.symlink(option.worker, f"{option.claims}/{number}")
        except FileExistsError:
            continue
        yield item
    yield None


def pytest_runtestloop(session):
    if not session.config.option.claims or session.testsfailed:
        return None
    for item, following in itertools.pairwise(claimed(session.items, session.config.option)):
        session.config.hook.pytest_runtest_protocol(item=item, nextitem=following)
    return True


@pytest.hookimpl(tryfirst=True)
def pytest_runtest_setup(item):
    """Fails a test that hangs, so that the others still run. The alarm repeats, and is left on,
    since what cleans up after the test, or after all of them, may wait for the same thing."""
    signal.signal(signal.SIGALRM, lambda *_: pytest.fail("the test hangs"))
    limit = 0 if item.get_closest_marker("slow") else 2 * PATIENCE
    signal.setitimer(signal.ITIMER_REAL, limit, PATIENCE / 20)


@pytest.fixture
def scant(tmp_path, request):
    """scant with an empty workspace, state folder and home. No process may outlive the test."""
    instance = Scant(tmp_path)
    if ENGINE == "libvirt":
        request.getfixturevalue("libvirtd").serve(instance)
    yield instance
    instance.close()
