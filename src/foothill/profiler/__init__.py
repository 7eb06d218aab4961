"""What becomes `torch_npu.profiler`."""

from foothill.profiler import dynamic_profile as dynamic_profile
from foothill.profiler import experimental_config as experimental_config
from foothill.profiler import profiler as profiler
from foothill.profiler import scheduler as scheduler
from foothill.profiler.experimental_config import (
    AiCMetrics,
    ExportType,
    HostSystem,
    ProfilerLevel,
    _ExperimentalConfig,
    supported_ai_core_metrics,
    supported_export_type,
    supported_profiler_level,
)
from foothill.profiler.profiler import profile, tensorboard_trace_handler
from foothill.profiler.recorder import ProfilerActivity, supported_activities
from foothill.profiler.scheduler import ProfilerAction
from foothill.profiler.scheduler import Schedule as schedule

__all__ = [
    "AiCMetrics",
    "ExportType",
    "HostSystem",
    "ProfilerAction",
    "ProfilerActivity",
    "ProfilerLevel",
    "_ExperimentalConfig",
    "profile",
    "schedule",
    "supported_activities",
    "supported_ai_core_metrics",
    "supported_export_type",
    "supported_profiler_level",
    "tensorboard_trace_handler",
]
