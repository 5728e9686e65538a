"""The segments of one recording are shared among workers, and come out as if one had read them all."""

import threading
from concurrent.futures import ThreadPoolExecutor
from itertools import pairwise

import av
import numpy as np
import pytest

from tests.conversion.support import contents, flip, shards
from tests.features.audio import encode, voice, write
from tfaudio_input import HParams, Records, convert, load_audio
from tfaudio_input.audio import opus
from tfaudio_input.audio.ffmpeg import FFmpegDecoder
from tfaudio_input.conversion import long_recordings, tasks
from tfaudio_input.conversion.audio_extractor import AudioExtractor
from tfaudio_input.errors import RecordsError

HP = HParams.load("emotion", waveform_dtype="float32", peak=None, trim_db=None)
SECONDS = 12
ENDINGS = ["wav", "flac", "mp3", "ogg", "opus", "m4a"]


@pytest.fixture(autouse=True)
def small_shards_and_blocks(monkeypatch):
    monkeypatch.setattr(tasks, "MIN_SHARD_BYTES", 1 << 14)
    monkeypatch.setattr("tfaudio_input.audio.sndfile.BLOCK_VALUES", 1 << 14)
    monkeypatch.setattr("tfaudio_input.audio.ffmpeg.BLOCK_VALUES", 1 << 17)


def recording(folder, ending):
    path, samples = folder / f"talk.{ending}", voice(SECONDS)
    if ending == "m4a":
        return encode(path, samples, "aac")
    return write(path, samples, **({"format": "OGG", "subtype": "OPUS"} if ending == "opus" else {}))


def segments(path):
    times = pairwise(range(SECONDS + 1))
    return [{"uid": f"s{start:02d}", "audio": path, "start": start, "end": end} for start, end in times]


def payloads(folder):
    return b"".join(shard.read_bytes() for shard in shards(folder))


@pytest.mark.parametrize("ending", ENDINGS)
def test_any_number_of_workers_gives_the_records_of_one_undivided_shard(tmp_path, monkeypatch, ending):
    path, rng = recording(tmp_path, ending), np.random.default_rng(0)
    starts = rng.uniform(0, SECONDS - 1, 20)  # They overlap, and are in no order.
    good = [{"uid": f"s{n}", "audio": path, "start": start, "end": start + 1} for n, start in enumerate(starts)]
    good += [{"uid": "open", "audio": path, "start": 11}, {"uid": "over", "audio": path, "start": 11, "end": 12.3}]
    bad = [{"uid": "late", "audio": path, "start": 20, "end": 21}, {"uid": "no", "audio": path, "channel": 1}]
    clips = [{"uid": f"clip{n}", "audio": write(tmp_path / f"{n}.wav", voice(0.1, seed=n))} for n in range(2)]
    corpus = [clips[0], bad[0], *good, bad[1], clips[1]]
    for workers in (1, 3):
        convert(corpus, tmp_path / f"by{workers}", HP, workers=workers, max_rejected=1)
    assert contents(tmp_path / "by1") == contents(tmp_path / "by3")
    records, whole = Records(tmp_path / "by3"), load_audio(path, HP)
    assert len(records) == len(good) + len(clips)
    for n, start in enumerate(starts):
        np.testing.assert_array_equal(records[f"s{n}"]["waveform"], whole[round(start * 16000) :][:16000])

    monkeypatch.setattr(long_recordings, "MIN_SHARE", 1)
    convert(corpus, tmp_path / "undivided", HP, max_rejected=1)
    assert len(shards(tmp_path / "undivided")) == 2 < len(shards(tmp_path / "by3"))
    assert payloads(tmp_path / "undivided") == payloads(tmp_path / "by3")
    assert contents(tmp_path / "undivided")["rejected.tsv"] == contents(tmp_path / "by3")["rejected.tsv"]
    assert convert(corpus, tmp_path / "by3", HP, max_rejected=1).unchanged


def test_a_lossless_file_is_hashed_once_and_its_finished_shards_are_kept(tmp_path, monkeypatch):
    corpus, out = segments(recording(tmp_path, "wav")), tmp_path / "out"
    extract, content_hash, extracted, hashed = AudioExtractor.extract, tasks._content_hash, [], []

    def failing_once(self, utterance):
        extracted.append(utterance.uid)
        if extracted == [f"s{n:02d}" for n in range(8)]:
            raise OSError("The disk failed.")
        return extract(self, utterance)

    monkeypatch.setattr(AudioExtractor, "extract", failing_once)
    monkeypatch.setattr(tasks, "_content_hash", lambda *arguments: hashed.append(1) or content_hash(*arguments))
    with ThreadPoolExecutor(1) as executor:
        with pytest.raises(RecordsError, match="The disk failed"):
            convert(corpus, out, HP, executor=executor)
        assert len(hashed) == 1
        extracted.clear()
        convert(corpus, out, HP, executor=executor)
    assert extracted[0] == "s07"
    assert len(shards(out)) == len(Records(out)) == SECONDS


