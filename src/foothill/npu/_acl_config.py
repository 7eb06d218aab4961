"""What a card reads when it starts: TORCH_ACL_INIT_CONFIG_PATH's file, and ACL_OP_INIT_MODE.

Source: Ascend/pytorch, torch_npu/csrc/core/npu/sys_ctrl/npu_sys_ctrl.cpp.
"""

from __future__ import annotations

import json
import os
import warnings
from pathlib import Path

from foothill import _C
from foothill.npu.cann_version import _is_gte_cann_version

_VARIABLE = "TORCH_ACL_INIT_CONFIG_PATH"


def check() -> None:
    """Refuses a file that a card would not start with. Its settings have no effect here."""
    if fault := _fault():
        _C.refuse(_VARIABLE, fault)
    if os.environ.get("ACL_OP_INIT_MODE", "0") not in ("0", "1", "2"):
        warnings.warn(
            "Get env ACL_OP_INIT_MODE not in [0, 1, 2], so reset it to the default value.",
            stacklevel=1,
        )


def _fault() -> str | None:
    if (path := os.environ.get(_VARIABLE)) is None:
        return None
    try:
        config = json.loads(Path(path).read_bytes())
    except OSError as error:
        return f"{_VARIABLE} {path} is invalid. {error.strerror}."
    except ValueError as error:
        return f"Failed to parse user acl json {path}. Error: {error}"
    default = config.get("defaultDevice") if isinstance(config, dict) else None
    if not _is_gte_cann_version("8.3.RC1"):  # From then on, `set_device` is lazy.
        unexpected = "contains 'defaultDevice' which is not expected in non-lazy set_device mode"
        return None if default is None else f"User acl json {path} {unexpected}."
    cure = 'Please add: "defaultDevice": {"default_device": "0"}'
    if not isinstance(default, dict):
        lack = "lacks 'defaultDevice' object, required for lazy set_device mode"
        return f"User acl json {path} {lack}. {cure}"
    if default.get("default_device") != "0":
        return f"User acl json {path} requires 'defaultDevice.default_device' to be \"0\". {cure}"
    return None
