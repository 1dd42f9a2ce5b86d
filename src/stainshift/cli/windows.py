"""Commands that open a window."""

import itertools
import os
import shutil
import subprocess
import sys
from importlib.util import find_spec
from pathlib import Path
from typing import Annotated

from typer import Exit, echo

from stainshift.core.errors import StainShiftError
from stainshift.core.options import Mpp, Option, Overwrite


def _has_qt() -> bool:
    return any(find_spec(binding) for binding in ("PySide6", "PyQt6", "PyQt5"))


def _has_display() -> bool:
    return sys.platform != "linux" or any(map(os.environ.get, ("DISPLAY", "WAYLAND_DISPLAY")))


def require_window() -> None:
    if not _has_qt():
        raise StainShiftError('A window needs Qt. Install it with: pip install ".[qt]"')
    if not _has_display():
        raise StainShiftError("There is no display to open a window on.")


def view(
    slides: Annotated[
        list[Path] | None,
        Option(
            "Slides",
            "Slides, folders, saved heatmaps or a workspace.",
            is_argument=True,
            metavar="[SLIDE]...",
        ),
    ] = None,
    mpp: Mpp = None,
) -> None:
    require_window()
    from stainshift.gui.launch import view_slides

    view_slides(slides or [], mpp)


def demo(
    out: Annotated[
        Path | None, Option("Save in", "Write the heatmap and a screenshot here, then close.")
    ] = None,
    overwrite: Overwrite = False,
) -> None:
    if _has_qt() and _has_display():
        from stainshift.gui.launch import run_demo

        run_demo(out, overwrite)
        if out:
            echo(f"Wrote the heatmap and a screenshot to {out.absolute()}")
        return
    names = (Path(f"stainshift-demo-{n}".removesuffix("-1")) for n in itertools.count(1))
    out = out or next(name for name in names if not name.exists())
    if _has_qt() and (xvfb := shutil.which("xvfb-run")):
        screen = [xvfb, "--auto-servernum", "--server-args=-screen 0 1600x1000x24"]
        again = [sys.executable, "-m", "stainshift", "demo", f"--out={out}"]
        raise Exit(subprocess.call([*screen, *again, *["--overwrite"] * overwrite]))
    from stainshift.jobs.heatmaps import heatmap_cohort
    from stainshift.samples.cohort import SHIFTED_MODEL, sample_slide

    heatmap_cohort(sample_slide("lab-b"), SHIFTED_MODEL, out, overwrite=overwrite)
    echo(f"Wrote the heatmap to {out.absolute()}. A screenshot needs Qt, and a display or Xvfb.")
