class Family:
    name: str
    has_bfloat16: bool
    unified_buffer: int

class Chip:
    name: str
    aliases: list[str]
    memory_is_assumed: bool
    soc_version: int
    family: Family
    cube_cores: int
    vector_cores: int
    memory: int
    l2_cache: int

def chips() -> list[Chip]: ...
def find_chip(name: str, /) -> Chip: ...
def fail_at_exit() -> None: ...
