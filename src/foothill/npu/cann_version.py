"""The release of CANN: the one that the emulator follows, or the one beside real cards."""

from __future__ import annotations

import re

from foothill._base import options, toolkit

# Source: Ascend/pytorch, torch_npu/csrc/core/npu/GetCANNInfo.cpp.
_MODULES = ("CANN", "RUNTIME", "COMPILER", "HCCL", "TOOLKIT", "OPP", "OPP_KERNEL")
_VERSION = re.compile(r"(\d+)\.(\d+)\.(RC|T)?(\d+)(?:[.-](alpha|beta|rc)\.?(\d*))?", re.IGNORECASE)
_STAGES = ("alpha", "beta", "rc", "")
# Before 8.5, a release went through test builds and candidates: 8.2.T3, 8.2.RC1, 8.2.0.
_KINDS = ("t", "rc", "")


def get_cann_version(module: str = "CANN") -> str:
    """The version of a part of CANN, such as "9.1.0". It is "" for "DRIVER" or an unknown name."""
    if module not in _MODULES:
        return ""
    is_emulated = options.resolve().driver == "emulator"
    return toolkit.version_in(toolkit.HOME) if is_emulated else toolkit.named_version()


def _is_gte_cann_version(version: str, module: str = "CANN") -> bool:
    """Whether that part is at `version` or later. False if either is no version of CANN."""
    if module == "DRIVER":
        raise RuntimeError("When the module is DRIVER, IsGteCANNVersion is not supported.")
    ours, wanted = _order(get_cann_version(module)), _order(version)
    if wanted and wanted[:2] < (8, 1):
        raise RuntimeError(
            f'When the version {version} is less than "8.1.RC1", GetCANNVersion is not supported.'
        )
    return bool(ours and wanted) and ours >= wanted


def _order(version: str) -> tuple[int, ...]:
    if not (match := _VERSION.fullmatch(version)):
        return ()
    major, minor, kind, patch, stage, number = (part.lower() for part in match.groups(""))
    release = int(major), int(minor), _KINDS.index(kind), int(patch)
    return *release, _STAGES.index(stage), int(number or 0)
