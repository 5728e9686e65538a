"""With the `whisper` preset, batches are Whisper's own on every frame."""

from importlib.util import find_spec

import librosa
import numpy as np
import pytest
import soundfile

from tests.datasets.test_asr import rows_of
from tests.helpers import DEMO_CORPUS, take, uids_of
from tfaudio_input import (
    ASRDataSet,
    HParams,
    Records,
    TFAudioError,
    TFDataSet,
    Utterance,
    convert,
    extract_features,
    load_audio,
    write_records,
)
from tfaudio_input.transforms import Gain, Speed

HP = HParams.load("whisper", batch_size=2, valid_fraction=0)
FLOAT_WAVEFORMS = {"store": ["waveform"], "waveform_dtype": "float32"}
needs_transformers = pytest.mark.skipif(
    not (find_spec("transformers") and find_spec("torch")), reason="needs transformers and torch"
)


def reference(samples, mels=80):
    """[3000, mels], by the steps of the Whisper paper's code."""
    padded = np.pad(np.pad(samples.astype(np.float64), (0, 480_000 - len(samples))), 200, "reflect")
    frames = np.lib.stride_tricks.sliding_window_view(padded, 400)[::160][:3000]
    power = np.abs(np.fft.rfft(frames * np.hanning(401)[:-1])) ** 2
    logs = np.log10(np.maximum(power @ librosa.filters.mel(sr=16000, n_fft=400, n_mels=mels).T, 1e-10))
    return (np.maximum(logs, logs.max() - 8) + 4) / 4


@pytest.fixture(scope="module")
def clips():
    rng = np.random.default_rng(0)
    files = sorted((DEMO_CORPUS / "wavs").iterdir())[:20]
    speech = np.concatenate([soundfile.read(file, dtype="float32")[0] for file in files]) * np.float32(0.7)
    lengths = [160, 199, 201, 361, 479_700, 479_959, 479_999, 480_000, 480_001, 500_000]
    lengths += [8000 + rest for rest in (0, 1, 39, 40, 41, 120, 121, 159)]
    clips = {f"{n} samples": np.resize(speech[9000:], n) for n in lengths}
    for n in (8000, 8030, 8100, 8159, 480_000):  # The loudest frame is one of the last, and most are at the floor.
        for name, ending in [("click", [0.9, 0]), ("burst", rng.uniform(-1, 1, 30)), ("step", np.ones(40))]:
            clips[f"{name} at {n}"] = np.append(rng.normal(0, 1e-6, n - len(ending)), ending).astype(np.float32)
    tone = np.cos(np.arange(-329, 1) * np.pi / 8)  # Its mirror image makes the clip's own last frame the loudest.
    clips["tone at 8000"] = np.append(rng.normal(0, 1e-6, 8000 - len(tone)), tone).astype(np.float32)
    clips["faint"] = speech[9000:20_000] * np.float32(1e-3)
    return clips


@pytest.fixture(scope="module")
def converted(clips, tmp_path_factory):
    root, folders = tmp_path_factory.mktemp("whisper"), {}
    for uid, samples in clips.items():
        soundfile.write(root / f"{uid}.wav", samples, 16000, "FLOAT")
    corpus = [Utterance(uid=uid, audio=root / f"{uid}.wav", text="Hello there.") for uid in clips]

    def folder_for(**changes):
        if (key := str(changes)) not in folders:
            folders[key] = root / str(len(folders))
            convert(corpus, folders[key], HP.replace(**changes), workers=1)
        return folders[key]

    return folder_for


@pytest.mark.parametrize("changes", [{}, {"num_mels": 128}, {"spectrogram_dtype": "float16"}, FLOAT_WAVEFORMS], ids=str)
def test_every_frame_is_whispers(clips, converted, changes):
    folder = converted(**changes)
    data = ASRDataSet(HParams.load(folder), folder)
    assert data.selection.dropped == {"over pad_to_seconds=30": 2}
    assert uids_of(data.batches("all")) == [uid for uid, samples in clips.items() if len(samples) <= 480_000]
    for row in rows_of([*data.batches("all"), next(data.batches())]):
        samples = clips[row["uid"].decode()]
        assert row["lengths"] == len(samples) // 160
        expected = reference(samples, data.hp.num_mels)
        np.testing.assert_allclose(row["features"], expected, rtol=0, atol=1e-3, err_msg=row["uid"])


