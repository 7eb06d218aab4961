import sys

from foothill import profiler

sys.modules[__name__] = profiler
sys.modules[f"{__name__}.dynamic_profile"] = profiler.dynamic_profile
sys.modules[f"{__name__}.experimental_config"] = profiler.experimental_config
sys.modules[f"{__name__}.profiler"] = profiler.profiler
sys.modules[f"{__name__}.scheduler"] = profiler.scheduler
