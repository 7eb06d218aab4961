"""`foothill run -- vllm serve`, with the command of docs/vllm.md."""

from concurrent.futures import ThreadPoolExecutor

import pytest
import tiny_models
from vllm_server import SMOLLM2, serving


@pytest.fixture(scope="module")
def client(environment):
    with serving(environment) as (client, _):
        yield client


def chat(client, question, **options):
    messages = [{"role": "user", "content": question}]
    return client.chat.completions.create(model=SMOLLM2, messages=messages, **options)


def test_it_answers_a_chat_request(client):
    answer = chat(client, "What is the capital of France?", temperature=0, max_tokens=12)
    assert "Paris" in answer.choices[0].message.content


def test_concurrent_streams_get_the_greedy_tokens(client, assert_greedy):
    def stream(question):
        options = {"return_token_ids": True, "ignore_eos": True}
        return list(
            chat(client, question, temperature=0, max_tokens=8, stream=True, extra_body=options)
        )

    questions = ["What is the capital of Italy?", "Count to ten.", "What is 2 + 2?"]
    with ThreadPoolExecutor(len(questions)) as clients:
        streams = list(clients.map(stream, questions))
    reference = tiny_models.reference(SMOLLM2)
    for first, *chunks in streams:
        tokens = [token for chunk in chunks for token in chunk.choices[0].token_ids or []]
        assert len(tokens) == 8
        assert_greedy(reference, first.prompt_token_ids, tokens)


def test_sampling_stays_among_the_top_k(client):
    options = {"temperature": 2, "seed": 1, "max_tokens": 8, "logprobs": True, "top_logprobs": 3}
    answer = chat(client, "Tell a story.", **options, extra_body={"top_k": 3, "ignore_eos": True})
    steps = answer.choices[0].logprobs.content
    assert all(step.logprob >= min(top.logprob for top in step.top_logprobs) for step in steps)
    assert any(step.logprob < max(top.logprob for top in step.top_logprobs) for step in steps)
