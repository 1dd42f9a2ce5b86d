"""One job of a cohort, and the digests by which its inputs are known again."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path

from stainshift.core.fingerprints import fingerprint
from stainshift.core.identity import digest_of, file_state
from stainshift.core.receipts import source_of
from stainshift.data.items import Item
from stainshift.jobs.summary import Row, new_row


@dataclass(eq=False)
class Job:
    """A slide, or tiles that are done together. `stems` and `rows` have an entry for each item."""

    items: list[Item]
    stems: list[str]
    outputs: list[Path]
    rows: list[Row] = field(default_factory=list)
    share_done: float = 0.0

    @property
    def key(self) -> str:
        return source_of(self.items[0].path)

    def mark(self, status: str, error: object = None) -> None:
        named = zip(self.items, self.stems, strict=True)
        self.rows = [new_row(item, stem, status, error) for item, stem in named]


def describe(items: Sequence[Item]) -> dict[str, object]:
    """A receipt's fields on its inputs."""
    states = [file_state(item.path) for item in items]
    # Some file systems keep a date only to two seconds.
    dated = [[(s[0], int(s[1]) // 2_000_000_000) for s in state[1:]] for state in states]
    return {
        "sources": [source_of(item.path) for item in items],
        "inputs": inputs_digest(items),
        "portable": digest_of(dated, resolutions_digest(items))[:32],
        "content": content_of(items),
        "resolutions": resolutions_digest(items),
    }


def inputs_digest(items: Sequence[Item], as_if_at: Sequence[Path] = ()) -> str:
    states = [file_state(item.path) for item in items]
    for state, path in zip(states, as_if_at, strict=False):
        state[0] = str(path)
    return digest_of([(state, item.given_mpp()) for state, item in zip(states, items, strict=True)])


def content_of(items: Sequence[Item]) -> str:
    return fingerprint([item.path for item in items])


def resolutions_digest(items: Sequence[Item]) -> str:
    return digest_of([item.given_mpp() for item in items])[:16]
