"""Each public name says what it is for, names its arguments, and has an example that runs."""

import doctest
import inspect
import re
import shutil

import pytest

from tests.test_docs import ROOT, workplace  # noqa: F401
from tfaudio_input import HParams
from tools.api_page import docstring, page, public_members, public_names, signature

NAMES = {name: value for _, name, value in public_names()}


@pytest.mark.parametrize("name", NAMES)
def test_it_is_explained(name):
    assert "Example:" in docstring(NAMES[name])
    for each, value in {name: NAMES[name], **public_members(NAMES[name])}.items():
        prose = docstring(value).partition("Example:")[0]
        arguments = signature(value).parameters if signature(value) else ()
        assert [word for word in arguments if not re.search(rf"\b{word}\b", prose)] == [], each


@pytest.mark.parametrize("name", [name for name in NAMES if re.fullmatch(".+DataSet", name)])
def test_a_job_lists_settings_that_exist(name):
    section = docstring(NAMES[name]).partition("\nSettings:\n")[2].partition("\n\n")[0]
    listed = ", ".join(re.findall(r"^    (\w[\w, ]*): ", section, re.MULTILINE)).split(", ")
    assert set(listed) - HParams().to_dict().keys() == set()


@pytest.fixture
def in_a_copy(workplace, tmp_path, monkeypatch):  # noqa: F811
    monkeypatch.chdir(shutil.copytree(workplace, tmp_path / "copy"))
    yield
    shutil.rmtree(tmp_path / "copy")  # All copies together would take gigabytes.


@pytest.mark.parametrize("name", NAMES)
@pytest.mark.usefixtures("in_a_copy")
def test_its_examples_run(name):
    """A class's own comes first, and imports all that it needs. Those of its methods go on from there."""
    text = "\n\n".join(map(docstring, [NAMES[name], *public_members(NAMES[name]).values()]))
    examples = doctest.DocTestParser().get_doctest(text, {}, name, inspect.getsourcefile(NAMES[name]), 0)
    assert any(example.want for example in examples.examples), "Show a result."
    report = []
    runner = doctest.DocTestRunner(optionflags=doctest.ELLIPSIS | doctest.NORMALIZE_WHITESPACE)
    assert not runner.run(examples, out=report.append).failed, "".join(report)


def test_the_api_page_is_current():
    assert page() + "\n" == (ROOT / "docs" / "api.md").read_text(), "Run `make docs`."
