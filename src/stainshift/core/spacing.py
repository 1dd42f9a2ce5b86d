"""Taking a few of many."""

from typing import Any


def evenly(things: Any, most: int) -> list[Any]:
    count = min(most, len(things))
    return [things[int((index + 0.5) * len(things) / count)] for index in range(count)]
