"""Commands as users would type them."""

import os
import shlex
import subprocess
from collections.abc import Sequence


def as_command(arguments: Sequence[str]) -> str:
    """Quoted for this system's shell."""
    return subprocess.list2cmdline(arguments) if os.name == "nt" else shlex.join(arguments)
