"""The largest inputs that the suite takes. docs/suite.md states them."""

CONFIG_BYTES = 64 << 20
RESULTS_BYTES = 1 << 30
SHARDS = 1000
WORKERS = 1024
