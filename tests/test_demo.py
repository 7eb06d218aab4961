"""The script that `make demo` runs."""

import re
import sys
from pathlib import Path

EXAMPLES = Path(__file__).parents[1] / "examples"
RUN = [sys.executable, "-m", "foothill", "run", "--", sys.executable]


def test_the_demo_learns_and_resumes(command):
    assert "foothill" not in (EXAMPLES / "train.py").read_text()
    output = command(*RUN, EXAMPLES / "train.py", "--steps", "30").stdout
    assert "resumed from step 15" in output
    assert float(re.search(r"loss: (\S+)", output)[1]) < 3.2  # Guessing gives 4.85.
    assert float(re.search(r"peak device memory: (\S+) MiB", output)[1]) > 1
