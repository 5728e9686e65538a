"""FastSpeech batches, alone and with a guide for attention, beside .npy files in torch's DataLoader."""

from functools import partial

import numpy as np

import tfaudio_input as api
from benchmarks import measuring
from benchmarks.running import contend, contender

RECORDS, BATCH_SIZE, FRAMES_PER_PHONE, WINDOW_SECONDS = 1000, 32, 7, 0.4
PER_PHONE = ("inputs", "durations", "pitch", "energy")
SETTINGS = {"interpolate_pitch": True, "log_pitch": True, "average_per_phone": True, "normalize_prosody": True}
GUIDES = ("attention_prior", "guided_attention")


def _write_records(inputs, folder):
    """Stretches of LJSpeech's real features, as long as its clips, with random phones and durations."""
    real = list(api.Records(inputs.records("ljspeech-fastspeech", inputs.corpora / "ljspeech", "fastspeech")))
    features = {name: np.concatenate([np.array(r[name]) for r in real]) for name in ("mel_targets", "pitch", "energy")}
    rng, hp = np.random.default_rng(0), api.HParams.load("fastspeech")

    def example(frames):
        first, phones = rng.integers(len(features["pitch"]) - frames), frames // FRAMES_PER_PHONE
        durations = rng.multinomial(frames, rng.dirichlet(np.full(phones, 4))).astype(np.int32)
        stretch = {name: values[first : first + frames] for name, values in features.items()}
        return {"inputs": rng.integers(2, 80, phones), "durations": durations, **stretch}

    lengths = (inputs._seconds(rng, RECORDS) * hp.sample_rate / hp.hop_length).astype(int)
    api.write_records(map(example, lengths), folder, hp)


def _write_arrays(records, folder):
    """What a script's preprocessing leaves: the finished values, in a file for each key and utterance."""
    for batch in _dataset(records, GUIDES).batches("all"):
        for row, uid in enumerate(batch["uid"]):
            frames, phones = slice(batch["spec_lengths"][row]), slice(batch["input_lengths"][row])
            real = {"mel_targets": (frames,)} | dict.fromkeys(PER_PHONE, (phones,))
            for key, part in (real | dict.fromkeys(GUIDES, (frames, phones))).items():
                np.save(folder / f"{uid.decode()}-{key}.npy", batch[key][row][part])


def _dataset(records, guides):
    hp = api.HParams.load(records, **SETTINGS, batch_size=BATCH_SIZE)
    return api.TFDataSet(hp, records, fields=["mel_targets", *PER_PHONE, *guides])


def batches(records, view, guides):
    keys = {"x": ["input_lengths", "spec_mask", *PER_PHONE, *guides]}
    if view != "generator":
        from benchmarks import tensorflow_peers

        tensorflow_peers.start_runtime()
    if view == "fit":
        return tensorflow_peers.measure_fit(lambda: _dataset(records, guides).keras(**keys), BATCH_SIZE)

    def start():
        data = _dataset(records, guides)
        return data.generator(**keys) if view == "generator" else iter(data.train())

    return measuring.measure(start, lambda _: BATCH_SIZE, window_seconds=WINDOW_SECONDS)


def fastspeech(inputs, peers):
    records = str(inputs._once("fastspeech", partial(_write_records, inputs)))
    arrays = inputs._once("fastspeech-npy", partial(_write_arrays, records))

    def loaders(*workers, **work):
        shared = {"folder": arrays, "batch_size": BATCH_SIZE, "window_seconds": WINDOW_SECONDS}
        return [contender("fastspeech_peers.loader", peers, workers=n, **shared, **work) for n in workers]

    for case, guides, views in [
        ("FastSpeech", (), ("train", "generator", "fit")),
        ("FastSpeech with the prior", GUIDES[:1], ("train", "generator", "fit")),
        ("FastSpeech with guided attention", GUIDES[1:], ("train", "generator")),
    ]:
        field = {view: contender("fastspeech.batches", records=records, view=view, guides=guides) for view in views}
        field[".npy loader"] = loaders(2, guides=guides)  # It is bound by Python, so it needs both cores.
        field["tuned .npy loader"] = loaders(0, 2, guides=guides, tuned=True)
        if guides == GUIDES[:1]:
            field["interpolated prior"] = loaders(2, guides=guides, interpolates=True)
        yield case, contend(field)


if __name__ == "__main__":
    measuring.serve(globals())
