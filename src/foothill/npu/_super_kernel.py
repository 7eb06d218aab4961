"""The options of `NPUGraph.super_kernel_optimize`. Source: Ascend/pytorch, npu/graphs.py."""

from __future__ import annotations

from typing import Any

# For each option: its type, or [str] for a list of names, or the options that it holds.
OPTIONS: dict[str, Any] = {
    "optimize_options": {
        "aggressive_opt_strategies": {
            "event_breaker_bypass": int,
            "task_breaker_bypass": int,
            "value_breaker_bypass": int,
        },
        "auto_op_parallel": int,
        "constant_codegen": int,
        "dcci_after_kernel_end": [str],
        "dcci_before_kernel_start": [str],
        "dcci_disable_on_kernel": [str],
        "early_start": int,
        "opt_extend": str,
        "preload_code": int,
        "split_mode": int,
        "stream_fusion": int,
        "ubuf_lock_ignore_kernel": [str],
    },
    "debug_options": {
        "debug_cross_core_sync_check": int,
        "debug_extend": str,
        "debug_op_exec_trace": int,
        "debug_per_op_max_core_num": int,
        "debug_sync_all": int,
    },
}


def faults(name: str, value: Any, expected: Any) -> list[str]:
    """What is wrong with an option's value."""
    kind: Any = expected if isinstance(expected, type) else type(expected)
    if not isinstance(value, kind):
        return [f"{name} must be of type {kind.__name__}, but got {type(value).__name__}"]
    found = []
    if kind is list:
        for each in value:
            found += faults(f"each element of {name}", each, expected[0])
    elif kind is dict:
        for key, each in value.items():
            unknown = [f"Invalid {name} key {key!r}: expected one of {', '.join(expected)}"]
            found += faults(key, each, expected[key]) if key in expected else unknown
    return found
