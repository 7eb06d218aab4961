"""The three config files: what they select, however they were saved, and how they are refused."""

import codecs
import json
import random
import re

import pytest

from foothill.suite import cases, discovery, limits
from foothill.suite.cases import Result
from foothill.suite.disabled import Disabled
from foothill.suite.errors import SuiteError
from foothill.suite.expectations import Expectations

FILES = ["test/nn/test_conv.py", "test/nn/test_rnn.py", "test/nn2/test_x.py", "test/test_ops.py"]
RULES = "whitelist:\n  - test/nn\n  - test_o*.py\nblacklist:\n  - test/nn/test_rnn.py\n"
DISABLED = (
    '{\n  "test_a (__main__.TestX)": ["é", [""]],\n  "test_b (__main__.TestX)": ["", []]\n}\n'
)
EXPECTED = "test/nn/test_conv.py::TestX::test_a: é\n'*::test_b[*]': slow\n"


def selected(path):
    return list(filter(discovery.PathRules.read(path).selects, FILES))


def disabled(path):
    return Disabled(path, "npu", "Ascend910B2").reason("TestX", "test_a")


def expected(path, nodeid="test/nn/test_conv.py::TestX::test_a"):
    return Expectations(path, "npu").apply(Result(nodeid, "failed")).expected_failure


FORMATS = {
    "rules.yml": (RULES, selected, ["test/nn/test_conv.py", "test/test_ops.py"]),
    "disabled.json": (DISABLED, disabled, "Disabled: é"),
    "expected.yml": (EXPECTED, expected, "é"),
}
WAYS = {
    "plain": str.encode,
    "BOM": lambda text: codecs.BOM_UTF8 + text.encode(),
    "CRLF": lambda text: text.replace("\n", "\r\n").encode(),
    "CR": lambda text: text.replace("\n", "\r").encode(),
    "UTF-16": lambda text: text.encode("utf-16"),
    "UTF-16, big-endian": lambda text: codecs.BOM_UTF16_BE + text.encode("utf-16-be"),
    "UTF-16 without a BOM": lambda text: text.encode("utf-16-le"),
    "UTF-32": lambda text: text.encode("utf-32"),
    "backslashes": lambda text: text.replace("/", "\\").encode(),
    "blank lines": lambda text: text.replace("\n", "  \n\n").encode(),
}


@pytest.fixture
def saved(tmp_path):
    def save(name, content):
        path = tmp_path / name
        path.write_bytes(content if isinstance(content, bytes) else content.encode())
        return path

    return save


@pytest.mark.parametrize("way", WAYS)
@pytest.mark.parametrize("name", FORMATS)
def test_a_file_works_as_people_save_it(saved, name, way):
    text, read, answer = FORMATS[name]
    assert read(saved(name, WAYS[way](text))) == answer


@pytest.mark.parametrize(
    ("text", "indices"),
    [
        ("", [0, 1, 2, 3]),
        ("whitelist: []\nblacklist:", [0, 1, 2, 3]),
        ("whitelist: [nn]", [0, 1]),
        ("whitelist: [./test/nn/]", [0, 1]),
        (r'whitelist: ["test\nn\test_rnn.py"]', [1]),
        (r'whitelist: ["test\\nn\\test_rnn.py"]', [1]),
        ("whitelist: ['nn*']", [0, 1, 2]),
        ("whitelist: ['*/test_[cx]*']", [0, 2]),
        ("whitelist: [nn]\nblacklist: [nn]", []),
        ("blacklist: [nn]\nblacklist: [nn2]", [3]),
    ],
)
def test_path_rules(saved, text, indices):
    assert selected(saved("rules.yml", text)) == [FILES[index] for index in indices]


