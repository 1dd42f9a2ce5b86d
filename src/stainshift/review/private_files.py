"""Files that would unblind a rater, or that name patients."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory

from stainshift.core.output import atomic_output


@contextmanager
def private_output(path: Path, overwrite: bool = False) -> Iterator[Path]:
    """As `atomic_output`, but at no moment can anyone except the owner read the file."""
    with atomic_output(path, overwrite) as draft, TemporaryDirectory(dir=draft.parent) as private:
        yield (written := Path(private, path.name))
        # A copy, since a USB stick or a network share may refuse chmod.
        (copy := written.with_name(f"{path.name}.copy")).touch(0o600)
        copy.write_bytes(written.read_bytes())
        copy.rename(draft)
