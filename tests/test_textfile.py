"""A text file that can't be read gets only the remedies that its reader has."""

import numpy as np
import pytest

from tests.helpers import write_tts
from tfaudio_input import HParams, TFAudioError, TFDataSet
from tfaudio_input.corpus.textgrids import TextGrid
from tfaudio_input.textfile import read_with_encoding

UNREADABLE = {
    "no known encoding": np.random.default_rng(0).integers(128, 256, 400, np.uint8).tobytes(),
    "cut UTF-16": "some text".encode("utf-16")[:-1],
}


@pytest.fixture(params=UNREADABLE)
def file(request, tmp_path):
    (tmp_path / "file.txt").write_bytes(UNREADABLE[request.param])
    return str(tmp_path / "file.txt")


def test_a_file_of_a_corpus_is_offered_the_flag(file):
    with pytest.raises(TFAudioError, match=r"file\.txt: .*--encoding=NAME"):
        read_with_encoding(file)


def test_other_files_are_not(file, tmp_path):
    records = tmp_path / "records"
    write_tts(records, [20] * 4)
    for read in (TextGrid, HParams.load, lambda path: TFDataSet(HParams.load(records, exclude=path), records)):
        with pytest.raises(TFAudioError, match=r"file\.txt: .*Save it as UTF-8\.$"):
            read(file)