@pytest.mark.parametrize(
    ("name", "content", "line", "words"),
    [
        ("rules.yml", "whitelist:\n  - a\n  - 3\n", 3, "expected a path"),
        ("rules.yml", "\nwhitelist: nn\n", 2, "must be a list"),
        ("rules.yml", "whitelist: []\nblaclist: []\n", 2, "'blaclist'"),
        ("rules.yml", "whitelist:\n\t- a\n", 2, "not valid YAML"),
        ("rules.yml", "whitelist:\n  - *.py\n", 2, "single quotes"),
        ("rules.yml", "- a\n", 1, "`name: value`"),
        ("rules.yml", "whitelist: " + "[" * 600, 1, "nested too deeply"),
        ("disabled.json", '{\n"a (B)": ["", []]\n"c (D)": ["", []]}', 3, "not valid JSON"),
        ("disabled.json", '{\n"a (B)": "",\n\n"c (D)": 3}', 4, "but got 3"),
        ("disabled.json", '{"a (B)": "",}', 1, "comma"),
        ("disabled.json", '{\n// why\n"a (B)": ""}', 2, "no comments"),
        ("disabled.json", "[]", 1, "JSON object"),
        ("disabled.json", "[" * 100_000, 1, "nested too deeply"),
        ("disabled.json", b'{\n"a (B)": "\xe9"}', 2, "not UTF-8"),
        ("expected.yml", "a.py::b: c\na.py::d:\n", 2, "needs a reason"),
        ("expected.yml", "\na.py::b: 2026-13-45\n", 2, "Quote it"),
    ],
    ids=lambda value: str(value)[:20],
)
def test_a_broken_file_is_named_with_its_line(saved, name, content, line, words):
    with pytest.raises(SuiteError, match=f"{name}, line {line}: .*{re.escape(words)}"):
        FORMATS[name][1](saved(name, content))


@pytest.mark.parametrize("name", FORMATS)
def test_a_file_past_the_limit_is_refused(tmp_path, name):
    with (tmp_path / name).open("wb") as stream:
        stream.truncate(limits.CONFIG_BYTES + 1)
    with pytest.raises(SuiteError, match="larger than 64 MiB"):
        FORMATS[name][1](tmp_path / name)


PIECES = [
    *"\"'\\{}[]():,*&!|>%@`#-?.\n\t\r\x00 0\ufeff\u2028昇",
    *(
        "null",
        "1e999",
        "9" * 5000,
        "\\ud800",
        '"\\U99999999"',
        "!!int ",
        "!!bool ",
        "<<: ",
        "---\n",
    ),
]


@pytest.mark.parametrize("name", FORMATS)
def test_a_mangled_file_is_read_or_refused_with_its_line(saved, name):
    text, read, _ = FORMATS[name]
    generator, refusals = random.Random(name), 0
    for _ in range(300):
        mangled = text
        for _ in range(generator.randint(1, 4)):
            at, cut = generator.randrange(len(mangled) + 1), generator.choice([0, 0, 1, 8])
            mangled = mangled[:at] + generator.choice(PIECES) + mangled[at + cut :]
        try:
            read(saved(name, mangled))
        except SuiteError as error:
            assert re.search(rf"{name}, line \d+: ", str(error)), mangled
            refusals += 1
    assert 30 < refusals < 300


@pytest.mark.parametrize(
    ("key", "tags", "chip", "skipped"),
    [
        ("test_a_npu_float32 (__main__.TestXNPU)", [""], "Ascend910B2", True),
        ("test_a_npu_float32 (__main__.TestXPRIVATEUSE1)", [""], "Ascend910B2", True),
        ("test_a (any.module.TestX)", ["no such platform"], "Ascend910B2", True),
        ("test_a (__main__.TestY)", [""], "Ascend910B2", False),
        ("test_* (__main__.TestX)", [""], "Ascend910B2", False),
        ("test_a", [""], "Ascend910B2", False),
        ("test_a (__main__.TestX)", ["rocm"], "Ascend910B2", False),
        ("test_a (__main__.TestX)", ["rocm", "linux"], "Ascend910B2", True),
        ("test_a (__main__.TestX)", ["910A"], "Ascend910B2", False),
        ("test_a (__main__.TestX)", ["910A"], "Ascend910A", True),
        ("test_a (__main__.TestX)", ["A2"], "Ascend910B2", True),
        ("test_a (__main__.TestX)", ["A2"], "Ascend910PremiumA", False),
    ],
)
def test_disabled_keys(saved, key, tags, chip, skipped):
    listed = Disabled(saved("disabled.json", json.dumps({key: ["", tags]})), "npu", chip)
    assert bool(listed.reason("TestXNPU", "test_a_npu_float32")) == skipped


