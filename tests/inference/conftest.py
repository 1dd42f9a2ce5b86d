import pytest

from stainshift.models.engine import Engine


@pytest.fixture
def encoded(monkeypatch):
    """The number of patches in each call of an encoder."""
    counts, encode = [], Engine.encode
    monkeypatch.setattr(
        Engine, "encode", lambda *given: counts.append(len(given[1])) or encode(*given)
    )
    return counts
