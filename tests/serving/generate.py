"""generate.py JOB RESULTS: greedy tokens from vLLM, for each batch of requests in a JSON file."""

import json
import sys
from pathlib import Path

from vllm import LLM, SamplingParams
from vllm.lora.request import LoRARequest


def main(job_file, results_file):
    job = json.loads(Path(job_file).read_text())
    llm = LLM(**job["llm"], skip_tokenizer_init=True)
    greedy = SamplingParams(temperature=0, max_tokens=job["tokens"], ignore_eos=True)
    adapters, results = {None: None}, []
    for batch in job["batches"]:
        paths = [request.get("adapter") for request in batch]
        for path in paths:
            if path not in adapters:
                adapters[path] = LoRARequest(Path(path).name, len(adapters), path)
        outputs = llm.generate(
            [{"prompt_token_ids": request["prompt"]} for request in batch],
            greedy,
            lora_request=[adapters[path] for path in paths] if any(paths) else None,
            use_tqdm=False,
        )
        for request, output in zip(batch, outputs, strict=True):
            tokens = list(output.outputs[0].token_ids)
            results.append(request | {"tokens": tokens, "cached": output.num_cached_tokens})
    Path(results_file).write_text(json.dumps(results))


if __name__ == "__main__":
    main(*sys.argv[1:])
