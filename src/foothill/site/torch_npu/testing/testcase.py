import sys

from foothill.testing import testcase

sys.modules[__name__] = testcase