def test_a_random_disabled_list_matches_as_the_rules_say(saved):
    generator = random.Random(0)
    stems, dtypes = ["test_a", "test_a b", "test_ab"], ["", "_float32", "_bfloat16", "_uint8"]
    methods = [
        (stem, device, dtype) for stem in stems for device in ("", "_npu") for dtype in dtypes
    ]
    classes = ["Test", "TestX", "TestXNPU", "TestY"]
    for _ in range(100):
        keys = [("".join(generator.choice(methods)), generator.choice(classes)) for _ in range(5)]
        entries = {f"{method} (__main__.{name})": ["", [""]] for method, name in keys}
        text = json.dumps(entries, indent=generator.choice([None, 1, "\t"]))
        listed = Disabled(saved("disabled.json", text), "npu", "Ascend910B2")
        for stem, device, dtype in methods:
            whole, running = stem + device + dtype, generator.choice(classes)
            names = {whole, stem} if dtype else {whole}
            wanted = any(method in names and running.startswith(name) for method, name in keys)
            assert bool(listed.reason(running, whole)) == wanted


def test_a_pattern_matches_as_a_regular_expression_would():
    generator = random.Random(0)
    for _ in range(3000):
        pattern = "".join(generator.choices(["a", "b", "[", "::", "*", "*"], k=4))
        name = "".join(generator.choices(["a", "b", "[", "::"], k=generator.randint(1, 6)))
        model = ".*".join(map(re.escape, pattern.split("*"))) + r"($|::|\[)"
        matches = cases.matcher(f"test_x.py::{pattern}", "npu")
        assert bool(matches(f"test/test_x.py::{name}")) == bool(re.match(model, name))
    assert not cases.matcher("*a" * 50 + "b", "npu")("test/" + "a" * 5000)


@pytest.mark.parametrize(
    ("key", "listed"),
    [
        ("nn", True),
        ("nn/test_conv.py", True),
        ("nn/test_conv.py::TestXPRIVATEUSE1::test_a", True),
        ("nn/test_conv.py::TestXPRIVATEUSE1", True),
        ("nn/test_conv.py::TestX", False),
        ("nn/test_conv.py::TestX*", True),
        ("nn/test_conv.py::TestXNPU::test_a[1]", True),
        ("nn/test_conv.py::TestXNPU::test_a[2]", False),
    ],
)
def test_an_expected_failure_covers_what_is_below_it(saved, key, listed):
    path = saved("expected.yml", f"{key}: why")
    assert bool(expected(path, "test/nn/test_conv.py::TestXNPU::test_a[1]")) == listed


@pytest.mark.parametrize(
    ("name", "normal"),
    [
        ("TestXPRIVATEUSE1::test_a[PRIVATEUSE1::]", "TestXNPU::test_a[PRIVATEUSE1::]"),
        ("TestXPRIVATEUSE1::TestYPRIVATEUSE1::test_a", "TestXNPU::TestYNPU::test_a"),
        ("TestX::test_PRIVATEUSE1", None),
        ("test_a[PRIVATEUSE1::]", None),
        ("test_a[x.py::PRIVATEUSE1::]", None),
    ],
)
def test_only_a_class_is_renamed_after_the_device(name, normal):
    assert cases.normal_name(name, "npu") == (normal or name)
    assert cases.normal_id(f"test_[x].py::{name}", "npu") == f"test_[x].py::{normal or name}"


def test_a_timeout_is_never_an_expected_failure(saved):
    listed = Expectations(saved("expected.yml", "test_x.py: it hangs"), "npu")
    assert listed.apply(Result("test/test_x.py::test_a", "timeout")).status == "timeout"
