import re
import shlex
import shutil

import pytest
from support import ROOT

PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]
OPENS_A_WINDOW = ("stainshift view", "stainshift review open")


def examples(page):
    return re.findall(r"```(python|sh)\n(.*?)```", page.read_text("utf-8"), re.S)


@pytest.mark.parametrize(
    "page",
    [page for page in PAGES if any("stainshift" in code for _, code in examples(page))],
    ids=lambda page: page.name,
)
def test_a_pages_examples_run_in_their_order(page, tmp_path, monkeypatch, command):
    monkeypatch.chdir(tmp_path)
    shutil.copytree(ROOT / "sample_data", tmp_path / "sample_data")
    for language, code in examples(page):
        if language == "python":
            exec(code, {})
        for line in code.splitlines() if language == "sh" else []:
            if line.startswith("stainshift") and not line.startswith(OPENS_A_WINDOW):
                status, printed = command(*shlex.split(line, comments=True)[1:])
                assert status == 0, f"{line}\n{printed}"


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    targets = re.findall(r"\]\((?!http)([^)#]+)", page.read_text("utf-8"))
    assert [target for target in targets if not (page.parent / target).exists()] == []
