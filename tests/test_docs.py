import re
import runpy
import shlex
import shutil

import pytest
from support import ROOT

PAGES = [ROOT / "README.md", ROOT / "CHANGELOG.md", *sorted(ROOT.glob("docs/*.md"))]
OPENS_A_WINDOW = ("stainshift view", "stainshift review open")


def examples(page):
    return re.findall(r"```(python|sh|text)\n(.*?)```", page.read_text("utf-8"), re.S)


def anchors(page):
    headings = re.findall(r"^#+ (.*)", page.read_text("utf-8"), re.M)
    return {re.sub(r"[^\w -]", "", each).lower().replace(" ", "-") for each in headings}


@pytest.mark.parametrize(
    "page",
    [page for page in PAGES if any("stainshift" in code for _, code in examples(page))],
    ids=lambda page: page.name,
)
def test_a_pages_examples_run_in_their_order(page, tmp_path, monkeypatch, command):
    """A text block shows what the last command prints, with ... for any text."""
    monkeypatch.chdir(tmp_path)
    shutil.copytree(ROOT / "sample_data", tmp_path / "sample_data")
    names, printed = {}, ""
    for language, code in examples(page):
        if language == "python":
            exec(code, names)
        for line in code.splitlines():
            if language == "text":
                assert re.search(".*".join(map(re.escape, line.split("..."))), printed), printed
            elif line.startswith("stainshift ") and not line.startswith(OPENS_A_WINDOW):
                status, printed = command(*shlex.split(line, comments=True)[1:])
                assert status == 0, f"{line}\n{printed}"


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    for file, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text("utf-8")):
        target = page.parent / file if file else page
        assert target.exists() and (not anchor or anchor in anchors(target)), f"{file}#{anchor}"


def test_the_reference_is_what_the_code_says():
    script = runpy.run_path(str(ROOT / "scripts" / "build_reference.py"))
    is_current = script["PAGE"].read_text("utf-8") == script["reference"]()
    assert is_current, "Run `python scripts/build_reference.py`."
