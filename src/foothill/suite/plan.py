"""The cases of one shard, and the file that holds them."""

from __future__ import annotations

import dataclasses
import re
from collections.abc import Sequence
from pathlib import Path

from foothill.suite import cases, files
from foothill.suite.cases import Case, Shard
from foothill.suite.errors import SuiteError
from foothill.suite.pool.pool import Pool
from foothill.suite.pool.slot import FileListing
from foothill.suite.progress import Progress

_LONGEST_LOG = 8000


@dataclasses.dataclass(frozen=True)
class UnimportedFile:
    """A file that did not import, or that skipped itself. It is reported as one case."""

    file: str
    message: str
    log: str
    status: str = "error"

    @classmethod
    def of(cls, listing: FileListing) -> UnimportedFile:
        """The record of a file whose import failed or skipped it."""
        # Addresses differ from run to run, and a shard's file must not.
        message, log = map(_without_addresses, (listing.error or listing.skipped, listing.log))
        return cls(listing.file, message, log, "error" if listing.error else "skipped")


@dataclasses.dataclass(frozen=True)
class ShardPlan:
    """The cases that one shard is to run, and the files that it reports as not imported."""

    shard: Shard
    cases: Sequence[Case]
    unimported: Sequence[UnimportedFile] = ()
    num_shards: int = 1

    @classmethod
    def of(cls, shard: Shard, listings: Sequence[FileListing]) -> ShardPlan:
        """The plan that has every case of these files."""
        found = sorted(Case(each.file, name) for each in listings for name in each.names)
        unimported = [each for each in listings if each.error or (each.skipped and not each.names)]
        return cls(shard, found, [UnimportedFile.of(each) for each in unimported])

    def write(self, folder: Path) -> None:
        """Writes the plan into `folder`, for `run --cases-json`."""
        content = {
            "shard": self.shard.number,
            "num_shards": self.num_shards,
            "test_type": self.shard.kind,
            "total_cases": len(self.cases),
            "cases": [{"nodeid": case.nodeid, "file": case.file} for case in self.cases],
            "collection_errors": [dataclasses.asdict(each) for each in self.unimported],
        }
        name = f"{self.shard.kind}_cases_shard_{self.shard.number}.json"
        files.write_object(folder / name, content, indent=None)

    @classmethod
    def read(cls, path: Path, device: str) -> ShardPlan:
        """The plan in a file that `collect` wrote, or the vendor's script."""
        content = files.read_object(path)
        try:
            kind = content.get("test_type", cases.REGULAR)
            if kind not in cases.KINDS:
                raise ValueError(f"its test_type is {kind!r}")
            listed = dict.fromkeys(_case(entry, device) for entry in content["cases"])
            return cls(
                Shard(kind, int(content.get("shard", 1))),
                list(listed),
                [UnimportedFile(**each) for each in content.get("collection_errors", ())],
                int(content.get("num_shards", 1)),
            )
        except files.SHAPE_ERRORS as error:
            problem = f"it lacks {error}" if isinstance(error, KeyError) else error
            raise SuiteError(f"{path} is not a shard's list of cases: {problem}") from None


def _case(entry: dict[str, str], device: str) -> Case:
    """Prefers the entry's file to the id's, which is relative to an unknown root folder."""
    case = Case.parse(entry["nodeid"])
    file = cases.normal_path(entry.get("file") or case.file)
    return Case(file, cases.normal_name(case.name, device))


def _without_addresses(log: str) -> str:
    return re.sub(r"0x[0-9a-f]{8,}", "0x…", log[-_LONGEST_LOG:])


def list_cases(pool: Pool, names: Sequence[str], *, then_run: bool = False) -> list[FileListing]:
    """Imports the files in the pool, and returns what each holds. See `Pool.list_cases`."""
    listings = []

    def done(listing: FileListing) -> None:
        listings.append(listing)
        if listing.error:
            progress.advance("broken", f"{listing.file}: {listing.error}")
        elif not listing.names:
            progress.advance("skipped", f"{listing.file}: {listing.skipped or 'it has no cases'}")
        else:
            progress.advance("imported")

    with Progress("Importing", len(names)) as progress:
        pool.list_cases(names, done, then_run=then_run)
    return sorted(listings, key=lambda listing: listing.file)
