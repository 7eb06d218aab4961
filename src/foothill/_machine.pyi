class Chip:
    name: str
    soc_version: int
    cube_cores: int
    vector_cores: int
    memory: int
    l2_cache: int

def chips() -> list[Chip]: ...
