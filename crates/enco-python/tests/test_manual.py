"""The examples of the pages on Python."""

import doctest

import pytest
from models import ROOT


@pytest.mark.parametrize("page", ["python.md", "drop-in.md"])
def test_the_examples_print_what_the_manual_says(monkeypatch, page):
    monkeypatch.chdir(ROOT)
    text = (ROOT / "docs" / page).read_text(encoding="utf-8").replace("```", "")
    examples = doctest.DocTestParser().get_doctest(text, {}, page, f"docs/{page}", 0)
    failed, attempted = doctest.DocTestRunner(optionflags=doctest.ELLIPSIS).run(examples)
    assert attempted and not failed
