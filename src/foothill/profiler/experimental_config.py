"""A profile's further settings, and the vendor's constants for them."""

from __future__ import annotations

from foothill.profiler.warn_only import flag, or_default, warn

__all__ = [
    "AiCMetrics",
    "ExportType",
    "HostSystem",
    "ProfilerLevel",
    "_ExperimentalConfig",
    "supported_ai_core_metrics",
    "supported_export_type",
    "supported_profiler_level",
]


class ProfilerLevel:
    """How much to record. `Level_none` omits the device's tasks; the rest are alike here."""

    Level0 = "Level0"
    Level1 = "Level1"
    Level2 = "Level2"
    Level_none = "Level_none"


class AiCMetrics:
    """The hardware counters that a card can sample. They have no effect here."""

    AiCoreNone = "ACL_AICORE_NONE"
    ArithmeticUtilization = "ACL_AICORE_ARITHMETIC_UTILIZATION"
    L2Cache = "ACL_AICORE_L2_CACHE"
    Memory = "ACL_AICORE_MEMORY_BANDWIDTH"
    MemoryAccess = "ACL_AICORE_MEMORY_ACCESS"
    MemoryL0 = "ACL_AICORE_L0B_AND_WIDTH"
    MemoryUB = "ACL_AICORE_MEMORY_UB"
    PipeUtilization = "ACL_AICORE_PIPE_UTILIZATION"
    ResourceConflictRatio = "ACL_AICORE_RESOURCE_CONFLICT_RATIO"


class ExportType:
    """The formats of a profile's results: SQLite, or JSON and CSV files."""

    Db = "db"
    Text = "text"


class HostSystem:
    """The host's resources that the vendor's profiler can sample. They have no effect here."""

    CPU = "cpu"
    DISK = "disk"
    MEM = "mem"
    NETWORK = "network"
    NUMA = "numa"
    OSRT = "osrt"


def _values(constants: type) -> set[str]:
    return {value for name, value in vars(constants).items() if not name.startswith("_")}


def supported_profiler_level() -> set[str]:
    """The values of `ProfilerLevel`."""
    return _values(ProfilerLevel)


def supported_ai_core_metrics() -> set[str]:
    """The values of `AiCMetrics`."""
    return _values(AiCMetrics)


def supported_export_type() -> set[str]:
    """The values of `ExportType`."""
    return _values(ExportType)


def _is_one_of(constants: type, value: object) -> bool:
    return isinstance(value, str) and value in _values(constants)


def _export_types(given: str | list[str]) -> list[str]:
    types = given if isinstance(given, list) else [given]
    valid = bool(types) and all(_is_one_of(ExportType, each) for each in types)
    return sorted(set(or_default("export_type", types, valid, [ExportType.Text])))


def _domains(name: str, given: list[str] | None) -> list[str]:
    domains = given or []
    valid = isinstance(domains, list) and all(isinstance(domain, str) for domain in domains)
    return list(or_default(name, domains, valid, []))


class _ExperimentalConfig:
    """A profile's further settings. The level, export types and mstx ones have an effect."""

    def __init__(
        self,
        profiler_level: str = ProfilerLevel.Level0,
        aic_metrics: str = AiCMetrics.PipeUtilization,
        l2_cache: bool = False,
        msprof_tx: bool = False,
        mstx: bool = False,
        data_simplification: bool = True,
        record_op_args: bool = False,
        op_attr: bool = False,
        gc_detect_threshold: float | None = None,
        export_type: str | list[str] = ExportType.Text,
        host_sys: list[str] | None = None,
        mstx_domain_include: list[str] | None = None,
        mstx_domain_exclude: list[str] | None = None,
        sys_io: bool = False,
        sys_interconnection: bool = False,
    ) -> None:
        known = _is_one_of(ProfilerLevel, profiler_level)
        self.level = or_default("profiler_level", profiler_level, known, ProfilerLevel.Level0)
        self.export_type = _export_types(export_type)
        # Level_none would otherwise record nothing of the device.
        self.tx_enabled = (
            flag("mstx", mstx)
            or flag("msprof_tx", msprof_tx)
            or self.level == ProfilerLevel.Level_none
        )
        self.included_domains = _domains("mstx_domain_include", mstx_domain_include)
        self.excluded_domains = _domains("mstx_domain_exclude", mstx_domain_exclude)
        if self.included_domains and self.excluded_domains:
            warn("mstx_domain_exclude is ignored, because mstx_domain_include is set too.")
        self.without_effect = {
            "aic_metrics": aic_metrics,
            "data_simplification": data_simplification,
            "gc_detect_threshold": gc_detect_threshold,
            "host_sys": host_sys,
            "l2_cache": l2_cache,
            "op_attr": op_attr,
            "record_op_args": record_op_args,
            "sys_interconnection": sys_interconnection,
            "sys_io": sys_io,
        }
