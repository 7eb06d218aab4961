"""The two promises: programs written for release 0.1.0 run, and the files that it stored open.

The folder 0.1.0 is never written anew. A later release gets a folder of its own. In it:

- `manual/` has the samples of that release's manual, and `port.py` is its example;
- `device.out` is what `device.py` printed under it;
- `names.json` and `flags.json` list its public names and the flags of its commands;
- `stored/` is what it wrote: a report on `port.py`, tensors, a profile, and the suite's files for
  `test/`. Only the absolute path of the folder was replaced.
"""

import shutil
from pathlib import Path

import pytest

collect_ignore = ["0.1.0"]


@pytest.fixture
def project(tmp_path, monkeypatch, plain_environment):
    """A copy of the folder 0.1.0, as the working directory."""
    folder = Path(shutil.copytree(Path(__file__).with_name("0.1.0"), tmp_path / "project"))
    monkeypatch.chdir(folder)
    # Three of the programs make a float64 torch.eye on the device, which a card refuses.
    monkeypatch.setitem(plain_environment, "FOOTHILL_ALLOW", "aten::eye")
    return folder
