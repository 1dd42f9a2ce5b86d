import sys

import pytest
from hypothesis import settings
from support import PINK, PURPLE, filled, write_tiff

from stainshift.cli.main import main

settings.register_profile("quick", max_examples=40, deadline=None, derandomize=True, database=None)
settings.load_profile("quick")


@pytest.fixture
def spotted(tmp_path):
    """A pink 330 x 270 slide whose last whole 32 px patch, at (288, 224), is purple."""
    rgb = filled(270, 330, PINK, grain=6)
    rgb[224:256, 288:320] = PURPLE
    return write_tiff(tmp_path / "spotted.tiff", rgb)


@pytest.fixture
def command(monkeypatch, capsys):
    """Runs the command in this process. Returns its exit status and all that it printed."""

    def run(*arguments):
        monkeypatch.setattr(sys, "argv", ["stainshift", *map(str, arguments)])
        with pytest.raises(SystemExit) as stop:
            main()
        printed, code = "".join(capsys.readouterr()), stop.value.code
        return (1, f"{printed}{code}\n") if isinstance(code, str) else (code or 0, printed)

    return run
