"""vLLM, started dry with dummy weights, says how large its KV cache would be."""

import re
import subprocess
import sys

import transformers
from vllm_server import SIZES

GIB = 1 << 30


def test_the_kv_cache_of_llama_3_8b(environment, tmp_path):
    transformers.LlamaConfig(
        architectures=["LlamaForCausalLM"],
        vocab_size=128256,
        intermediate_size=14336,
        num_key_value_heads=8,
        max_position_embeddings=8192,
        dtype="bfloat16",
    ).save_pretrained(tmp_path)
    arguments = {
        "load_format": "dummy",
        "skip_tokenizer_init": True,
        "enforce_eager": True,
        "gpu_memory_utilization": 0.9,
        "additional_config": SIZES["additional_config"],
    }
    start = [sys.executable, "-m", "foothill", "run", "--dry", "--memory", "64GiB", "--"]
    result = subprocess.run(
        [*start, sys.executable, "-c", f"import vllm; vllm.LLM('.', **{arguments})"],
        env=environment | {"VLLM_ENABLE_V1_MULTIPROCESSING": "0"},
        cwd=tmp_path,
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        text=True,
        timeout=900,
    )
    print(result.stdout)
    assert result.returncode == 0
    tokens = int(re.search(r"KV cache size: ([\d,]+) tokens", result.stdout)[1].replace(",", ""))
    # A token has a key and a value in each of 32 layers. The rest of the budget is activations.
    weights, cache = 2 * 8_030_261_248, tokens * 2 * 32 * 8 * 128 * 2
    assert 0 < 0.9 * 64 * GIB - weights - cache < 2 * GIB
