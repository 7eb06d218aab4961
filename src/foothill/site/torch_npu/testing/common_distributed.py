import sys

from foothill.testing import common_distributed

sys.modules[__name__] = common_distributed