def test_a_lossy_file_is_decoded_once_for_threads_that_work_together(tmp_path, monkeypatch):
    corpus = segments(recording(tmp_path, "m4a"))
    extract, blocks, decodes, meeting = AudioExtractor.extract, FFmpegDecoder.blocks, [], threading.Barrier(3)

    def together(self, utterance):
        meeting.wait(timeout=30)
        return extract(self, utterance)

    monkeypatch.setattr(AudioExtractor, "extract", together)
    monkeypatch.setattr(FFmpegDecoder, "blocks", lambda self: decodes.append(1) or blocks(self))
    convert(corpus, tmp_path / "out", HP, workers=3)
    assert len(decodes) == 1
    assert len(Records(tmp_path / "out")) == SECONDS


@pytest.mark.parametrize("used", [3, SECONDS])
def test_late_damage_rejects_all_segments_of_a_lossy_file_whatever_the_workers(tmp_path, used):
    path = recording(tmp_path, "ogg")
    flip(path, path.stat().st_size * 3 // 4)
    corpus = [*segments(path)[:used], {"uid": "clip", "audio": write(tmp_path / "clip.wav", voice(0.1))}]
    for workers in (1, 3):
        convert(corpus, tmp_path / f"by{workers}", HP, workers=workers, max_rejected=1)
    assert list(Records(tmp_path / "by3").uids) == ["clip"]
    assert contents(tmp_path / "by1") == contents(tmp_path / "by3")


@pytest.mark.parametrize(
    ("options", "decodes"),
    [
        pytest.param({"b": "96000"}, 3, id="CELT"),
        pytest.param({"b": "12000", "application": "voip"}, 5, id="SILK, whose threads disagree without a lead"),
        pytest.param({"b": "96000", "frame_duration": "60"}, 0, id="several frames in a packet"),
    ],
)
def test_opus_is_decoded_in_stretches_that_equal_one_decode(tmp_path, monkeypatch, options, decodes):
    with av.open(str(path := tmp_path / "talk.opus"), "w") as container:
        stream = container.add_stream("libopus", 16000, options, layout="mono")
        frame = av.AudioFrame.from_ndarray(voice(SECONDS)[None], "flt", "mono")
        frame.rate, frame.pts = 16000, 0
        container.mux(stream.encode(frame) + stream.encode(None))
    decode, calls = opus._Decoder.decode, []
    monkeypatch.setattr(tasks, "MIN_SHARD_BYTES", 1 << 10)
    monkeypatch.setattr(opus, "STRETCH_SECONDS", 5)
    monkeypatch.setattr(opus, "LEAD_SECONDS", 1 if "application" in options else 4)
    monkeypatch.setattr(opus._Decoder, "decode", lambda *arguments: calls.append(1) or decode(*arguments))
    convert(segments(path), tmp_path / "out", HP, workers=3)
    assert len(calls) == decodes
    stored = np.concatenate([record["waveform"] for record in Records(tmp_path / "out")])
    np.testing.assert_array_equal(stored, load_audio(path, HP)[: SECONDS * 16000])


def test_opus_whose_seeks_miss_is_soon_left_to_one_thread(tmp_path, monkeypatch):
    path, start_decoder, starts = recording(tmp_path, "opus"), opus._Decoder.__init__, []

    def seeking_early(self, open_file, start, stop):
        starts.append(start)
        start_decoder(self, open_file, max(start - 1, 0), stop)

    monkeypatch.setattr(opus, "STRETCH_SECONDS", 1)
    monkeypatch.setattr(opus, "LEAD_SECONDS", 0)
    monkeypatch.setattr(opus._Decoder, "__init__", seeking_early)
    blocks = opus.blocks_in_threads(lambda: path.open("rb", buffering=0), SECONDS * 16000, 16000, threads=2)
    np.testing.assert_array_equal(np.concatenate(list(blocks))[:, 0], load_audio(path, HP))
    assert len(starts) == 6
