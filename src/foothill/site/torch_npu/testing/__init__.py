from foothill import testing as _testing

__all__: list[str] = []

_testing.retarget()
