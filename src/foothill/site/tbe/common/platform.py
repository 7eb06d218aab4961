from foothill import _machine

_chip = _machine.find_chip("")


def set_current_compile_soc_info(soc_version: str) -> None:
    global _chip
    _chip = _machine.find_chip(soc_version)


def get_soc_spec(key: str) -> int:
    if key != "UB_SIZE" or _chip.family.unified_buffer == 0:
        raise NotImplementedError(f"foothill: {key} is not known for the chip {_chip.name!r}")
    return _chip.family.unified_buffer
