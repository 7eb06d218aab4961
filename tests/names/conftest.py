import json
from collections import defaultdict
from decimal import Decimal

import pytest
import torch

from foothill import _C


@pytest.fixture(autouse=True)
def chip_limits():
    """These names are for unchanged libraries, so they have to work under the default limits."""
    _C.set_limit_mode("error")
    yield
    _C.set_limit_mode("off")
    torch.npu.synchronize()


class Trace:
    """A Chrome trace, read as a viewer reads it."""

    def __init__(self, path):
        self.events = json.loads(path.read_text(), parse_float=Decimal)
        labels = {e["pid"]: e["args"]["labels"] for e in self.named("process_labels")}
        threads = {(e["pid"], e["tid"]): e["args"]["name"] for e in self.named("thread_name")}
        self.rows = defaultdict(list)
        lanes = defaultdict(list)
        for event in self.events:
            if event["ph"] in "Xi":
                event["start"] = Decimal(event["ts"])
                event["end"] = event["start"] + event.get("dur", 0)
                assert f"{float(event['ts']):.3f}" == event["ts"], "a viewer would round this"
                place = event["pid"], event["tid"]
                self.rows[labels[event["pid"]], threads[place]].append(event)
                lanes[place].append(event)
        for lane in lanes.values():
            for a in lane:
                assert not any(a["start"] < b["start"] < a["end"] < b["end"] for b in lane)

    def named(self, name):
        return [event for event in self.events if event["name"] == name]

    def names(self, category):
        return [event["name"] for event in self.events if event.get("cat") == category]

    def names_by_row(self, category):
        rows = {
            row: [e["name"] for e in self.rows[row] if e["cat"] == category] for row in self.rows
        }
        return {row: names for row, names in rows.items() if names}


@pytest.fixture
def trace_of(tmp_path):
    """Reads a trace from a file, or from a profile."""

    def read(source):
        if hasattr(source, "export_chrome_trace"):
            source.export_chrome_trace(tmp_path / "trace.json")
            source = tmp_path / "trace.json"
        return Trace(source)

    return read
