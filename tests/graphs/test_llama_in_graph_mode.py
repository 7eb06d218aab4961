import pytest
import torch
from transformers import LlamaConfig, LlamaForCausalLM, StaticCache

pytestmark = pytest.mark.filterwarnings("error:foothill")


def make_llama():
    torch.manual_seed(0)
    sizes = {"hidden_size": 32, "intermediate_size": 64, "vocab_size": 64, "num_hidden_layers": 1}
    config = LlamaConfig(**sizes, num_attention_heads=2, initializer_range=0.3)
    return LlamaForCausalLM(config).npu()


def losses(prepare):
    model = make_llama()
    optimizer, forward = torch.optim.SGD(model.parameters(), lr=0.05), prepare(model)
    history = []
    for tokens in torch.randint(64, (4, 2, 8)).npu():
        loss = forward(input_ids=tokens, labels=tokens, use_cache=False).loss
        loss.backward()
        optimizer.step()
        optimizer.zero_grad()
        history.append(loss.item())
    return history


@pytest.mark.parametrize(
    "how",
    [
        {},
        {"mode": "reduce-overhead"},
        {"backend": "npu"},
        {"backend": "npugraph_ex"},
        {"backend": "npugraphs"},
    ],
    ids=str,
)
def test_training_matches_eager(how):
    compiled = losses(lambda model: torch.compile(model, fullgraph=True, **how))
    assert compiled == pytest.approx(losses(lambda model: model), rel=1e-5)


@torch.no_grad()
def test_a_replayed_decode_loop_generates_what_eager_does():
    model, prompt = make_llama().eval(), torch.tensor([[5, 9, 33]]).npu()
    expected = model.generate(prompt, max_new_tokens=12, do_sample=False, eos_token_id=None)[0, 3:]

    cache = StaticCache(config=model.config, max_cache_len=16)
    token = model(prompt, past_key_values=cache).logits[:, -1:].argmax(-1)
    position, graph = torch.tensor([[3]]).npu(), torch.npu.NPUGraph()
    with torch.npu.graph(graph):
        token.copy_(model(token, position_ids=position, past_key_values=cache).logits.argmax(-1))
        position += 1
    generated = [token.item()]
    for _ in range(11):
        graph.replay()
        generated.append(token.item())
    assert generated == expected.tolist() and len(set(generated)) > 3
