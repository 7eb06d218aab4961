"""Config files, in YAML or JSON, as entries that remember their lines."""

from __future__ import annotations

import dataclasses
import json
import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import yaml

from foothill.suite import files, limits
from foothill.suite.errors import SuiteError

_MOST_NESTING = 50
_JSON_PUNCTUATION = re.compile(r"[\s{:,]*")


@dataclasses.dataclass(frozen=True)
class Entry:
    """One `key: value` at the top level of a config file."""

    path: Path
    line: int
    key: str
    value: Any
    item_lines: tuple[int, ...] = ()  # If the value is a list in YAML.

    def error(self, problem: str, item: int | None = None) -> SuiteError:
        """An error that names the file and the line of this entry, or of an item in its list."""
        line = self.item_lines[item] if item is not None and self.item_lines else self.line
        return SuiteError(f"{self.path}, line {line}: {problem}")


def read_entries(path: Path) -> list[Entry]:
    """The top-level entries, a repeated key as often as it stands there."""
    text = files.read_text(path, limits.CONFIG_BYTES)
    # By content too, for a list that comes through a pipe: YAML would take a minute over it.
    if path.suffix.lower() == ".json" or (not path.suffix and text.lstrip().startswith("{")):
        return list(_json_entries(text, path)) if text.strip() else []
    try:
        return list(_yaml_entries(text, path))
    except yaml.MarkedYAMLError as error:
        line = error.problem_mark.line + 1 if error.problem_mark else 1
        problem = f"this is not valid YAML: {error.problem}"
        if error.context_mark is not None and error.context_mark.line + 1 != line:
            problem += f", {error.context} from line {error.context_mark.line + 1}"
        if "escape" in problem or "alias" in f"{error.context} {problem}":
            problem += ". Put single quotes around text that has a backslash or starts with *."
        raise SuiteError(f"{path}, line {line}: {problem}") from None
    except yaml.reader.ReaderError as error:
        line = text.count("\n", 0, error.position) + 1
        raise SuiteError(f"{path}, line {line}: {error.reason}") from None


def _json_entries(text: str, path: Path) -> Iterator[Entry]:
    if not isinstance(files.parse_json(text, path), dict):
        raise SuiteError(f"{path}, line 1: expected a JSON object, in braces")
    decoder, line, counted = json.JSONDecoder(), 1, 0
    position = _past_punctuation(text, 0)
    while text[position] != "}":
        line, counted = line + text.count("\n", counted, position), position
        key, position = decoder.raw_decode(text, position)
        position = text.index(":", position) + 1
        while text[position].isspace():
            position += 1
        value, position = decoder.raw_decode(text, position)
        position = _past_punctuation(text, position)
        yield Entry(path, line, key, value)


def _past_punctuation(text: str, position: int) -> int:
    match = _JSON_PUNCTUATION.match(text, position)
    return match.end() if match else position


class _Loader(yaml.SafeLoader):
    _depth = 0

    def compose_node(self, parent: Any, index: Any) -> Any:
        """Limits the nesting. Python's recursion limit would not, since Dynamo raises it."""
        self._depth += 1
        if self._depth > _MOST_NESTING:
            raise ValueError("it is nested too deeply")
        node = super().compose_node(parent, index)
        self._depth -= 1
        return node

    def scan_flow_scalar(self, style: str) -> Any:
        """Reads "test\\nn\\test_x.py" as the path that was meant, and not as two escapes."""
        start = self.pointer
        end = self.buffer.find('"', start + 1)
        quoted = self.buffer[start + 1 : end]
        if style == '"' and re.fullmatch(r"[\w.*?\[\]/\\-]+", quoted) and "\\\\" not in quoted:
            mark = self.get_mark()
            self.forward(end + 1 - start)
            return yaml.ScalarToken(quoted, False, mark, self.get_mark(), style)
        return super().scan_flow_scalar(style)


def _yaml_entries(text: str, path: Path) -> Iterator[Entry]:
    loader = _Loader(text)
    try:
        root = loader.get_single_node()
    except (ValueError, OverflowError) as error:  # Both also come from `\\U` escapes.
        raise SuiteError(f"{path}, line {loader.line + 1}: {error}") from None
    if root is None or root.tag.endswith(":null"):
        return
    if not isinstance(root, yaml.MappingNode):
        raise SuiteError(f"{path}, line {root.start_mark.line + 1}: expected `name: value` entries")
    for key, node in root.value:
        line = key.start_mark.line + 1
        if not isinstance(key, yaml.ScalarNode):
            raise SuiteError(f"{path}, line {line}: expected a name before the colon. Quote it.")
        try:
            value = loader.construct_object(node, deep=True)
        except (AttributeError, LookupError, RecursionError, ValueError):  # As for 2026-13-45.
            raise SuiteError(f"{path}, line {line}: YAML misreads this value. Quote it.") from None
        items = node.value if isinstance(node, yaml.SequenceNode) else []
        yield Entry(path, line, key.value, value, tuple(item.start_mark.line + 1 for item in items))
