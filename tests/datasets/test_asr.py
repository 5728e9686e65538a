"""`ASRDataSet` serves each record's own features and tokens, and drops what CTC can't align."""

import itertools
import pickle

import numpy as np
import pytest

from tests.helpers import assert_same_batch, noise, take, uids_of
from tfaudio_input import ASRDataSet, HParams, Records, TextEncoder, TFAudioError, spectrograms, write_records
from tfaudio_input.datasets.token_table import TokenTable
from tfaudio_input.transforms import Normalize, SpecAugment, Speed

HP = HParams.load("asr", num_mels=20, batch_size=4, valid_fraction=0.2)
WORDS = ["Hello", "all", "good", "bookkeeper", "a", "Straße", "你好", "да"]


def examples(count, seed=0, words=WORDS):
    rng = np.random.default_rng(seed)
    return [
        {
            "uid": f"{seed}-{number}",
            "waveform": noise(rng, rng.integers(2000, 9000)),
            "text": " ".join(rng.choice(words, rng.integers(1, 4))),
            "rating": np.float32(number),
        }
        for number in range(count)
    ]


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("asr")
    write_records(examples(80), folder, HP)
    return folder


@pytest.fixture(scope="module")
def other(tmp_path_factory):
    folder = tmp_path_factory.mktemp("other")
    write_records(examples(30, 1, ["ça", "va", "über"]), folder, HP)
    return folder


def rows_of(batches):
    return [{key: values[i] for key, values in batch.items()} for batch in batches for i in range(len(batch["uid"]))]


def outputs_needed(tokens):
    return len(tokens) + sum(a == b for a, b in itertools.pairwise(tokens))


@pytest.mark.parametrize("features", ["mel", "waveform"])
@pytest.mark.parametrize("changes", [{}, {"pad_id": -100, "pad_to_seconds": 0.6}, {"bucket_by": "text"}])
def test_rows_are_their_records(folder, features, changes):
    hp, records = HP.replace(features=features, **changes), Records(folder)
    data, encoder = ASRDataSet(hp, folder, fields=["rating"]), TextEncoder.load(folder)
    assert (data.blank_id, data.num_classes) == (0, len(encoder.symbols))
    for row in rows_of([*take(data.batches(), 8), *data.batches("all")]):
        record, count = records[row["uid"]], row["token_lengths"]
        expected = record["waveform"] if features == "waveform" else spectrograms(record["waveform"], hp)["mel_targets"]
        np.testing.assert_array_equal(row["features"][: row["lengths"]], expected)
        assert (row["features"][row["lengths"] :] == np.float32(hp.silence if features == "mel" else 0)).all()
        assert not hp.pad_to_seconds or len(row["features"]) == {"mel": 58, "waveform": 9600}[features]
        assert [encoder.symbols[token] for token in row["tokens"][:count]] == list(record["text"].lower())
        assert (row["tokens"][count:] == hp.pad_id).all()
        assert data.decode(row["tokens"]) == record["text"].lower()
        assert (row["text"].decode(), row["rating"]) == (record["text"], record["rating"])


