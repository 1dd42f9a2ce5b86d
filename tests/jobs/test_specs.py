import ast
import json
import re
from pathlib import Path
from typing import Annotated

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from support import ROOT, darkness_model, modules_after

import stainshift
from stainshift import LabelRules, StainShiftError
from stainshift.cli import models as model_commands
from stainshift.cli.commands import COMMANDS, load_command
from stainshift.core.errors import option, with_titles
from stainshift.core.options import Option
from stainshift.core.progress import Progress
from stainshift.evaluation.spec import EvaluateSpec
from stainshift.jobs.background import Job
from stainshift.jobs.catalogue import SPECS, spec_type
from stainshift.jobs.command_line import as_words
from stainshift.jobs.records import spec_from_arguments, stored
from stainshift.jobs.spec import HeatmapSpec
from stainshift.training.spec import TrainSpec

SOURCES = sorted((ROOT / "src").rglob("*.py"))


class Longer(TrainSpec):
    warm_up: Annotated[int, Option("Warm-up", "Steps at a rising rate.", minimum=0)] = 0


def test_a_new_field_reaches_the_command_and_the_stored_job(tmp_path, command, monkeypatch):
    def train(spec: Longer):
        model_commands.run((Progress("Training", 1, 1, None) for _ in range(1)), spec)

    monkeypatch.setattr(model_commands, "train", train)
    monkeypatch.setitem(SPECS, "train", f"{__name__}:Longer")
    assert re.search(r"--warm-up INTEGER +Steps at a rising rate", command("train", "--help")[1])
    run = "train", "tiles", "--out", tmp_path / "m", "--warm-up"
    assert command(*run, -1) == (1, "Error: `--warm-up` must be at least 0, not -1.\n")
    assert command(*run, 7)[0] == 0
    job = Job.writing(tmp_path / "m")
    written = json.loads((job.folder / "job.json").read_text())
    assert (written["version"], written["spec"]["warm_up"]) == (2, 7)
    assert job.record().read_spec() == Longer.of(data="tiles", out=tmp_path / "m", warm_up=7)
    assert "--warm-up 7" in job.record().command


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"stpes": 3}, "train has no option 'stpes'. Did you mean 'steps'"),
        ({"steps": "many"}, "`steps` cannot be 'many'"),
        ({"steps": 0}, "`steps` must be at least 1, not 0"),
        ({"validation": 0.9}, "from 0 to 0.5, not 0.9"),
        ({"learning_rate": float("nan")}, "`learning_rate` cannot be nan"),
        ({"recipe": "mine"}, "Unknown recipe 'mine'"),
        ({"gan": 3j}, "`gan` cannot be 3j"),
        ({"share": 2}, "`share` must be from 0 to under 1"),
        ({"labels": "tumour"}, "no option 'labels'"),
    ],
)
def test_a_bad_keyword_is_one_line_of_ours(tmp_path, options, message):
    with pytest.raises(StainShiftError, match=message) as raised:
        stainshift.train(tmp_path, tmp_path / "m", **options)
    assert "\n" not in str(raised.value)


def test_python_may_give_objects_where_a_command_gives_names(spotted):
    model, items = darkness_model(), stainshift.load_data(spotted)
    plan = stainshift.Normalisation("spcn", ensemble=2)
    spec = HeatmapSpec.of(
        data=tuple(items), model=model, out="o", normalise=plan, seed=np.int64(3), mpp=np.float32(1)
    )
    assert spec.model is model and spec.data == items and spec.normalisation is plan
    with pytest.raises(StainShiftError, match="Give a name or a path"):
        stainshift.start_job(spec)


def test_empty_label_rules_differ_from_none():
    rules = LabelRules(groups={"low": ["6", "7"]}, positive="low")
    for labels in (None, LabelRules(), rules):
        spec = EvaluateSpec.of(model="demo", data="tiles", labels=labels)
        assert spec.label_rules == labels == EvaluateSpec.of(**stored(spec)).label_rules


names = st.text("abé µ-'\"", min_size=1, max_size=5).map(lambda text: f"n{text}e")


@given(
    st.fixed_dictionaries(
        {"data": names, "out": names},
        optional={
            "groups": names.map(lambda name: {name: [f"{name}1", f"{name}2"]}),
            "positive": names,
            "share": st.floats(0, 0.9),
            "seed": st.integers(-9, 9),
            "pretrained": st.booleans(),
            "overwrite": st.booleans(),
        },
    )
)
def test_a_spec_survives_its_record_and_its_command_line(values):
    spec = TrainSpec.of(**values)
    kept = json.loads(json.dumps(stored(spec)))
    words = as_words(TrainSpec.options().values(), kept)
    assert TrainSpec.of(**kept) == spec == spec_from_arguments(["train", *words])


def test_records_of_version_1_are_migrated(tmp_path, command):
    def record(name, arguments):
        (job := Job.writing(tmp_path / name)).folder.mkdir()
        old = {"format": "job", "version": 1, "arguments": arguments.split(), "started": 1.0}
        old |= {"directory": str(tmp_path), "out": str(tmp_path / name), "state": "failed"}
        (job.folder / "job.json").write_text(json.dumps(old))
        return job.record()

    words = "heatmap in --model=demo --out a --mpp 0.5 --region 1 2 3 4 --reference x --reference y"
    spec = record("a", words).read_spec()
    assert (spec.data, spec.model, spec.region) == (Path("in"), "demo", (1, 2, 3, 4))
    assert spec.reference == ["x", "y"] and spec.mpp == 0.5 and spec.force_mpp
    assert record("b", "train in --out b --no-such-option").kind == "train"
    assert command("jobs", "list")[1].count("failed") == 2
    assert command("jobs", "resume", tmp_path / "b") == (1, "Error: train needs `--out`.\n")


def test_specs_import_no_torch():
    code = "from stainshift.jobs.catalogue import *; [spec_type(name) for name in SPECS]"
    assert "torch" not in modules_after(code)
    assert [spec_type(name).command for name in SPECS] == list(SPECS)


def test_a_widget_names_options_by_their_titles_and_leaves_file_names_alone():
    message = f"a--mpp.svs needs {option('mpp')}."
    assert with_titles(message, {"mpp": "Resolution"}) == "a--mpp.svs needs “Resolution”."


def test_a_python_call_names_options_by_their_keywords():
    error = StainShiftError(f"a--b.svs: use {option('overwrite')} or {option('no_quality')}.")
    assert str(error) == "a--b.svs: use `overwrite=True` or `quality=False`."
    assert "use “Replace” or" in with_titles(str(error), {"overwrite": "Replace"})


def test_messages_name_only_options_that_exist():
    parameters = [each for name in COMMANDS for each in load_command(name).params]
    flags = {flag for each in parameters for flag in (*each.opts, *each.secondary_opts)}
    named = {
        option(node.args[0].value).strip("`")
        for path in SOURCES
        for node in ast.walk(ast.parse(path.read_text("utf-8")))
        if isinstance(node, ast.Call)
        and getattr(node.func, "id", None) == "option"
        and isinstance(node.args[0], ast.Constant)
    }
    assert named and named <= flags


def test_no_message_spells_an_option_by_hand():
    spelled = [
        (path.name, node.value)
        for path in SOURCES
        for node in ast.walk(ast.parse(path.read_text("utf-8")))
        if isinstance(node, ast.Constant) and re.search(r"\w --[a-z]", str(node.value))
    ]
    assert spelled == []
