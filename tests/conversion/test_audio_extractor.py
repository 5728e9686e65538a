import errno
import subprocess
import sys
import tempfile
import tracemalloc
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
import soundfile
import xxhash

from tests.features.audio import AS_IS, assert_rejected, encode, extract, voice, waveform, write
from tfaudio_input import longarray
from tfaudio_input.audio import sndfile
from tfaudio_input.conversion.audio_extractor import AudioExtractor
from tfaudio_input.corpus.utterance import Utterance
from tfaudio_input.errors import BadInputError, SettingsError
from tfaudio_input.features import framing, level
from tfaudio_input.longarray import DiskArray
from tfaudio_input.settings import HParams

EVERYTHING = ["mel", "linear", "waveform"]


@pytest.fixture
def shrink_buffers(monkeypatch):
    """After the call, seconds of audio go the way that hours do."""

    def shrink():
        monkeypatch.setattr(longarray, "CHUNK_BYTES", 20_004)
        monkeypatch.setattr(longarray, "MAX_MEMORY_BYTES", 30_000)
        monkeypatch.setattr(sndfile, "BLOCK_VALUES", 3002)
        monkeypatch.setattr(framing, "RUN_VALUES", 11_000)
        monkeypatch.setattr(level, "PEAK_STEP", 5003)

    return shrink


@pytest.mark.parametrize("name", ["a.wav", "a.flac", "a.mp3", "a.ogg", "a.m4a"])
def test_segments_equal_a_full_decode_and_the_file_is_opened_once(tmp_path, name):
    path = tmp_path / name
    whole = waveform(encode(path, voice(4), "aac") if name == "a.m4a" else write(path, voice(4)))
    with AudioExtractor(AS_IS) as extractor:
        for start, stop in [(0, 9000), (9000, 20001), (50001, 64000), (3, 40000), (3, 40000)]:
            utterance = Utterance(uid="u", audio=path, start=start / 16000, end=stop / 16000)
            segment = extractor.extract(utterance).fields["waveform"]
            np.testing.assert_array_equal(segment, whole[start:stop])
            segment[:] = 0  # It is the caller's own.
            path.unlink(missing_ok=True)


def test_an_mp3_read_in_blocks_has_no_seams(tmp_path, shrink_buffers):
    path = write(tmp_path / "a.mp3", voice(3))
    shrink_buffers()
    np.testing.assert_allclose(waveform(path), soundfile.read(path)[0], atol=1e-6)


def test_a_file_that_fails_to_decode_is_tried_once(tmp_path):
    (tmp_path / "a.mp3").write_text("No audio here.")
    with AudioExtractor(AS_IS) as extractor:
        for start in range(2):
            with pytest.raises(BadInputError, match="not audio"):
                extractor.extract(Utterance(uid="u", audio=tmp_path / "a.mp3", start=start))
            (tmp_path / "a.mp3").unlink(missing_ok=True)


def test_an_end_may_overshoot_by_under_half_a_second(tmp_path):
    path = write(tmp_path / "a.wav", voice(1))
    np.testing.assert_array_equal(waveform(path, start=0.5, end=1.49), voice(1)[8000:])
    for start, end in [(0, 1.5), (1.1, 1.2), (2, None), (-1, 1), (0.5, 0.5), (0.6, 0.5), (np.nan, 1), (0, np.inf)]:
        assert_rejected(path, "lasts 1.000 s, and has no segment", start=start, end=end)


def test_channels(tmp_path):
    samples = voice(channels=3)
    mono, stereo, three = (write(tmp_path / f"{count}.wav", samples[:, :count]) for count in (1, 2, 3))
    two = AS_IS.replace(channels=2)
    np.testing.assert_allclose(waveform(three), samples.mean(axis=1), atol=1e-7)
    np.testing.assert_array_equal(waveform(three, channel=2), samples[:, 2])
    np.testing.assert_array_equal(waveform(stereo, two), samples[:, :2])
    np.testing.assert_array_equal(waveform(mono, two), samples[:, [0, 0]])
    assert_rejected(stereo, "no channel 2", channel=2)
    assert_rejected(three, "3 channels", two)


def test_a_dual_mono_copy_has_the_hash_of_the_mono_file(tmp_path):
    mono = voice(20)  # Long enough for two blocks in stereo.
    dual = np.stack([mono, mono], axis=1)
    expected = xxhash.xxh3_64_intdigest(mono.tobytes())
    assert extract(write(tmp_path / "mono.wav", mono)).audio_hash == expected
    assert extract(write(tmp_path / "dual.flac", dual)).audio_hash == expected
    dual[-1, 1] += 2**-10
    assert extract(write(tmp_path / "stereo.wav", dual)).audio_hash == xxhash.xxh3_64_intdigest(dual.tobytes())


def test_the_hash_is_of_the_samples_taken(tmp_path):
    samples = voice(channels=2)
    path = write(tmp_path / "a.flac", samples)
    assert extract(path).audio_hash == xxhash.xxh3_64_intdigest(samples.tobytes())
    negative_zeros = write(tmp_path / "a.wav", np.where(samples == 0, -0.0, samples), subtype="FLOAT")
    assert extract(negative_zeros).audio_hash == extract(path).audio_hash
    assert extract(path, start=0.5, channel=1).audio_hash == xxhash.xxh3_64_intdigest(samples[8000:, 1].tobytes())


