"""Large crops are read in place, and float16 ones are widened in vector lanes."""

import numpy as np
import pytest

from tests.helpers import noise, take
from tfaudio_input import HParams, Records, SpeakerDataSet, TFAudioError, extract_features, write_records
from tfaudio_input.batch.widening import widen

HP = HParams.load("speaker", features="encoded", batch_size=4, min_chunk_seconds=1, max_chunk_seconds=1.2)


@pytest.mark.parametrize("count", [0, 5, (1 << 16) - 1, 1 << 16])
def test_every_half_is_widened_exactly(count):
    halves = np.arange(1 << 16, dtype=np.uint16)[::-1][:count].copy().view(np.float16)
    widen(halves, out := np.empty(count, np.float32))
    np.testing.assert_array_equal(out, halves.astype(np.float32))
    np.testing.assert_array_equal(np.signbit(out), np.signbit(halves))


def encoded(folder, shape, dtype):
    rng = np.random.default_rng(0)
    write_records(({"waveform": noise(rng, 19_200 + 1500 * n), "speaker": f"s{n % 2}"} for n in range(8)), folder, HP)
    extract_features(folder, "encoded", lambda audio: rng.normal(size=(*shape, len(audio) // 320, 701)), dtype=dtype)
    return SpeakerDataSet(HP, folder)


@pytest.mark.parametrize("dtype", ["float32", "float16"])
@pytest.mark.parametrize("layers", [(), (3,)])
def test_crops_are_the_stored_frames(tmp_path, layers, dtype):
    data, records = encoded(tmp_path, layers, dtype), Records(tmp_path)
    for batch in take(data.batches(), 8):
        for uid, offset, crop in zip(batch["uid"], batch["offsets"], batch["features"], strict=True):
            stored = records[uid.decode()]["encoded"]
            np.testing.assert_array_equal(crop, stored[..., offset // 320 :, :][..., : crop.shape[-2], :])


def test_damage_never_reaches_a_crop_that_is_read_in_place(tmp_path):
    data = encoded(tmp_path, (), "float32")
    for shard in tmp_path.glob("*.tfr"):
        np.memmap(shard, np.uint8, "r+")[::50_000] ^= 1
    with pytest.raises(TFAudioError, match="fails its checksum"):
        next(data.batches())
