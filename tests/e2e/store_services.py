"""Run by tests/fixtures/make-services.sh. test_stored_formats.py opens what this keeps."""
import json
import os
from pathlib import Path

from serve_support import Served

pytest_plugins = ["door_support", "fleet_support"]


def test_a_fleet_and_a_server_store_their_work(scant, api):
    api.launch([{"name": "first", "command": "echo stored; exit 3"}, {"command": "echo later"}])
    api.run_pod(0)
    served = Served(scant, manifest={})
    box = served.create(metadata={"kept": "yes"})
    served.api("POST", f"/sandboxes/{box.id}/pause", status=204)
    (entry,) = scant.state.glob("served/*/*")
    assert len(api.maps("result")) == 1
    Path(os.environ["FIXTURE"]).write_text(json.dumps(
        {"cluster": api.objects, "sandbox": json.loads(entry.read_text())}, indent=1) + "\n")