@pytest.mark.parametrize("subtype", ["PCM_U8", "PCM_16", "PCM_24", "ULAW", "FLOAT"])
def test_only_runs_at_full_scale_count_as_clipped(tmp_path, shrink_buffers, subtype):
    samples = voice(channels=2)
    samples[100, 0] = samples[200:202, 0] = samples[300] = samples[301, 1] = 1
    assert extract(write(tmp_path / "a.wav", samples, subtype=subtype)).clipped_share == 0
    samples[400:403, 0], samples[1500:1510, 1], samples[3000:3003, 0] = 1, -1, 1  # The last two span blocks.
    shrink_buffers()
    assert extract(write(tmp_path / "a.wav", samples, subtype=subtype)).clipped_share == 16 / 32000


@pytest.mark.parametrize(
    "hp",
    [
        HParams(store=EVERYTHING),
        HParams(store=EVERYTHING, channels=2, trim_db=30, loudness_lufs=-20),
        *(HParams.load(preset, store=EVERYTHING) for preset in ["tacotron2", "hifigan", "whisper"]),
    ],
)
def test_audio_that_goes_through_the_disk_gives_the_same_bytes(tmp_path, shrink_buffers, hp):
    path = write(tmp_path / "a.wav", np.concatenate([voice(1, 44100, 2) * k for k in (0, 9, 1, 0)]).clip(-1, 1), 44100)
    short = extract(path, hp)
    shrink_buffers()
    long = extract(path, hp)
    for name, values in long.fields.items():
        assert isinstance(values, DiskArray) or name == "mel_targets/end"
        np.testing.assert_array_equal(values[:], short.fields[name])
    assert (long.audio_hash, long.peak, long.clipped_share) == (short.audio_hash, short.peak, short.clipped_share)


def test_memory_does_not_grow_with_the_recording(tmp_path, shrink_buffers):
    hp = HParams.load("tacotron2", store=EVERYTHING)
    extract(write(tmp_path / "a.wav", voice()), hp)
    path = write(tmp_path / "a.wav", np.tile(voice(), 120))
    shrink_buffers()
    with AudioExtractor(hp) as extractor:
        tracemalloc.start()
        features = extractor.extract(Utterance(uid="u", audio=path))
        _, peak = tracemalloc.get_traced_memory()
        tracemalloc.stop()
    assert peak < features.fields["waveform"].nbytes / 4


def test_a_full_disk_is_not_blamed_on_the_audio(tmp_path, shrink_buffers, monkeypatch):
    def no_space():
        raise OSError(errno.ENOSPC, "No space left on device")

    paths = write(tmp_path / "a.wav", voice()), encode(tmp_path / "a.m4a", voice(), "aac")
    shrink_buffers()
    monkeypatch.setattr(tempfile, "TemporaryFile", no_space)
    for path in paths:
        with pytest.raises(OSError, match="No space"):
            extract(path)


def test_threads_give_the_same_bytes(tmp_path):
    paths = [write(tmp_path / f"{seed}.wav", voice(2, 22050, seed=seed), 22050) for seed in range(8)]
    with ThreadPoolExecutor(4) as pool:
        together = list(pool.map(lambda path: extract(path, HParams()).fields, paths))
    np.testing.assert_equal(together, [extract(path, HParams()).fields for path in paths])


def song(folder, hp, **stems):
    paths = {name: write(folder / f"{name}.wav", samples, 44100) for name, samples in stems.items()}
    with AudioExtractor(hp) as extractor:
        return extractor.extract(Utterance(uid="song", stems=paths))


def test_stems_keep_their_level_and_share_a_shape(tmp_path):
    vocals, bass = np.pad(voice(0.5, 44100, 2), [(11025, 11025), (0, 0)]), voice(0.9, 44100)
    hp = HParams.load("separation", peak=0.9, trim_db=20)
    features = song(tmp_path, hp, vocals=vocals, bass=bass, drums=np.zeros(44100))
    padded_bass = np.pad(bass, (0, 4410))[:, None].repeat(2, axis=1)
    np.testing.assert_equal(
        features.fields, {"stem_vocals": vocals, "stem_bass": padded_bass, "stem_drums": np.zeros((44100, 2))}
    )
    assert features.num_samples == 44100
    assert song(tmp_path, hp, drums=np.zeros(44100), bass=bass, vocals=vocals).audio_hash == features.audio_hash
    assert song(tmp_path, hp.replace(channels=1), vocals=vocals).fields["stem_vocals"].shape == (44100, 1)


def test_unusable_songs_are_named(tmp_path):
    hp = HParams.load("separation")
    with pytest.raises(BadInputError, match=r"bass\.wav: it is 1\.00 s shorter than .*vocals\.wav"):
        song(tmp_path, hp, vocals=voice(2, 44100), bass=voice(1, 44100))
    with pytest.raises(BadInputError, match="so is every other stem"):
        song(tmp_path, hp, vocals=np.zeros(100), bass=np.zeros(100))
    with pytest.raises(SettingsError, match="separation preset"):
        song(tmp_path, HParams(), vocals=voice())


def test_slow_imports_wait_until_they_are_needed(tmp_path):
    script = f"""
import sys
from tfaudio_input.corpus.utterance import Utterance
from tfaudio_input.conversion.audio_extractor import AudioExtractor
from tfaudio_input.settings import HParams
for preset in "wavenet", "emotion_tts":
    AudioExtractor(HParams.load(preset)).extract(Utterance(uid="u", audio={str(write(tmp_path / "a.wav", voice()))!r}))
    print(sorted(sys.modules.keys() & {{"av", "librosa", "numba", "scipy.signal", "tensorflow"}}))
"""
    assert subprocess.check_output([sys.executable, "-c", script], text=True).splitlines() == ["[]", "[]"]
