import sys

from foothill.testing import decorator

sys.modules[__name__] = decorator
