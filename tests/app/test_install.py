"""The wheel, as it works outside the checkout."""

import json
import os
import shutil
import subprocess
import sys
import sysconfig
import zipfile
from pathlib import Path

ROOT = Path(__file__).parents[2]
BUILD = "from setuptools import build_meta; build_meta.build_wheel('..')"
RUN = "import sys; from runglass.app.cli import main; sys.exit(main())"


def test_the_wheel_adds_only_runglass_and_works_by_itself(tmp_path):
    source = tmp_path / "source"
    for name in ("app", "views", "models", "backend"):
        shutil.copytree(ROOT / name, source / name)
    for name in ("pyproject.toml", "README.md", "LICENSE"):
        shutil.copy(ROOT / name, source)
    subprocess.run([sys.executable, "-c", BUILD], cwd=source, check=True, capture_output=True)
    with zipfile.ZipFile(next(tmp_path.glob("*.whl"))) as wheel:
        wheel.extractall(site := tmp_path / "site")
    (metadata,) = site.glob("*.dist-info")
    assert {path.name for path in site.iterdir()} == {"runglass", metadata.name}
    assert "[gui_scripts]" in (metadata / "entry_points.txt").read_text()

    def run(*arguments):
        # -S leaves out the hook that points the editable install at the checkout.
        path = os.pathsep.join([str(site), sysconfig.get_path("purelib")])
        command = [sys.executable, "-S", "-c", RUN, *map(str, arguments)]
        return subprocess.check_output(command, cwd=tmp_path, env=os.environ | {"PYTHONPATH": path})

    demo = site / "runglass" / "app" / "data" / "demo.zip"
    assert json.loads(run("info", demo, "--json"))["layers"] == 12
    run("render", demo, "-o", "demo.png")
    assert (tmp_path / "demo.png").stat().st_size > 20_000
