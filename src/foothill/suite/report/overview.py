"""The facts at the top of a report, and the JSON summary."""

from __future__ import annotations

import collections
from collections.abc import Mapping
from typing import Any

from foothill.suite import cases, text
from foothill.suite.report.summary import Summary

_FILE_COUNTS = ("total_files_scanned", "distributed_files", "regular_files")


def facts(summary: Summary) -> list[tuple[str, str]]:
    """The device, versions and other facts about the run that are known, each with its title."""
    rows = {
        "Device": "; ".join(map(_device, summary.settings)) or "N/A",
        "PyTorch": summary.label("pytorch_version", "torch"),
        "torch_npu": summary.label("torch_npu_whl"),
        "Patches": summary.label("patch_count", "patch_count"),
        "Docker image": summary.label("docker_image"),
        "Runner": summary.label("runner"),
        "Shards reported": f"{summary.reported} of {len(summary.shards)}",
        "Duration": text.duration(summary.duration),
    }
    return [(name, value) for name, value in rows.items() if value != "N/A"]


def _device(settings: Mapping[str, Any]) -> str:
    words = [str(settings.get("device"))]
    if settings.get("chip") != settings.get("device"):
        words.append(f"{settings.get('cards')} x {settings.get('chip')}")
    if isinstance(emulator := settings.get("emulator"), dict):
        words += ["emulated", *(f"{name} {emulator.get(name)}" for name in ("limits", "races"))]
    words += [name.replace("_", " ") for name in ("default_device", "slow") if settings.get(name)]
    return ", ".join(words)


def as_json(summary: Summary) -> dict[str, object]:
    """The JSON summary: the vendor's keys, and then Foothill's."""
    collection = summary.collection or {}
    planned = {
        kind: collection.get(kind, {}).get("cases_summary", {}).get("total_cases", 0)
        for kind in cases.KINDS
    }
    content: dict[str, object] = {
        "overall_status": summary.status,
        "requested_shards": [shard.shard for shard in summary.shards],
        "reports_collected": summary.reported,
        "patch_count": summary.label("patch_count", "patch_count"),
        "pytorch_version": summary.label("pytorch_version", "torch"),
        **{name: summary.label(name) for name in ("torch_npu_whl", "docker_image", "runner")},
        "status_counts": collections.Counter(shard.status for shard in summary.shards),
        "totals": {**summary.counts, "duration": summary.duration},
        "file_discovery_stats": {key: collection.get(key, 0) for key in _FILE_COUNTS},
        "planned_cases": {"total": sum(planned.values()), **planned},
        "shards": [
            {
                "shard": str(shard.shard),
                "shard_type": shard.shard.kind,
                "shard_num": shard.shard.number,
                "status": shard.status,
                **shard.counts,
                "duration": shard.duration,
                "note": shard.why_incomplete,
            }
            for shard in summary.shards
        ],
        "settings": summary.settings,
        "failure_causes": [{"cause": cause, "count": len(each)} for cause, each in summary.causes],
        **{key: [result.nodeid for result in each] for key, each in summary.lists.items()},
    }
    if summary.collection is not None:
        content["cases_collection_summary"] = summary.collection
    if summary.special:
        content["special_tests"] = {
            "expected": [row["name"] for row in summary.special],
            "status_counts": collections.Counter(row["status"] for row in summary.special),
            "results": summary.special,
        }
    return content
