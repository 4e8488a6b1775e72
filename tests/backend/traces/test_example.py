import re
import subprocess
import sys
from pathlib import Path

import pytest

from tests.backend.traces.made import summary_of

PAGE = Path(__file__).parents[3] / "docs" / "api" / "traces.md"


def test_the_documented_sampler_finds_its_target(tmp_path):
    code = re.search(r"```python\n(.*?)```", PAGE.read_text(encoding="utf-8"), re.DOTALL)[1]
    (tmp_path / "sampler.py").write_text(code)
    subprocess.run([sys.executable, "sampler.py"], cwd=tmp_path, check=True, timeout=200)
    snapshot, table, problems = summary_of(tmp_path / "metropolis.zarr")
    assert (snapshot.finished, snapshot.warmup.lengths, problems) == (True, (500, 500), [])
    assert table.label(1) == "position[y]"
    assert table.column("mean") == pytest.approx([1, -2], abs=0.15)
    assert table.column("sd") == pytest.approx([1, 1], abs=0.15)
