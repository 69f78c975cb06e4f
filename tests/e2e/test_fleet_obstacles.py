"""What the operator sees of a fleet or a drill whose pods do not come."""
import signal

import pytest

from harness import wait_until

pytest_plugins = ["door_support", "fleet_support"]
pytestmark = pytest.mark.once


def refuse_pods(api):
    api.objects["events"] = {text: {"metadata": {}, "lastTimestamp": time, "message": text}
                             for time, text in (("2020-01-02T00:00:00Z", "over\33[2Jquota"),
                                                ("2020-01-01T00:00:00Z", "an older cause"))}


def start_drill(api, nodes):
    drill = api.fleet("drill", "--pod-image", "image", "--emulator", spawn=True)
    wait_until(lambda: api.objects.get("daemonsets"), "the drill has made its DaemonSet")
    (work,) = api.objects["daemonsets"].values()
    work["status"] = {"observedGeneration": 1, "desiredNumberScheduled": nodes}
    return drill


def test_ps_and_a_waiting_report_say_why_no_pod_is_at_work(api):
    def said():
        return [api.fleet("ps", *name, "--json").stderr for name in ([], ["own"])]

    api.launch([{"command": "true"}])
    assert said() == ["", ""]
    refuse_pods(api)
    for text in said():
        assert "refused a pod at 2020-01-02" in text and "quota" in text and "\33" not in text
    report = api.fleet("report", "own", "--wait", spawn=True)
    assert b"0 of 1 done" in report.stderr.readline() and b"quota" in report.stderr.readline()
    api.objects["pods"] = {"pod": {
        "metadata": {"labels": {"scant/fleet": "own", "scant/part": "pod"}},
        "status": {"containerStatuses": [
            {"name": "scant", "state": {"waiting": {"message": "no such image"}}}]}}}
    assert b"a pod cannot start: no such image" in report.stderr.readline()
    api.objects["jobs"]["scant-own"]["status"] = {"ready": 1}
    assert said() == ["", ""]


@pytest.mark.parametrize("stop", [signal.SIGINT, signal.SIGTERM])
def test_a_drill_names_a_refusal_and_removes_its_objects_when_interrupted(api, stop):
    refuse_pods(api)
    drill = start_drill(api, nodes=1)
    assert b"quota" in drill.stderr.readline()
    drill.send_signal(stop)
    assert drill.wait() == -stop
    assert [kind for kind, items in api.objects.items() if items] == ["events"]


def test_a_drill_that_no_node_takes_does_not_pass(api):
    drill = start_drill(api, nodes=0)
    assert b"no node takes" in drill.stderr.read() and drill.wait() == 125
    assert not any(api.objects.values())
