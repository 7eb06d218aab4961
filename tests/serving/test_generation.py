"""vLLM's greedy tokens, against transformers on the CPU."""

import random

import pytest
import tiny_models
import transformers
from vllm_server import SMOLLM2

each_mode = pytest.mark.parametrize("eager", [True, False], ids=["eager", "graph"])

# The long prompt takes two steps of 128 tokens, and fills a block of the cache that a later one
# with the same beginning finds again.
LONG = random.Random(0).choices(range(2, 384), k=150)
BATCHES = [
    [{"prompt": [5, 81, 200, 17]}, {"prompt": LONG}, {"prompt": [300, 9]}],
    [{"prompt": [*LONG[:140], 7, 7]}],
]


@each_mode
def test_smollm2(eager, generate, assert_greedy):
    encode = transformers.AutoTokenizer.from_pretrained(SMOLLM2).encode
    batch = [{"prompt": encode(text)} for text in ("The largest ocean is", "Monday, Tuesday,")]
    reference = tiny_models.reference(SMOLLM2)
    for result in generate(SMOLLM2, [batch], enforce_eager=eager):
        assert_greedy(reference, result["prompt"], result["tokens"])


@each_mode
@pytest.mark.parametrize(
    ("name", "dtype"),
    # In float16, vllm-ascend gathers the cache of latent attention into a bfloat16 buffer.
    [("qwen3", "float16"), ("qwen3-moe", "float16"), ("deepseek-v3", "bfloat16")],
)
def test_chunked_prefill_and_prefix_caching(
    name, dtype, eager, tiny_model, generate, assert_greedy
):
    results = generate(tiny_model(name), BATCHES, enforce_eager=eager, dtype=dtype)
    reference = tiny_models.reference(tiny_model(name))
    for result in results:
        assert_greedy(reference, result["prompt"], result["tokens"])
    assert [result["cached"] for result in results] == [0, 0, 0, 128]


def test_latent_attention_in_float16(tiny_model, generate, assert_greedy):
    model = tiny_model("deepseek-v3")
    reference = tiny_models.reference(model)
    for result in generate(model, [BATCHES[0][::2]]):
        assert_greedy(reference, result["prompt"], result["tokens"])


def test_tensor_and_expert_parallel_on_two_cards(tiny_model, generate, assert_greedy):
    model = tiny_model("qwen3-moe")
    results = generate(model, BATCHES, cards=2, tensor_parallel_size=2, enable_expert_parallel=True)
    reference = tiny_models.reference(model)
    for result in results:
        assert_greedy(reference, result["prompt"], result["tokens"])


def test_two_lora_adapters_in_one_batch(tiny_model, generate, assert_greedy, tmp_path):
    model, prompt = tiny_model("qwen3"), BATCHES[0][0]["prompt"]
    references = {None: tiny_models.reference(model)}
    for seed, folder in enumerate([tmp_path / "first", tmp_path / "second"]):
        references[str(folder)] = tiny_models.save_adapter(model, folder, seed)
    results = generate(
        model,
        [[{"prompt": prompt, "adapter": adapter} for adapter in references]],
        enable_lora=True,
        max_loras=2,
        max_lora_rank=8,
        worker_extension_cls="vllm_ascend_lora.WorkerExtension",
    )
    assert len({tuple(result["tokens"]) for result in results}) == 3
    for result in results:
        assert_greedy(references[result["adapter"]], prompt, result["tokens"])


def test_w8a8(tiny_model, generate, assert_greedy, tmp_path):
    reference = tiny_models.save_w8a8(tiny_model("qwen3"), tmp_path / "w8a8")
    # The scales get the model's dtype, and npu_quant_matmul takes none in float16.
    for result in generate(tmp_path / "w8a8", BATCHES[:1], dtype="bfloat16"):
        assert_greedy(reference, result["prompt"], result["tokens"])
