"""Keeps a dry run from making a checkpoint of values that it has not computed, or harming one."""

from __future__ import annotations

import contextlib
import errno
import functools
import io
import os
import pickle
import sys
import time
import zipfile
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path
from typing import Any

import torch

from foothill import _C
from foothill.sizing.holders import plain_tensors

_STARTED_AT = time.time()
_SUFFIXES = (".ckpt", ".distcp", ".gguf", ".npy", ".npz", ".pt", ".pth", ".safetensors")
# A stream has been opened already, so it gets these words, which no loader takes.
_IN_PLACE_OF_VALUES = b"Written by a dry run of Foothill, which computes no large values.\n"
_WRITES = os.O_WRONLY | os.O_RDWR

_announced: set[str] = set()


def is_earlier_checkpoint(path: object) -> bool:
    """Whether a file is older than this process, and has a checkpoint's suffix or first bytes."""
    if not isinstance(path, (str, bytes, os.PathLike)):
        return False
    file = Path(os.fsdecode(path))
    with contextlib.suppress(OSError, ValueError):
        if file.is_file() and file.stat().st_size > 0 and file.stat().st_mtime < _STARTED_AT:
            if file.suffix in _SUFFIXES:
                return True
            with file.open("rb") as stream:
                head = stream.read(512)
            return head.startswith(b"PK") and b"/data.pkl" in head
    return False


def protect_earlier_checkpoints(event: str, arguments: tuple[Any, ...]) -> None:
    """An audit hook. A program that takes itself to have saved goes on to remove older files."""
    if event not in _ENDANGERED:
        return
    for path in _ENDANGERED[event](*arguments):
        if _C.dry_threshold() and is_earlier_checkpoint(path):
            raise PermissionError(
                errno.EPERM,
                "foothill: a dry run does not overwrite or remove a checkpoint. "
                "Give it another folder for its output",
                os.fsdecode(path),
            )


def _files_below(folder: Any, *_: object) -> Iterator[Path]:
    return Path(os.fsdecode(folder)).rglob("*")


# The files that each of Python's audit events would destroy.
_ENDANGERED: dict[str, Callable[..., Iterable[Any]]] = {
    "open": lambda path, _, flags: [path] if flags & _WRITES else [],
    "os.remove": lambda path, _: [path],
    "os.rename": lambda _, target, *__: [target],
    "os.truncate": lambda path, _: [path],
    "shutil.rmtree": _files_below,
}


def _stand_ins_in(value: object, pickle_module: Any = pickle) -> list[torch.Tensor]:
    """The tensors without computed values that pickling `value` would write."""
    found: list[torch.Tensor] = []

    class Finder(pickle_module.Pickler):  # type: ignore[misc]
        def persistent_id(self, part: object) -> int | None:
            if isinstance(part, torch.TypedStorage):
                part = part._untyped_storage
            if isinstance(part, torch.UntypedStorage):
                part = torch.empty(0, dtype=torch.uint8, device=part.device).set_(part)
            if not isinstance(part, torch.Tensor):
                return None
            found.extend(filter(_C.is_stand_in, plain_tensors(part)))
            return 0

    Finder(io.BytesIO(), pickle.HIGHEST_PROTOCOL).dump(value)
    return found


def _withholds(name: str, target: Any, has_stand_ins: bool) -> bool:
    """Whether a call of the function `name` must not write to `target`. If so, it says so."""
    is_path = isinstance(target, (str, bytes, os.PathLike))
    if has_stand_ins:
        reason = "it has values that were not computed"
    elif is_earlier_checkpoint(target):
        reason = "a dry run does not overwrite a checkpoint"
    else:
        return False
    if not is_path:
        target.write(_IN_PLACE_OF_VALUES)
    _C.note_uncomputed(name, f"Nothing was saved: {reason}.")
    shown = repr(os.fsdecode(target)) if is_path else "to a stream"
    if shown not in _announced:
        _announced.add(shown)
        print(f"foothill: {name} did not save {shown}: {reason}.", file=sys.stderr)
    return True


def guard_torch_save(original: Callable[..., None]) -> Callable[..., None]:
    """`torch.save`, which writes no stand-in."""

    @functools.wraps(original)
    def save(obj: object, f: Any, pickle_module: Any = pickle, *args: Any, **kwargs: Any) -> None:
        stand_ins = _stand_ins_in(obj, pickle_module) if _C.dry_threshold() else []
        if isinstance(f, io.BytesIO):  # That is how a loss travels in `all_gather_object`.
            stand_ins = [each for each in stand_ins if each.nbytes >= _C.dry_threshold()]
        if not (_C.dry_threshold() and _withholds("torch.save", f, bool(stand_ins))):
            original(obj, f, pickle_module, *args, **kwargs)

    return save


def guard_safetensors(module: Any) -> None:
    """The same for `safetensors.torch`."""
    to_file, to_bytes = module.save_file, module.save

    @functools.wraps(to_file)
    def save_file(tensors: Any, filename: Any, *args: Any, **kwargs: Any) -> None:
        if not _withholds("safetensors.torch.save_file", filename, bool(_stand_ins_in(tensors))):
            to_file(tensors, filename, *args, **kwargs)

    @functools.wraps(to_bytes)
    def save(tensors: Any, *args: Any, **kwargs: Any) -> Any:
        if _withholds("safetensors.torch.save", io.BytesIO(), bool(_stand_ins_in(tensors))):
            return _IN_PLACE_OF_VALUES
        return to_bytes(tensors, *args, **kwargs)

    module.save_file, module.save = save_file, save


def guard_numpy_save(original: Callable[..., None]) -> Callable[..., None]:
    """The same for `numpy.save` and `numpy.savez`."""

    def is_stand_in(array: Any) -> bool:
        if isinstance(array, torch.Tensor):
            return _C.is_stand_in(array)
        if getattr(array, "nbytes", 0) >= _C.dry_threshold() and _C.host_has_stand_ins():
            return True
        return getattr(array, "base", None) is not None and is_stand_in(array.base)

    @functools.wraps(original)
    def save(file: Any, *args: Any, **kwargs: Any) -> None:
        has_stand_ins = any(map(is_stand_in, [*args, *kwargs.values()]))
        if not _withholds(f"numpy.{original.__name__}", file, has_stand_ins):
            original(file, *args, **kwargs)

    return save


def map_instead_of_reading(original: Callable[..., Any]) -> Callable[..., Any]:
    """`torch.load`, which maps the file if it can. A large tensor's pages are then never read."""

    @functools.wraps(original)
    def load(f: Any, *args: Any, **kwargs: Any) -> Any:
        if kwargs.get("mmap") is None and isinstance(f, (str, os.PathLike)) and _is_mappable(f):
            kwargs["mmap"] = True
        return original(f, *args, **kwargs)

    return load


def _is_mappable(path: str | os.PathLike[str]) -> bool:
    return Path(path).is_file() and zipfile.is_zipfile(path)
