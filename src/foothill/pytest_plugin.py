"""`pytest --foothill`. Without that flag it does nothing."""

from __future__ import annotations

import pytest

from foothill import activation, options


def pytest_addoption(parser: pytest.Parser) -> None:
    parser.addoption(
        "--foothill",
        action="store_true",
        help="run with Foothill's npu device; FOOTHILL_* variables set its options",
    )


@pytest.hookimpl(tryfirst=True)
def pytest_load_initial_conftests(early_config: pytest.Config) -> None:
    # This early, since a conftest file may import torch_npu, or a library that looks for it.
    if early_config.known_args_namespace.foothill:
        try:
            activation.enable()
        except options.OptionError as error:
            raise pytest.UsageError(f"foothill: {error}") from None
