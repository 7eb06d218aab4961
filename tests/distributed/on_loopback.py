"""`on_loopback.py MODULE ARGUMENTS...` runs a launcher whose store listens on loopback only.

Left alone, PyTorch's TCPStore listens on every interface.
"""

import runpy
import socket
import sys

import torch.distributed as dist


class LoopbackStore(dist.TCPStore):
    def __init__(self, host_name, port, world_size=None, is_master=False, *rest, **keywords):
        # The launcher may open its store again, which shares the first one's socket.
        if is_master and port not in served:
            listener = socket.create_server(("127.0.0.1", port))
            served.add(port := listener.getsockname()[1])
            keywords["master_listen_fd"] = listener.detach()
        super().__init__("127.0.0.1", port, world_size, is_master, *rest, **keywords)


served = set()
original = dist.TCPStore
for module in [each for name, each in sys.modules.items() if name.startswith("torch.distributed")]:
    if vars(module).get("TCPStore") is original:
        module.TCPStore = LoopbackStore
del sys.argv[0]
runpy.run_module(sys.argv[0], run_name="__main__", alter_sys=True)
