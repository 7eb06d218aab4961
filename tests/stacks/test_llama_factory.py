"""LLaMA-Factory."""

import json


def test_llama_factory(model, compare_with_the_cpu, tmp_path):
    tags = {"role": "role", "content": "content", "user": "user", "assistant": "assistant"}
    chats = {
        "file_name": "chats.jsonl",
        "formatting": "sharegpt",
        "columns": {"messages": "messages"},
        "tags": {f"{name}_tag": value for name, value in tags.items()},
    }
    (tmp_path / "dataset_info.json").write_text(json.dumps({"chats": chats}))
    compare_with_the_cpu(
        *("llamafactory-cli", "train"),
        model_name_or_path=model,
        stage="sft",
        do_train=True,
        finetuning_type="full",
        template="chatml",
        dataset="chats",
        dataset_dir=tmp_path,
    )
