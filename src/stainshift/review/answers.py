"""Raters' answers: a log in the study's folder, to which rows are only ever added."""

import sqlite3
import time
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from contextlib import closing, contextmanager
from os import PathLike
from typing import NamedTuple, TypedDict, Unpack
from uuid import uuid4

from stainshift.core.errors import OptionError, StudyError, one_line
from stainshift.data.label_rules import name_key
from stainshift.review.study import Study

ANSWERS = "answers.sqlite"
SKIPPED, CANNOT_TELL, OTHER = -1, -2, -3
WORDS = {SKIPPED: "Skipped", CANNOT_TELL: "Cannot tell", OTHER: "None of these"}
_VERSION = 2
_MIGRATIONS = (
    """CREATE TABLE IF NOT EXISTS answers (
    id TEXT PRIMARY KEY, rater TEXT NOT NULL, name TEXT NOT NULL, turn INTEGER NOT NULL,
    time REAL NOT NULL, number INTEGER NOT NULL, choice INTEGER, comment TEXT NOT NULL,
    x REAL, y REAL, seconds REAL NOT NULL, study TEXT NOT NULL
)""",
    "ALTER TABLE answers ADD COLUMN washed_out TEXT",
)


class Answer(NamedTuple):
    """`choice` is an index into the study's choices, or one of `WORDS`. `x` and `y` mark a spot,
    as shares of the picture's side. `washed_out` has the letters of the pictures, A and B, whose
    nuclei are washed out, and is None if that was not asked."""

    choice: int | None = None
    comment: str = ""
    x: float | None = None
    y: float | None = None
    seconds: float = 0.0
    washed_out: str | None = None

    @property
    def is_given(self) -> bool:
        return self.choice not in (None, SKIPPED)


class AnswerFields(TypedDict, total=False):
    choice: int | None
    comment: str
    x: float | None
    y: float | None
    seconds: float
    washed_out: str | None


Answers = dict[int, Answer]


class _Row(NamedTuple):
    """`turn` counts a rater's rows, so that their order does not rest on a clock."""

    turn: int
    time: float
    id: str
    rater: str
    name: str
    case: int
    answer: Answer


class RatingSession:
    """One rater at work. A name that the study already knows goes on where it stopped."""

    def __init__(self, study: Study | str | PathLike[str], name: str) -> None:
        self.study = study if isinstance(study, Study) else Study.open(study)
        if not (name := name.strip()):
            raise OptionError("A rater needs a name or initials.")
        own = [row for row in _rows(self.study) if name_key(row.name) == name_key(name)]
        with _database(self.study) as database:
            database.execute("BEGIN IMMEDIATE")
            for statement in _MIGRATIONS[_version(database) :]:
                database.execute(statement)
            # Fails now, and not after the first case, if read-only.
            database.execute(f"PRAGMA user_version = {_VERSION}")
        self._rater, self.name = (own[0].rater, own[0].name) if own else (uuid4().hex, name)
        self._turn = own[-1].turn if own else 0
        self.answers: Answers = {row.case: row.answer for row in own}

    def answer(self, case: int) -> Answer:
        return self.answers.get(case, Answer())

    def record(self, case: int, **changes: Unpack[AnswerFields]) -> None:
        """Save part of an answer at once, such as `choice=0` for the first class or grade."""
        answer = self.answer(case)._replace(**changes)
        if not _fits(self.study, case, answer):
            raise OptionError(f"{self.study.folder} has no case {case} with {answer.choice}.")
        self._turn += 1
        row = uuid4().hex, self._rater, self.name, self._turn, time.time(), case
        with _database(self.study) as database:
            values = *row, *answer[:-1], self.study.about.id, answer.washed_out
            database.execute(f"INSERT INTO answers VALUES ({', '.join('?' * 13)})", values)
        self.answers[case] = answer

    def next_open(self, after: int = -1) -> int | None:
        """The next case that is not answered. Skipped ones come round again at the end."""
        cases = [*range(after + 1, self.study.about.count), *range(after + 1)]
        waiting = [case for case in cases if not self.answer(case).is_given]
        return min(waiting, key=lambda case: self.answer(case).choice == SKIPPED, default=None)


def rater_names(study: Study) -> list[str]:
    """The latest first."""
    return list(dict.fromkeys(row.name for row in sorted(_rows(study), key=lambda r: -r.time)))


def merged(copies: Sequence[Study]) -> dict[str, Answers]:
    """Each rater's last word on each case. Two who gave one name in two copies stay two."""
    by_rater: dict[tuple[str, str], Answers] = defaultdict(dict)
    for row in sorted({row for copy in copies for row in _rows(copy)}):
        by_rater[row.name, row.rater][row.case] = row.answer
    found, uses = {}, Counter[str]()
    for (name, _), answers in sorted(by_rater.items()):
        uses[name] += 1
        found[name if uses[name] == 1 else f"{name} (copy {uses[name]})"] = answers
    return found


def majority(raters: list[dict[int, int]]) -> dict[int, int]:
    """A tie cannot be told."""
    labels = {}
    for case in sorted({case for given in raters for case in given}):
        votes = Counter(given.get(case, SKIPPED) for given in raters)
        del votes[SKIPPED], votes[CANNOT_TELL]
        top = [label for label, count in votes.items() if count == max(votes.values())]
        labels[case] = top[0] if len(top) == 1 else CANNOT_TELL
    return labels


def _fits(study: Study, case: int, answer: Answer) -> bool:
    minimum = OTHER if study.about.kind == "audit" else SKIPPED
    is_choice = answer.choice in (None, *range(minimum, len(study.about.choices)))
    is_choice &= answer.washed_out in (None, "", "A", "B", "AB")
    return is_choice and case in range(study.about.count)


def _rows(study: Study) -> list[_Row]:
    if not (study.folder / ANSWERS).exists():
        return []
    columns = "turn, time, id, rater, name, number, choice, comment, x, y, seconds"
    with _database(study) as database:
        added = "washed_out" if (version := _version(database)) > 1 else "NULL"
        query = f"SELECT {columns}, {added}, study FROM answers"
        found = database.execute(query).fetchall() if version else []
    rows = sorted(_Row._make((*each[:6], Answer(*each[6:-1]))) for each in found)
    is_ours = all(each[-1] == study.about.id for each in found)
    if not (is_ours and all(_fits(study, row.case, row.answer) for row in rows)):
        raise StudyError(f"{study.folder / ANSWERS} holds answers to another study.")
    return rows


def _version(database: sqlite3.Connection) -> int:
    return int(database.execute("PRAGMA user_version").fetchone()[0])


@contextmanager
def _database(study: Study) -> Iterator[sqlite3.Connection]:
    path = study.folder / ANSWERS
    try:
        with closing(sqlite3.connect(path)) as database, database:
            if _version(database) > _VERSION:
                raise StudyError(f"{path} needs a newer StainShift.")
            yield database
    except sqlite3.Error as cause:
        raise StudyError(f"{path} cannot be used: {one_line(cause)}.") from cause
