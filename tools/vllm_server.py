"""Starts vLLM as docs/vllm.md does, for the tests and the benchmark."""

import contextlib
import json
import os
import signal
import socket
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import openai

SMOLLM2 = "HuggingFaceTB/SmolLM2-135M-Instruct"

# Without these, vLLM probes an outside address for its own, and reports its use.
ENVIRONMENT = {
    "VLLM_HOST_IP": "127.0.0.1",
    "GLOO_SOCKET_IFNAME": "lo",
    "VLLM_NO_USAGE_STATS": "1",
    "DO_NOT_TRACK": "1",
    "HF_HUB_DISABLE_TELEMETRY": "1",
}

SIZES = {
    "max_model_len": 256,
    "max_num_seqs": 4,
    "max_num_batched_tokens": 128,
    # On an ARM host, CPU binding changes the machine's interrupt affinities.
    "additional_config": {"enable_cpu_binding": False},
}


def under_foothill(*options):
    """The start of a command line that has the device, with the default checks."""
    return [sys.executable, "-m", "foothill", "run", "--memory", "2GiB", *options, "--"]


@contextlib.contextmanager
def serving(environment, *flags, output=None):
    """Serves SmolLM2 on loopback. Yields a client and the server's process, once it answers."""
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    command = [*under_foothill(), Path(sys.executable).with_name("vllm"), "serve", SMOLLM2, *flags]
    command += ["--host", "127.0.0.1", "--port", str(port)]
    command += [f"--{name.replace('_', '-')}={json.dumps(value)}" for name, value in SIZES.items()]
    client = openai.OpenAI(base_url=f"http://127.0.0.1:{port}/v1", api_key="none", max_retries=0)
    with (
        tempfile.TemporaryDirectory() as folder,  # vllm-ascend writes to the working directory.
        subprocess.Popen(
            command,
            env=environment | ENVIRONMENT,
            cwd=folder,
            stdout=output,
            start_new_session=True,
        ) as server,
    ):
        try:
            deadline = time.monotonic() + 1800
            while not _answers(client):
                if server.poll() is not None or time.monotonic() > deadline:
                    raise RuntimeError("the server did not start")
                time.sleep(0.25)
            yield client, server
            server.terminate()
            server.wait(120)
        finally:
            with contextlib.suppress(ProcessLookupError):
                os.killpg(server.pid, signal.SIGKILL)


def _answers(client):
    try:
        return bool(client.models.list().data)
    except openai.APIConnectionError:
        return False
