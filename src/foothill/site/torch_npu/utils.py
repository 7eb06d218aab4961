import sys

from foothill import utils

sys.modules[__name__] = utils
for _name in ("asd_detector", "collect_env", "combine_tensors", "flops_count"):
    sys.modules[f"{__name__}.{_name}"] = getattr(utils, _name)
