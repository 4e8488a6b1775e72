"""Running the command line: in this process for speed, or in a child under a fault."""

import io
import json
import subprocess
import sys
from contextlib import redirect_stderr, redirect_stdout
from dataclasses import dataclass

import pytest

from runglass.app.cli import main


@dataclass
class Outcome:
    status: int
    out: str
    err: str

    def __post_init__(self):
        assert "Traceback" not in self.err, self.err
        assert "runglass: unexpected" not in self.err, self.err

    @property
    def json(self):
        return json.loads(self.out, parse_constant=lambda name: pytest.fail(f"{name} in JSON"))


def runglass(*arguments):
    out, err = (io.TextIOWrapper(io.BytesIO(), "utf-8", newline="") for _ in range(2))
    with redirect_stdout(out), redirect_stderr(err):
        try:
            status = main(list(map(str, arguments)))
        except SystemExit as stop:
            status = stop.code
    return Outcome(status, _text_of(out), _text_of(err))


def _text_of(stream):
    stream.flush()
    return stream.buffer.getvalue().decode()


def runglass_child(*arguments, before="", **options):
    """Run a real process, which first executes the Python code `before`."""
    code = f"import sys\n{before}\nfrom runglass.app.cli import main\nsys.exit(main())"
    command = [sys.executable, "-c", code, *map(str, arguments)]
    done = subprocess.run(command, capture_output=True, encoding="utf-8", timeout=240, **options)
    return Outcome(done.returncode, done.stdout, done.stderr)
