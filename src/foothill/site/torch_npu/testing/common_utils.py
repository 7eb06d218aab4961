import sys

from foothill.testing import common_utils

sys.modules[__name__] = common_utils