def test_the_clips_include_a_floor_that_padding_lowers_and_one_that_it_raises(clips, converted):
    records = Records(converted())
    endings = [uid for uid in clips if " at 8" in uid]
    rises = [reference(clips[uid]).min() - records[uid]["mel_targets"].min() for uid in endings]
    assert min(rises) < -1e-3 and max(rises) > 0.1


@pytest.mark.parametrize("changes", [{}, FLOAT_WAVEFORMS], ids=str)
def test_a_shorter_padding_gives_the_first_frames(clips, converted, changes):
    data = ASRDataSet(HP.replace(pad_to_seconds=0.51), converted(**changes))
    for row in rows_of(data.batches("all")):
        np.testing.assert_allclose(row["features"], reference(clips[row["uid"].decode()])[:51], rtol=0, atol=1e-3)


def test_transformed_waveforms_are_padded_as_whisper_pads_them(converted):
    folder, transforms = converted(**FLOAT_WAVEFORMS), [Speed([0.9, 1.1]), Gain()]
    assert ASRDataSet(HP, folder, transforms=transforms).selection.dropped == {
        "shorter than a frame, or without audio": 1,
        "over pad_to_seconds=30": 2,
        "over pad_to_seconds=30 at speed 0.9": 7,
    }
    hp = HP.replace(min_seconds=0.5, max_shapes=1)  # With one bucket, both are shuffled alike.
    mels, waveforms = (ASRDataSet(hp.replace(features=f), folder, transforms=transforms) for f in (None, "waveform"))
    for mel, waveform in zip(*(rows_of(take(data.batches(), 4)) for data in (mels, waveforms)), strict=True):
        assert mel["uid"] == waveform["uid"]
        np.testing.assert_allclose(mel["features"], reference(waveform["features"]), rtol=0, atol=1e-3)


def test_records_that_would_miss_are_refused_with_the_remedy(clips, converted, tmp_path):
    old = HParams(
        **HP.to_dict("storage", "level", "spectrogram"), batch_size=2
    )  # As a manifest without pad_to_seconds.
    examples = [{"text": "hi", "mel_targets": reference(clips["faint"])[: 60 + n]} for n in range(9)]
    write_records(examples, tmp_path, old)
    for hp, path in [(HP, tmp_path), (HParams.load(tmp_path), tmp_path), (HP, [converted(), tmp_path])]:
        with pytest.raises(TFAudioError, match=r"9 records lack the end frames.* new folder with --hparams=whisper"):
            ASRDataSet(hp, path)
    assert next(ASRDataSet(HP.replace(pad_to_seconds=None), tmp_path).batches())["features"].shape[1] < 70

    both = converted(store=["mel", "waveform"])
    assert next(ASRDataSet(HP, both).batches())["features"].shape == (2, 3000, 80)
    with pytest.raises(TFAudioError, match=r"int16 waveforms would miss.*--num_mels=128"):
        ASRDataSet(HP.replace(num_mels=128), both)
    for folder in (both, converted()):
        with pytest.raises(TFAudioError, match=r"Gain acts on waveforms.*--waveform_dtype=float32"):
            ASRDataSet(HP, folder, transforms=[Gain()])


@pytest.mark.parametrize("way", ["convert", "resample", "write_records", "append"])
def test_int16_waveforms_are_refused_after_they_were_copied_to_floats(converted, tmp_path, way):
    rounded, floats = converted(store=["waveform"]), tmp_path / "floats"
    hp = HParams.load("asr", **FLOAT_WAVEFORMS)
    if way in ("convert", "resample"):
        convert(rounded, floats, hp.replace(sample_rate=16000 if way == "convert" else 24000))
    else:
        if way == "append":
            write_records([{"uid": "own", "text": "hi", "waveform": np.full(8000, 0.1)}], floats, hp)
        examples = [{key: record[key] for key in ("uid", "text", "waveform")} for record in Records(rounded)]
        write_records(examples, floats, hp, append=way == "append")
    extract_features(floats, "loudest", np.max, source="waveform")
    convert(floats, tmp_path / "again", hp)
    for folder in (floats, tmp_path / "again"):
        with pytest.raises(TFAudioError, match="int16 waveforms"):
            convert(folder, tmp_path / "mels", HP)
    with pytest.raises(TFAudioError, match="int16 waveforms"):
        ASRDataSet(HP, tmp_path / "again")
    assert ASRDataSet(HP.replace(pad_to_seconds=None), tmp_path / "again").steps_per_epoch


