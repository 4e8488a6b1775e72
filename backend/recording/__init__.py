"""Writing runs. `RunWriter` is public and needs numpy alone; the recorder needs the extra."""

from runglass.backend.recording.writer import RunWriter, new_run_id

__all__ = ["RunWriter", "new_run_id"]
