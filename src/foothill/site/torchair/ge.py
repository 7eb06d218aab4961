"""The types that a converter to CANN's graph engine names in its signature. None is ever called."""


class Tensor:
    pass


class TensorSpec:
    pass


class DataType:
    pass
