"""Lets vllm-ascend 0.23 compile a model without its own library, which needs CANN.

It first tries to load that library while Dynamo traces, where a failed import is an error.
Importing this module has it try before that, and it then does without.
"""

from vllm_ascend.utils import enable_custom_op

enable_custom_op()


class WorkerExtension:
    """Give vLLM this as `worker_extension_cls`, and each of its workers imports this module."""
