import json
from dataclasses import replace

import numpy as np
import pytest
from PIL import Image
from sklearn import metrics
from support import PINK, PURPLE, Darkness, darkness_model, filled

import stainshift
from stainshift.data.items import Item
from stainshift.evaluation.metrics import Scores
from stainshift.evaluation.results import Evaluation, Level


@pytest.fixture
def items(tmp_path):
    """Four slides of three tiles. One tile of the second, and two of the last, look wrong."""
    for name, colour in (("p", PINK), ("d", PURPLE)):
        Image.fromarray(filled(32, 32, colour)).save(tmp_path / f"{name}.png")
    slides = [("pink", "ppp"), ("pink", "ppd"), ("purple", "ddd"), ("purple", "dpp")]
    return [
        Item(tmp_path / f"{look}.png", label, patient=str(number), mpp=1)
        for number, (label, looks) in enumerate(slides)
        for look in looks
    ]


@pytest.mark.parametrize("positive", [None, "b"])
def test_scores_are_those_of_scikit_learn(positive):
    rng = np.random.default_rng(0)
    truth = rng.choice(3, 200, p=[0.6, 0.3, 0.1])
    found = rng.dirichlet(np.ones(3), 200) + 0.3 * np.eye(3)[truth]
    scores, calls = Scores("abc", truth, found, positive), found.argmax(axis=1)
    counted = [1] if positive else [0, 1, 2]
    areas = metrics.average_precision_score(np.eye(3)[truth], found, average=None)
    assert np.array_equal(scores.confusion, metrics.confusion_matrix(truth, calls))
    assert (scores.accuracy, scores.balanced_accuracy, scores.f1, scores.pr_auc) == pytest.approx(
        (
            metrics.accuracy_score(truth, calls),
            metrics.balanced_accuracy_score(truth, calls),
            metrics.f1_score(truth, calls, labels=counted, average="macro"),
            areas[counted].mean(),
        )
    )


def test_a_tied_vote_is_wrong_and_a_mixed_slide_has_none():
    truth, calls = np.array([[0, 0, 0, 0, 0, 0, 1, 1], [0, 0, 1, 0, 1, 0, 1, 1]])
    slides = np.array([0, 0, 0, 1, 1, 2, 2, -1])
    votes = Level([Scores("ab", truth, np.eye(2)[calls])], slides).voted(slides)
    assert votes.scores[0].is_right.tolist() == [True, False]
    assert "several labels: 1 of the 3 slides." in votes.to_dict()["note"]
    lines = Evaluation([{"name": "m"}], votes, votes).lines()
    assert "On 2 slides:" not in lines and "no fair sample" in lines[-1]


def test_two_patients_give_no_number_but_their_slides_keep_the_papers_test(tmp_path, items):
    items = [replace(i, patient=i.label, slide=str(n)) for n, i in enumerate(items * 3)]
    contrary = darkness_model(classes=["purple", "pink"])
    result = stainshift.evaluate(darkness_model(), items, tmp_path / "r.html", against=contrary)
    for level in (result.summary, result.summary["slides"]):
        assert not any(level["intervals"].values()) and "too few patients, 2 " in level["note"]
        assert level["mcnemar"]["p_value_by_patient"] is None
        assert level["difference"]["accuracy"] == {"value": 0.5, "interval": None}
    assert result.summary["mcnemar"]["p_value"] is None
    assert result.summary["slides"]["mcnemar"]["p_value"] == pytest.approx(0.003933, abs=1e-6)
    for text in ("\n".join(result.lines()), (tmp_path / "r.html").read_text(encoding="utf-8")):
        assert text.count("too few patients") == 2 and text.count("p = ") == 1
        assert "by slide: p = 0.0039. This holds only if" in text


def test_slides_do_not_stand_in_for_unknown_patients(items):
    items = [replace(item, patient=None, slide=str(n)) for n, item in enumerate(items)]
    summary = stainshift.evaluate(darkness_model(), items).summary
    assert summary["patients"] is None and not any(summary["intervals"].values())
    assert "patients are unknown" in summary["note"]


