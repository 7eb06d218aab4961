"""Mutated settings against small models of their grammars: the same answer, or a clear refusal."""

import json
import random
import re
from fractions import Fraction

import pytest

from foothill import OptionError
from foothill._base.options import DEVICE_OPTIONS, resolve

# "\udcff" is how Python spells a byte of the environment that is not UTF-8.
NOISE = [*"0123456789,,::..-+ \t\n[]_ekgGMiB²é\udcff", "9" * 30, "nan", "True"]


def mutants(seeds, count):
    chance = random.Random(0)
    for _ in range(count):
        text = chance.choice(seeds)
        for _ in range(chance.randrange(4)):
            start = chance.randrange(len(text) + 1)
            inserted = chance.choice(["", *NOISE])
            text = text[:start] + inserted + text[start + chance.randrange(2) :]
        yield text


def modelled_size(text):
    text = text.strip().lower().replace("_", "").removesuffix("b")
    power = 0
    for exponent, unit in enumerate("kmgt", 1):
        if power == 0 and text.endswith((unit, f"{unit}i")):
            power, text = exponent, text[: text.rindex(unit)]
    whole, _, part = text.rstrip().partition(".")
    if not ((whole + part).isascii() and (whole + part).isdigit()):
        return None
    size = int(Fraction(int(whole + part), 10 ** len(part)) * 1024**power)
    return size if 2**21 <= size <= 2**50 and max(len(whole), len(part)) <= 20 else None


def test_sizes():
    accepted = 0
    for text in mutants(["512MiB", "2 GB", "1.5g", "4_194_304", ".5Ti"], 5000):
        if size := modelled_size(text):
            assert resolve({"memory": text}).memory == size, text
            accepted += 1
        else:
            with pytest.raises(OptionError, match="--memory must be"):
                resolve({"memory": text})
    assert 1000 < accepted < 4000


@pytest.mark.parametrize("option", DEVICE_OPTIONS, ids=lambda option: option.name)
def test_any_text_is_taken_or_refused_briefly(option):
    for text in [*mutants(["910b3", "4", "warn", "~/r.json", "cann"], 300), "9" * 10**6, "a\0.md"]:
        try:
            assert getattr(resolve({option.name: text}), option.name) is not None
        except OptionError as error:
            assert str(error).startswith(f"--{option.name} must be") and len(str(error)) < 500


def modelled_count(text, cards):
    ids = []
    for field in re.match(r"([0-9]+,?)*", text)[0].split(","):
        if field and ids and int(field) <= ids[-1]:
            return 0
        if not field or int(field) >= cards:
            break
        ids.append(int(field))
    return len(ids)


def test_visible_devices(python):
    source = """
        import json, os, sys, torch
        for os.environ["ASCEND_RT_VISIBLE_DEVICES"] in json.load(sys.stdin):
            print(torch.npu.device_count())
    """
    texts = [*mutants(["0,1,2,3", "2,5,7", "6"], 3000), "0," * 10**5]
    counts = python(source, ["--devices", "8"], input=json.dumps(texts)).stdout.split()
    assert [int(count) for count in counts] == [modelled_count(text, 8) for text in texts]


def are_divisions(text):
    power = f"0*(?:{'|'.join(str(1 << each) for each in range(41))})"
    item = f"(?:{power}|>):(?:{power}|0+)"
    return re.fullmatch(rf"{power}|\[(?:{item}(?:,{item})*,?)?\]", text)


def modelled_as_valid(text):
    grammar = {
        "max_split_size_mb": lambda v: re.fullmatch("[0-9]+", v) and 20 <= int(v) <= 2**40,
        "page_size": lambda v: v == "1g",
        "roundup_power2_divisions": are_divisions,
    }
    item = r"(?:\[[^]]*\]|[^,[])*"
    text = re.sub(r"[ \t\n]", "", text)
    if not re.fullmatch(f"(?:{item},)*", f"{text},"):
        return False
    pairs = [each.partition(":") for each in re.findall(item, text) if each]
    values = {key: value for key, _, value in pairs}
    return all(colon for _, colon, _ in pairs) and all(
        key in grammar and grammar[key](value) for key, value in values.items()
    )


def test_allocator_settings(python):
    source = """
        import json, os, sys, torch
        for os.environ["PYTORCH_NPU_ALLOC_CONF"] in json.load(sys.stdin):
            if os.fork() == 0:  # A process reads them once.
                try:
                    print(torch.ones(3, device="npu").sum().item(), flush=True)
                except ValueError as error:
                    print(str(error)[:22], flush=True)
                os._exit(0)
            assert os.wait()[1] == 0
    """
    seeds = ["max_split_size_mb:128", "page_size:1g, roundup_power2_divisions:[256:1,>:8]"]
    texts = list(mutants(seeds, 150))
    answers = python(source, input=json.dumps(texts)).stdout.splitlines()
    assert dict(zip(texts, answers, strict=True)) == {
        text: "3.0" if modelled_as_valid(text) else "PYTORCH_NPU_ALLOC_CONF" for text in texts
    }
