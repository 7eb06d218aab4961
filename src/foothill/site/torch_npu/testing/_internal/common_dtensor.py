import sys

from foothill.testing import common_dtensor

sys.modules[__name__] = common_dtensor