def test_two_models_by_patch_and_slide_in_a_page_and_json(tmp_path, items):
    names = {"pink": "<script>a()</script>", "purple": "b & <i>c"}
    items = [
        replace(item, label=names[item.label], patient=item.patient + copy)
        for copy in "ab"
        for item in items
    ]
    model = darkness_model(classes=list(names.values()))
    contrary = darkness_model(classes=list(names.values())[::-1])
    contrary.name = "<img src=x>"
    result = stainshift.evaluate(model, items, tmp_path / "r.html", against=contrary)
    saved = json.loads((tmp_path / "r.json").read_text())
    assert saved["confusion"] == [[10, 2], [4, 8]]
    assert saved["against"]["confusion"] == [[2, 10], [8, 4]]
    assert saved["slides"]["confusion"] == [[4, 0], [2, 2]]
    # The patients' gains are 3, 1, 3 and -1, twice: 22 of the 256 swaps are as far from 0.
    assert saved["mcnemar"]["p_value"] == pytest.approx(22 / 256) and saved["note"] is None
    assert saved["difference"]["accuracy"]["value"] == 0.5
    assert "On 8 slides:" in result.lines()
    page = (tmp_path / "r.html").read_text(encoding="utf-8")
    assert "&lt;script&gt;a()" in page and "&lt;img src=x&gt;" in page and "0.750 (" in page
    assert not any(tag in page for tag in ("<script>a", "<i>", "<img src=x"))
    with pytest.raises(stainshift.StainShiftError, match="already exists"):
        stainshift.evaluate(model, items, tmp_path / "r.html")


def test_one_output_is_scored_against_the_other_label(items):
    scores = stainshift.evaluate(darkness_model(classes=["purple"]), items).scores
    assert scores.confusion.tolist() == [[4, 2], [1, 5]]
    assert scores.f1 == pytest.approx(8 / 11)


@pytest.mark.parametrize(
    "rules", [{"positive": "purple"}, {"groups": {"pale": ["pink", "rose"]}}], ids=str
)
def test_rules_that_join_labels_join_the_models_classes(items, rules):
    class TwoPinks(Darkness):
        def forward(self, images):
            return super().forward(images)[:, [0, 0, 1]]

    model = darkness_model(TwoPinks(), classes=["pink", "rose", "purple"])
    scores = stainshift.evaluate(model, items, labels=stainshift.LabelRules(**rules)).scores
    assert scores.confusion.tolist() == [[5, 1], [2, 4]]
    assert scores.probabilities.sum(axis=1) == pytest.approx(1)


def test_a_report_never_replaces_a_users_json_file(tmp_path, items):
    (outlines := tmp_path / "r.json").write_text("[]")
    for _ in range(2):
        stainshift.evaluate(darkness_model(), items, tmp_path / "r.html", overwrite=True)
    assert outlines.read_text() == "[]"
    assert sorted(path.name for path in tmp_path.glob("r*.json")) == ["r-2.json", "r.json"]


def test_an_error_names_the_table_that_was_given(tmp_path, items):
    (table := tmp_path / "given.csv").write_text("path,label,mpp\np.png,fat,1\nd.png,pink,1\n")
    with pytest.raises(stainshift.StainShiftError) as caught:
        stainshift.evaluate(darkness_model(), table)
    assert str(table) in str(caught.value) and "p.png" not in str(caught.value)


@pytest.mark.parametrize(
    "how", [{"encoder": "demo"}, {"arch": "test_resnet", "steps": 1, "pretrained": False}]
)
def test_training_data_is_recognised_under_any_name(tmp_path, how, no_figures):
    items = []
    for number in range(6):
        name, colour = [("pink", PINK), ("purple", PURPLE)][number % 2]
        Image.fromarray(filled(96, 96, colour, 3 + number)).save(path := tmp_path / f"{number}.png")
        items.append(Item(path, name, mpp=1))
    model = stainshift.train(items[:4], tmp_path / "m", **how)
    assert not stainshift.evaluate(model, items[4:]).warnings
    items[3] = replace(items[3], path=items[3].path.rename(tmp_path / "new.png"))
    result = stainshift.evaluate(model, items[2:], page := tmp_path / "r.html")
    for text in (result.lines()[0], result.plain_lines()[0], page.read_text("utf-8")):
        assert "m was trained on at least 2 of these 4" in text
