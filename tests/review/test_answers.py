import json
import shutil
import subprocess
import sys

import numpy as np
import pytest

import stainshift
from stainshift.core.errors import OptionError, StudyError
from stainshift.evaluation.by_patient import Patients
from stainshift.review.agreement import Agreement
from stainshift.review.answers import ANSWERS, CANNOT_TELL, SKIPPED, Answer, merged
from stainshift.review.study import Study

RATE_FOR_EVER = """
import itertools, sys, stainshift
session = stainshift.RatingSession(sys.argv[1], "Simulated")
for turn in itertools.count():
    session.record(turn % 19, choice=turn % 3, seconds=turn)
    print(turn, flush=True)
"""


def test_a_kill_loses_no_answer(study):
    command = [sys.executable, "-c", RATE_FOR_EVER, study.folder]
    with subprocess.Popen(command, stdout=subprocess.PIPE) as rater:
        saved = [int(rater.stdout.readline()) for _ in range(12)]
        rater.kill()
        saved += map(int, rater.stdout.read().split())
    session = stainshift.RatingSession(study, " simulated")
    assert all(session.answer(turn % 19).seconds >= turn for turn in saved)
    assert all(each.choice == each.seconds % 3 for each in session.answers.values())
    session.record(0, choice=2)
    assert merged([study])["Simulated"][0].choice == 2


def test_skipped_cases_come_round_last(study):
    session, shown = stainshift.RatingSession(study, "Simulated"), [-1]
    while (case := session.next_open(shown[-1])) is not None:
        session.record(case, choice=SKIPPED if case in (2, 5) and case not in shown else 0)
        shown.append(case)
    assert shown[1:] == [*range(19), 2, 5]


def test_copies_merge_with_each_raters_last_word(tmp_path, study):
    stainshift.RatingSession(study, "Simulated A").record(0, choice=0)
    copies = [Study.open(shutil.copytree(study.folder, tmp_path / name)) for name in "xy"]
    stainshift.RatingSession(copies[0], "Simulated A").record(0, choice=2)
    for copy, choice in zip(copies, (0, 1), strict=True):
        stainshift.RatingSession(copy, "Simulated B").record(1, choice=choice)
    raters = merged([*copies, study, study])
    assert list(raters) == ["Simulated A", "Simulated B", "Simulated B (copy 2)"]
    choices = [[(case, a.choice) for case, a in each.items()] for each in raters.values()]
    assert sorted(choices) == [[(0, 2)], [(1, 0)], [(1, 1)]]


def test_the_report_has_kappa_within_and_between_raters(tmp_path, study, command):
    pairs = json.loads((tmp_path / "key.json").read_text())["pairs"]
    copy = shutil.copytree(study.folder, tmp_path / "copy")
    firsts = [pair["repeats"] for pair in pairs if pair["role"] == "repeat"]
    steady = stainshift.RatingSession(study, "Simulated A")
    fickle = stainshift.RatingSession(copy, "Simulated B")
    for case, pair in enumerate(pairs):
        first = case if pair["repeats"] is None else pair["repeats"]
        grade = firsts.index(first) if first in firsts else 0
        steady.record(case, choice=grade)
        fickle.record(case, choice=grade if first == case else 2 - grade)
    both = [study.folder, copy]
    found = stainshift.review_report(both, tmp_path / "key.json", tmp_path / "r.html").page()
    assert {name: (each.count, each.kappa) for name, each in found["agreement"].items()} == {
        "Simulated A, on hidden repeats": (3, 1),
        "Simulated B, on hidden repeats": (3, pytest.approx(-0.5)),
        "Simulated A and Simulated B": (12, 1),
    }


def test_answers_and_keys_of_another_study_are_refused(tmp_path, cohort, study):
    methods, key, out = ["macenko", "reinhard"], tmp_path / "other.json", tmp_path / "r.html"
    other = stainshift.new_review(cohort, tmp_path / "other", key, methods, tiles=6, side=32)
    with pytest.raises(StudyError, match="no answer yet"):
        stainshift.review_report(other.folder, key, out)
    stainshift.RatingSession(study, "Simulated").record(0, choice=0)
    with pytest.raises(StudyError, match="is not the key"):
        stainshift.review_report(study.folder, key, out)
    shutil.copy(study.folder / ANSWERS, other.folder)
    with pytest.raises(StudyError, match="another study"):
        stainshift.review_report(other.folder, key, out)
    (other.folder / ANSWERS).write_text("Not a database. " * 20)
    with pytest.raises(StudyError, match="cannot be used"):
        stainshift.RatingSession(other, "Simulated")


@pytest.mark.parametrize(("case", "choice"), [(19, 0), (-1, 0), (0, 3), (0, CANNOT_TELL)])
def test_an_answer_that_the_study_does_not_offer_is_refused(study, case, choice):
    with pytest.raises(OptionError):
        stainshift.RatingSession(study, "Simulated").record(case, choice=choice)


def agreement(pairs, weights, patients=1000):
    return Agreement.of(pairs, Patients(np.arange(len(pairs)) % patients), weights)


def answers_of(table):
    cells = ((a, b, count) for a, row in enumerate(table) for b, count in enumerate(row))
    return [(Answer(a), Answer(b)) for a, b, count in cells for _ in range(count)]


@pytest.mark.parametrize(
    ("table", "weights", "kappa"),
    [
        ([[20, 5], [10, 15]], None, 0.4),
        ([[88, 14, 18], [10, 40, 10], [2, 6, 12]], None, 0.4915),  # Cohen 1960, table 2
        ([[88, 14, 18], [10, 40, 10], [2, 6, 12]], "linear", 1 - 0.4 / 0.76),
        ([[20, 0, 5], [0, 0, 0], [10, 0, 15]], "linear", 0.4),
    ],
)
def test_kappa_of_known_tables(table, weights, kappa):
    left_out = [
        (Answer(0), each) for each in (None, Answer(), Answer(SKIPPED), Answer(CANNOT_TELL))
    ]
    found = agreement([*answers_of(table), *left_out], weights)
    assert (found.count, found.kappa) == (sum(map(sum, table)), pytest.approx(kappa, abs=1e-4))
    assert found.interval[0] < kappa < found.interval[1]


def test_answers_that_hardly_vary_claim_no_certainty():
    assert agreement(answers_of([[8]]), "linear") == Agreement(8, 1, None, None, None)
    assert agreement(answers_of([[4, 0], [0, 4]]), "linear").interval[0] < 0.3


def test_many_cases_of_two_patients_give_kappa_no_interval():
    found = agreement(answers_of([[20, 5], [10, 15]]), None, patients=2)
    assert found.interval is None and "too few patients" in found.shortfall
