"""Makes compiled code depend on the deterministic level."""

from __future__ import annotations

from typing import Any

import torch

from foothill import _C


def install_npu_deterministic_level_guard() -> bool:
    """Ties the frame that Dynamo is tracing to the current level. False outside tracing."""
    context = torch._guards.TracingContext.try_get()
    if context is None:
        return False
    from torch._dynamo.guards import get_verbose_code_parts
    from torch._dynamo.source import GlobalStateSource

    from foothill._compat.dynamo import add_lambda_guard

    level = _C.deterministic_level()
    reason = [f"torch_npu.npu._get_deterministic_level() == {level}"]

    def deterministic_level(builder: Any, guard: torch._guards.Guard) -> None:
        parts = get_verbose_code_parts(reason, guard)
        add_lambda_guard(builder, guard, lambda _frame: _C.deterministic_level() == level, parts)

    context.guards_context.dynamo_guards.add(GlobalStateSource().make_guard(deterministic_level))
    return True
