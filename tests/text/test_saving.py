"""An encoder reaches inference without the shards."""

import dataclasses
import shutil

import fsspec
import pytest

from tests.helpers import tts_examples, tts_hp
from tfaudio_input import HParams, Records, TextEncoder, TFAudioError, TFDataSet, write_records


def write(folder, text="Grüß dich, 世界", **options):
    hp = tts_hp(cleaner="basic", symbols="corpus")
    write_records([{**each, "inputs": None, "text": text} for each in tts_examples([9, 9], hp)], folder, hp, **options)


def test_the_manifest_alone_or_a_saved_file_gives_the_records_encoder(tmp_path):
    write(tmp_path / "records")
    stored = Records(tmp_path / "records")[0]
    (tmp_path / "model").mkdir()
    manifest = shutil.copy(tmp_path / "records" / "manifest.json", tmp_path / "model")
    fsspec.filesystem("memory").put(manifest, "/shipped/manifest.json")
    shutil.rmtree(tmp_path / "records")
    TextEncoder.load(tmp_path / "model").save(tmp_path / "new" / "text.json")
    for path in (tmp_path / "model", manifest, tmp_path / "new" / "text.json", "memory://shipped"):
        encoder = TextEncoder.load(path)
        assert encoder.encode(stored["text"]).tolist() == stored["inputs"].tolist()
        assert encoder.decode(stored["inputs"]) == "grüß dich, 世界"


def test_ctc_decoding_merges_runs_but_not_across_a_blank():
    encoder = TextEncoder.build(tts_hp())
    o, f, _ = encoder.encode("of")
    assert encoder.decode([0, o, o, f, f, 0, f, 0], ctc=True) == "off"


def test_phones_and_blanks_are_kept(tmp_path):
    dataclasses.replace(TextEncoder.of_phones(["_", "~", "AH0", "sil"]), intersperse_blanks=True).save(tmp_path / "t")
    encoder = TextEncoder.load(tmp_path / "t")
    assert encoder.encode("sil AH0").tolist() == encoder.encode(["sil", "AH0"]).tolist() == [0, 3, 0, 2, 0]
    assert encoder.decode([0, 3, 0, 2, 0]) == "sil AH0"
    with pytest.raises(TFAudioError, match="'hello' is no known phone"):
        encoder.encode("sil hello")


def test_another_tokenizer_is_refused(tmp_path):
    write(tmp_path, tokenizer=str.encode)
    assert TextEncoder.load(tmp_path, str.encode).encode("ab").tolist() == [97, 98]
    with pytest.raises(TFAudioError, match="not the tokenizer"):
        TextEncoder.load(tmp_path, lambda text: [len(text)])


def test_what_holds_no_encoder_is_named(tmp_path):
    write(tmp_path / "silent", text=None)
    write(tmp_path / "edited")
    manifest = tmp_path / "edited" / "manifest.json"
    manifest.write_text(manifest.read_text().replace('"g"', '"x"'))
    (tmp_path / "list.json").write_text("[1]")
    for name, message in [
        ("silent", "hold no text"),
        ("edited", "checksum"),
        ("none", "Can't"),
        ("list.json", "Can't"),
    ]:
        with pytest.raises(TFAudioError, match=message):
            TextEncoder.load(tmp_path / name)


def test_a_folder_that_was_converted_with_blanks_gives_the_ids_of_its_batches(tmp_path):
    hp = tts_hp(intersperse_blanks=True)
    write_records([{**each, "inputs": None, "text": "Hi!"} for each in tts_examples([9, 9], hp)], tmp_path, hp)
    batch = next(TFDataSet(HParams.load(tmp_path, batch_size=1), tmp_path).batches("all"))
    assert TextEncoder.load(tmp_path).encode("Hi!").tolist() == batch["inputs"][0].tolist()
    assert batch["input_lengths"][0] == 9