@pytest.mark.parametrize("factors", [(), (0.8, 1, 1.3)])
@pytest.mark.parametrize("rule", [lambda frames: frames // 3, lambda frames: (frames - 5) // 2])
def test_exactly_what_ctc_cannot_align_is_dropped(folder, factors, rule):
    hp, function = (HP.replace(subsampling=3), None) if rule(3) == 1 else (HP, rule)
    data = ASRDataSet(hp, folder, transforms=[Speed(factors)] if factors else [], output_lengths=function)
    fitting = {
        record["uid"]
        for record in Records(folder)
        if rule(1 + (round(len(record["waveform"]) / max((1, *factors))) - 400) // 160)
        >= outputs_needed(record["text"].lower())
    }
    assert set(data.store.uids(np.concatenate(list(data.selection.rows.values())))) == fitting
    assert sum(data.selection.dropped.values()) == 80 - len(fitting) > 0
    assert len(data.selection.dropped) == 1 + bool(factors)
    for (_, targets), batch in zip(take(data.generator(), 20), data.batches(), strict=False):
        np.testing.assert_array_equal(targets[:, :, 0], batch["tokens"])
        assert (batch["token_lengths"] == targets[:, :, 1].T).all()
        assert (rule(batch["lengths"]) == targets[:, :, 2].T).all()
        assert (targets[:, :, 3] == rule(batch["features"].shape[1])).all()


@pytest.mark.parametrize("seed", range(10))
def test_equal_tokens_count_only_within_a_record(seed):
    rng = np.random.default_rng(seed)
    texts = [rng.integers(0, 2, rng.integers(0, 5)) for _ in range(30)]
    table = TokenTable.joined((text, np.array([len(text)])) for text in texts)
    assert table.ctc_lengths().tolist() == list(map(outputs_needed, texts))


def test_what_is_too_long_at_the_slowest_speed_is_dropped_and_never_cut(folder):
    data = ASRDataSet(HP.replace(pad_to_seconds=0.4, features="waveform"), folder, transforms=[Speed([0.8, 1])])
    samples = {record["uid"]: len(record["waveform"]) for record in Records(folder)}
    assert data.selection.dropped == {
        "over pad_to_seconds=0.4": sum(n > 6400 for n in samples.values()),
        "over pad_to_seconds=0.4 at speed 0.8": sum(5120 < n <= 6400 for n in samples.values()),
    }
    assert uids_of(data.batches("all")) == [uid for uid, n in samples.items() if n <= 6400]
    for row in rows_of(take(data.batches(), 10)):
        assert row["lengths"] in (samples[row["uid"].decode()], round(samples[row["uid"].decode()] / 0.8))


@pytest.mark.parametrize(
    "changes",
    [
        {"max_batch_frames": 300, "batch_multiple": 2},
        {"max_shapes": 2, "subsampling": 2},
        {"max_shapes": 1, "bucket_by": "text", "pad_to_seconds": 0.5},
        {"max_batch_frames": 300, "batch_multiple": 2, "pad_to_seconds": 0.5, "max_shapes": 3},
    ],
)
def test_budgets_shapes_ranks_mixing_and_resuming_go_together(folder, other, changes):
    hp, transforms = HP.replace(**changes), [Speed(), Normalize(), SpecAugment(freq_width=4)]
    data = ASRDataSet(hp, {folder: 1, other: 1}, transforms=transforms, where=lambda r: r.uid != "0-3")
    batches, copy = take(data.batches(), 40), pickle.loads(pickle.dumps(data))
    for step in range(0, 40, 7):
        parts = [next(copy.batches("train", data.state(step), rank, 2)) for rank in range(2)]
        assert_same_batch({key: np.concatenate([part[key] for part in parts]) for key in parts[0]}, batches[step])
    assert "0-3" not in uids_of(batches)
    assert 0.4 < np.mean([uid.startswith("1-") for uid in uids_of(batches)]) < 0.6
    batches += data.batches("valid")
    assert len({(b["features"].shape, b["tokens"].shape) for b in batches}) <= (hp.max_shapes or 99)
    assert max(np.prod(b["features"].shape[:2]) for b in batches) <= (hp.max_batch_frames or 999)
    for row in rows_of(batches):
        assert data.decode(row["tokens"]) == row["text"].decode().lower()


def test_a_later_folder_adds_its_characters_at_the_end(folder, other, tmp_path):
    first = TextEncoder.load(folder).symbols
    ASRDataSet(HP, [folder, other]).text_encoder().save(tmp_path / "text.json")
    assert TextEncoder.load(tmp_path / "text.json").symbols == (*first, "v", "ç", "ü")


def test_other_text_settings_encode_the_stored_text_and_count_unknown_characters(tmp_path, caplog):
    given, folder = examples(20), tmp_path / "records"
    write_records([{**each, "text": each["text"] + "?!"[: n % 3]} for n, each in enumerate(given)], folder, HP)
    known = sorted(set("".join(WORDS)))
    (tmp_path / "symbols.txt").write_text("\n".join(known), "utf-8")
    data = ASRDataSet(HP.replace(cleaner="none", symbols=str(tmp_path / "symbols.txt")), folder)
    assert data.unknown_tokens == {"?": 13, "!": 6}
    assert "encoded anew" in caplog.text and "13 × '?'" in caplog.text
    for row in rows_of(data.batches("all")):
        assert data.text_encoder().decode(row["tokens"]) == row["text"].decode().rstrip("?!")


def test_records_without_text_are_dropped_and_stored_ids_are_served_as_they_are(tmp_path):
    given = examples(20)
    write_records(
        [{**example, "text": None} if n < 3 else example for n, example in enumerate(given)], tmp_path / "a", HP
    )
    for tokenizer in (None, lambda text: [0, *text.encode()]):
        assert ASRDataSet(HP, tmp_path / "a", tokenizer).selection.dropped == {"without text": 3}
    write_records([{**example, "text": None, "inputs": [1, 7, 300]} for example in given], tmp_path / "b", HP)
    data = ASRDataSet(HP, tmp_path / "b")
    assert next(data.batches())["tokens"].tolist() == [[1, 7, 300]] * 4
    assert (data.blank_id, data.num_classes) == (0, 301)
    write_records([{**example, "text": None} for example in given], tmp_path / "c", HP)
    with pytest.raises(TFAudioError, match="holds no text"):
        ASRDataSet(HP, tmp_path / "c")


def test_a_model_transcribes_a_joined_folder_that_has_no_text(folder, tmp_path):
    given = [{**example, "text": None} for example in examples(5, seed=2)]
    write_records(given, tmp_path, HP)
    data = ASRDataSet(HP.replace(subsampling=2), [folder, tmp_path])
    results = data.predict(lambda mels: mels[:, 1::2], lengths=data.output_lengths)
    for example in given:
        expected = spectrograms(example["waveform"], HP)["mel_targets"][1::2]
        np.testing.assert_array_equal(results[example["uid"]], expected)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"tokenizer": "model.spm"}, "Give a SentencePieceProcessor"),
        ({"tokenizer": str.split}, "must give a list of ids"),
        ({"tokenizer": lambda text: [-1] if "да" in text else [1]}, r"gave \[-1\] for the text .*да"),
        ({"tokenizer": lambda text: [{"a": 1}[word] for word in text.split()]}, "failed with KeyError"),
        ({"tokenizer": lambda text: []}, "gives any token"),
        ({"output_lengths": lambda frames: frames / 2}, "whole numbers"),
        ({"fields": ["ratin"]}, "rating"),
        ({"transforms": [Speed(new_speakers=True)]}, "no meaning"),
    ],
)
def test_mistakes_are_named(folder, arguments, message):
    with pytest.raises(TFAudioError, match=message):
        ASRDataSet(HP, folder, **arguments)


def test_output_lengths_of_other_audio_are_right_or_refused(folder):
    assert ASRDataSet(HP.replace(subsampling=4), folder).output_lengths([3, 1000]).tolist() == [0, 250]
    data = ASRDataSet(HP, folder, output_lengths=lambda frames: (frames - 3) // 2)
    lengths = next(data.batches("all"))["lengths"]
    np.testing.assert_array_equal(data.output_lengths(lengths), (lengths - 3) // 2)
    with pytest.raises(TFAudioError, match="No record has the length 1000"):
        data.output_lengths([*lengths, 1000])


@pytest.mark.parametrize("function", [lambda n: max(n // 2, 1), lambda n: int(n / 2), lambda n: n / 2, 2])
def test_output_lengths_that_are_no_function_of_arrays_get_an_example(folder, function):
    with pytest.raises(TFAudioError, match="turns an array of lengths into whole numbers"):
        ASRDataSet(HP, folder, output_lengths=function)


def test_a_limit_in_frames_names_the_setting_that_works(folder, caplog):
    ASRDataSet(HP.replace(max_frames=50), folder)
    assert "ignores max_frames=50: max_seconds limits" in caplog.text