def test_mels_made_from_int16_waveforms_serve_only_other_models(converted, tmp_path):
    convert(converted(store=["waveform"]), tmp_path / "mels", HP.replace(pad_to_seconds=None))
    convert(tmp_path / "mels", tmp_path / "copy")
    for folder in (tmp_path / "mels", tmp_path / "copy"):
        for path in (folder, [converted(), folder]):
            with pytest.raises(TFAudioError, match="int16 waveforms"):
                ASRDataSet(HP, path)
        assert ASRDataSet(HParams.load(folder), folder).outputs("train")["features"].shape == (None, 80)


def test_a_mel_that_was_made_before_the_rounding_stays_fit_in_a_copy(converted, tmp_path):
    both = HP.replace(store=["mel", "waveform"])
    convert(converted(store=both.store), tmp_path / "copy", both.replace(waveform_dtype="float32", pad_to_seconds=None))
    assert next(ASRDataSet(HP, tmp_path / "copy").batches())["features"].shape == (2, 3000, 80)


def test_end_frames_survive_copying_appending_and_added_fields(clips, converted, tmp_path):
    convert(converted(), tmp_path / "copy", HP.replace(max_seconds=1))
    soundfile.write(tmp_path / "new.wav", clips["faint"], 16000, "FLOAT")
    convert([Utterance(uid="new", audio=tmp_path / "new.wav", text="Hi.")], tmp_path / "copy", HP, append=True)
    extract_features(tmp_path / "copy", "loudest", np.max, source="mel_targets")
    rows = rows_of(ASRDataSet(HP, tmp_path / "copy").batches("all"))
    assert rows[-1]["uid"] == b"new"
    for row in rows:
        expected = reference(clips.get(row["uid"].decode(), clips["faint"]))
        np.testing.assert_allclose(row["features"], expected, rtol=0, atol=1e-3)


def test_other_jobs_serve_the_clips_own_mel(converted):
    batch = next(TFDataSet(HP, converted()).batches())
    assert {key for key in batch if "mel" in key} == {"mel_targets"}
    assert batch["mel_targets"].shape[1] == batch["spec_lengths"].max()


@needs_transformers
@pytest.mark.parametrize("mels", [80, 128])
def test_every_frame_is_that_of_transformers(clips, converted, mels):
    from transformers import WhisperFeatureExtractor

    extract, changes = WhisperFeatureExtractor(mels), {"num_mels": mels} if mels != 80 else {}
    errors = []
    for row in rows_of(ASRDataSet(HP.replace(**changes), converted(**changes)).batches("all")):
        expected = extract(clips[row["uid"].decode()], sampling_rate=16000).input_features[0]
        errors.append(np.abs(row["features"] - expected.T).max())
    print("largest error", max(errors))
    assert max(errors) < 1e-3


@needs_transformers
def test_whisper_tiny_gets_the_loss_of_its_own_processor(corpora, tmp_path):
    import torch
    from transformers import WhisperForConditionalGeneration, WhisperProcessor

    processor = WhisperProcessor.from_pretrained("openai/whisper-tiny", language="en", task="transcribe")
    model = WhisperForConditionalGeneration.from_pretrained("openai/whisper-tiny").eval()
    convert(corpora / "ljspeech", tmp_path, HP)
    data = ASRDataSet(HP, tmp_path, processor.tokenizer)
    batch = next(data.batches())
    assert data.decode(batch["tokens"][0]) == batch["text"][0].decode()

    audio = [load_audio(corpora / "ljspeech" / "wavs" / f"{uid}.wav", HP) for uid in uids_of([batch])]
    features = processor(audio, sampling_rate=16000, return_tensors="pt").input_features
    texts = processor.tokenizer([text.decode() for text in batch["text"]], padding=True, return_tensors="pt")
    labels = texts.input_ids.masked_fill(texts.attention_mask == 0, -100)[:, 1:]
    with torch.no_grad():
        expected = model(features, labels=labels.contiguous()).loss.item()
        ours = torch.tensor(batch["features"]).transpose(1, 2), torch.tensor(batch["tokens"][:, 1:]).long()
        loss = model(ours[0], labels=ours[1]).loss.item()
    print("loss", loss, "expected", expected)
    assert loss == pytest.approx(expected, abs=1e-4)
    assert loss < 3  # A model that heard nothing would do far worse.
