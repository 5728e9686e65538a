"""Our reading of TextGrids, against what praatio writes."""

import numpy as np
import pytest

from tests.textgrids import random_phones, textgrid_text
from tfaudio_input.corpus.textgrids import TextGrid
from tfaudio_input.errors import BadInputError

LABELS = ["AH0", "tʃ", 'a"b', '"', "x = 1", "item: 2", "<unk>", "7", "two\nlines"]


@pytest.mark.parametrize("form", ["long_textgrid", "short_textgrid"])
@pytest.mark.parametrize("seed", range(3))
def test_any_labels_beside_other_tiers_are_read_as_written(tmp_path, form, seed):
    praatio = pytest.importorskip("praatio.textgrid")
    rng = np.random.default_rng(seed)
    ends = np.cumsum(rng.uniform(0.01, 0.2, 40)).tolist()
    labels = rng.choice(LABELS, 40).tolist()
    intervals = list(zip([0, *ends[:-1]], ends, labels, strict=True))
    grid = praatio.Textgrid()
    grid.addTier(praatio.PointTier("tones", [(0.1, "H*"), (0.2, "L%")], 0, ends[-1]))
    for name in rng.permutation(["words", "phones"]).tolist():
        grid.addTier(praatio.IntervalTier(name, intervals if name == "phones" else intervals[::2], 0, ends[-1]))
    grid.save(file := str(tmp_path / "a.TextGrid"), form, includeBlankSpaces=True)
    alignment = TextGrid(file).whole()
    assert list(alignment.phones) == labels
    assert alignment.ends.tolist() == ends


@pytest.mark.parametrize("short", [False, True])
def test_a_file_that_is_cut_anywhere_or_lacks_a_line_is_refused_or_unharmed(tmp_path, short):
    phones = random_phones(0.8)
    text = textgrid_text({"phones": phones}, short=short)
    lines = text.splitlines(keepends=True)
    cut = [text[:size] for size in range(len(text))]
    refused = 0
    for damaged in [*cut, *("".join(lines[:n] + lines[n + 1 :]) for n in range(len(lines)))]:
        (file := tmp_path / "a.TextGrid").write_text(damaged)
        try:
            alignment = TextGrid(str(file)).whole()
            alignment.check_length(0.8)
        except BadInputError:
            refused += 1
        else:  # A silence at the end may be lost, if it is within the error that a length may have.
            assert alignment.phones[: len(phones) - 1] == tuple(label or "sil" for *_, label in phones[:-1])
    assert refused > 0.9 * len(text)
