"""The versions of PyTorch that Foothill runs on, and what the older ones lack.

Only this package may ask which version is installed. Other code calls its functions, which work on
all of them, and tests ask `has`.
"""

from __future__ import annotations

from typing import NamedTuple


class Capability(NamedTuple):
    """Something that a program can use only from some version of PyTorch on."""

    since: tuple[int, int]
    what: str


CAPABILITIES = {
    "accelerator_device_index": Capability((2, 8), "`torch.accelerator.device_index`"),
    "accelerator_memory": Capability((2, 9), "the memory statistics of `torch.accelerator`"),
    "early_stop_override": Capability((2, 9), "`set_checkpoint_early_stop(True)` as an override"),
    "graph_exec_group": Capability((2, 10), "`torch.utils.checkpoint.GraphExecGroup`"),
    "accelerator_graph": Capability((2, 12), "`torch.accelerator.Graph`"),
    "policy_sees_output": Capability((2, 13), "checkpoint policies that see each output, once"),
    "traced_streams": Capability((2, 13), "streams and events in a graph of torch.compile"),
    "copy_on_write": Capability((2, 13), "a deferred copy in `_lazy_clone`, which copies at once"),
}


def installed() -> tuple[int, int]:
    """The major and minor version of the installed PyTorch."""
    # Not at the top: importing torch may turn the device on, which needs this module whole.
    import torch

    major, minor = torch.__version__.split(".")[:2]
    return int(major), int(minor)


def has(capability: str) -> bool:
    """Whether the installed PyTorch has this one of `CAPABILITIES`."""
    return installed() >= CAPABILITIES[capability].since
