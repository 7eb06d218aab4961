import sys

from foothill import optim

sys.modules[__name__] = optim
