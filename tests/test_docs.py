"""The manual's examples run, and its links lead somewhere."""

import re
import shutil
import subprocess
import sys
import tomllib
from importlib.util import find_spec
from pathlib import Path

import numpy as np
import pytest
import soundfile
from absl import flags

from tests.helpers import DEMO_CORPUS
from tests.textgrids import random_phones, write_textgrid
from tfaudio_input import convert

ROOT = Path(__file__).parent.parent
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]


@pytest.fixture(scope="module")
def workplace(tmp_path_factory):
    """What every page may assume: a corpus, the records made from it, and made-up alignments, emotions and songs."""
    folder = tmp_path_factory.mktemp("manual")
    shutil.copytree(str(DEMO_CORPUS), folder / "LJSpeech-1.1")
    convert(folder / "LJSpeech-1.1", folder / "records")
    (folder / "EmoDB").mkdir()
    for number, file in enumerate(sorted((folder / "LJSpeech-1.1" / "wavs").iterdir())):
        samples, rate = soundfile.read(file)
        write_textgrid(folder / "TextGrids" / f"{file.stem}.TextGrid", random_phones(len(samples) / rate, number))
        name = f"{3 + number // 8:02d}a0{1 + number % 2}{'WFTN'[number // 2 % 4]}a.wav"
        soundfile.write(folder / "EmoDB" / name, samples[::-1], rate)
    rng = np.random.default_rng(0)
    for song in ("one", "two", "three", "four"):
        (folder / "musdb18hq" / "train" / song).mkdir(parents=True)
        for stem in ("vocals", "drums", "bass", "other"):
            soundfile.write(
                folder / "musdb18hq" / "train" / song / f"{stem}.wav", rng.normal(0, 0.1, (100_000, 2)), 44100
            )
    return folder


def examples(page):
    return re.findall(r"^```python\n(.*?)^```", page.read_text(), re.DOTALL | re.MULTILINE)


@pytest.mark.parametrize("page", list(filter(examples, PAGES)), ids=lambda page: page.name)
def test_the_examples_run(page, workplace, tmp_path, monkeypatch):
    monkeypatch.chdir(shutil.copytree(workplace, tmp_path / "copy"))
    known, namespace = set(flags.FLAGS), {}
    for number, example in enumerate(examples(page), start=1):
        if not all(map(find_spec, re.findall(r"^(?:import|from) (torch|transformers)\b", example, re.MULTILINE))):
            continue  # The tests don't install these.
        exec(compile(example, f"{page.name}, example {number}", "exec"), namespace)
    for name in [name for name in flags.FLAGS if name.startswith("data_") and name not in known]:
        delattr(flags.FLAGS, name)
    assert len(namespace) > 1


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_the_links_lead_somewhere(page):
    targets = re.findall(r"\]\((?!https?:|#)([^)#]+)", page.read_text())
    assert [target for target in targets if not (page.parent / target).exists()] == []


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_the_links_to_sections_lead_to_headings(page):
    for file, anchor in re.findall(r"\]\(((?:[\w./]+\.md)?)#([^)]+)\)", page.read_text()):
        headings = re.findall(r"^#+ (.*)", (page.parent / (file or page.name)).read_text(), re.MULTILINE)
        assert anchor in [re.sub(r"[^\w -]", "", each.lower()).replace(" ", "-") for each in headings], file


def test_the_readme_lists_every_page():
    assert [page.name for page in PAGES[1:] if f"docs/{page.name}" not in PAGES[0].read_text()] == []


def test_each_dependency_has_its_licence_listed():
    project = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]
    extras = [own for name, own in project["optional-dependencies"].items() if name not in ("test", "bench")]
    names = {re.match(r"[\w-]+", each)[0] for own in [project["dependencies"], *extras] for each in own}
    assert names - set(re.findall(r"[\w-]+", (ROOT / "docs" / "licences.md").read_text())) == set()


def test_the_settings_page_is_current():
    made = subprocess.check_output([sys.executable, ROOT / "tools" / "settings_page.py"], text=True)
    assert made == (ROOT / "docs" / "settings.md").read_text(), "Run `make docs`."
