"""A recipe in every job: the same on any rank and after any resume, with targets that stay right."""

import itertools
import pickle
import shutil
import subprocess
import sys
from dataclasses import dataclass

import numpy as np
import pytest

import tfaudio_input as api
from tests.helpers import UNFILTERED, assert_same_batch, noise, take
from tests.transforms.support import PLAIN, db, write_sounds
from tfaudio_input.delivery.stream import Output
from tfaudio_input.plan.crops import centre_crops, random_crops
from tfaudio_input.transforms import Gain, Noise, Normalize, OneOf, Reverb, SpecAugment, Speed, Transform

HP = api.HParams.load("preset:kaldi", batch_size=4, valid_fraction=0.2)
CHUNKS = HP.replace(min_chunk_seconds=0.3, max_chunk_seconds=0.6)
SONGS = api.HParams.load("preset:separation", sample_rate=16_000, segment_seconds=0.2, batch_size=4, valid_fraction=0.2)


class ContinuationDataSet(api.DataSet):
    """A job of the user's that knows nothing of transforms."""

    default_x, default_y = "past", "future"

    def __init__(self, hp, path, **options):
        super().__init__(hp, path, **options)
        self.samples = self.store.lengths("waveform")
        self.choose_rows({"short": self.samples < 4000})

    def plan_split(self, split):
        if split == "train":
            return random_crops(self.hp, self.rows[split], self.samples, 4000)
        return centre_crops(self.rows[split], self.samples, ("waveform", 0), 4000, self.hp.batch_size)

    def outputs(self, split):
        return {"past": Output("float32", (2000,)), "future": Output("float32", (2000,))}

    def assemble(self, plan, keys, assembler):
        audio = assembler.cropped("waveform", plan.rows, plan.starts, 4000)
        return {"past": audio[:, :2000], "future": audio[:, 2000:]}


JOBS = {
    "tts": (api.TFDataSet, HP.replace(**UNFILTERED, outputs_per_step=3), True),
    "emotion": (api.EmotionDataSet, HP.replace(dither=1), True),
    "speaker": (api.SpeakerDataSet, CHUNKS.replace(num_egs_per_class=2), True),
    "vocoder": (api.VocoderDataSet, HP.replace(segment_samples=3200), True),
    "wavenet": (api.WaveNetDataSet, PLAIN.replace(one_hot=False), False),
    "separation": (api.SeparationDataSet, SONGS, False),
    "own": (ContinuationDataSet, PLAIN, False),
}


@pytest.fixture(scope="module")
def songs(tmp_path_factory):
    rng, folder = np.random.default_rng(0), tmp_path_factory.mktemp("songs")
    api.write_records(
        ({f"stem_{s}": noise(rng, 20_000, 2) for s in ("vocals", "bass")} for _ in range(6)), folder, SONGS
    )
    return folder


@pytest.fixture(params=JOBS)
def open_job(request, speech, songs, noises, responses):
    job, hp, has_features = JOBS[request.param]
    recipe = [Gain(), Speed(), OneOf([Reverb(responses), Noise(noises, count=(1, 2))], p=0.8)]
    recipe += [Normalize(), SpecAugment()] * has_features

    def opened(transforms=recipe, **changes):
        return job(hp.replace(**changes), songs if job is api.SeparationDataSet else speech, transforms=transforms)

    opened.recipe = recipe
    return opened


def test_a_step_is_the_same_on_any_ranks_threads_and_resume(open_job):
    unbroken = take(open_job(read_threads=3).batches(), 14)
    data = pickle.loads(pickle.dumps(open_job(read_threads=1)))
    for step, expected in enumerate(unbroken):
        parts = [next(data.batches("train", data.state(step), rank, 2)) for rank in range(2)]
        assert_same_batch({key: np.concatenate([part[key] for part in parts]) for key in expected}, expected)
        assert all(np.isfinite(values).all() for values in expected.values() if values.dtype != object)
    for got, expected in zip(data.train(11).as_numpy_iterator(), unbroken[11:], strict=False):
        assert_same_batch(got, expected)


def test_random_transforms_change_training_alone(open_job):
    steady = [each for each in open_job.recipe if not each.training_only]
    data, plain = open_job(), open_job(steady)
    for got, expected in zip(data.batches("valid"), plain.batches("valid"), strict=True):
        assert_same_batch({key: got[key] for key in expected}, expected)
    first, unchanged = next(data.batches()), next(plain.batches())
    assert any(not np.array_equal(first[key], values) for key, values in unchanged.items() if values.ndim > 1)


def test_transforms_that_keep_lengths_draw_the_same_rows_and_crops(open_job):
    data, plain = open_job([each for each in open_job.recipe if not each.changes_length]), open_job([])
    for step in range(12):
        plans = [each.schedule("train").plan(step) for each in (data, plain)]
        np.testing.assert_equal(*(plan[:3] for plan in plans))


def test_a_state_covers_the_transforms_and_their_records(speech, noises, tmp_path):
    def state(*transforms, **changes):
        return api.SpeakerDataSet(CHUNKS.replace(**changes), speech, transforms=transforms).state(3)

    moved = shutil.copytree(noises, tmp_path / "moved")
    other = write_sounds(tmp_path / "other", [noise(np.random.default_rng(0), 999)])
    saved = state(Speed(), Noise(noises))
    assert saved == state(Speed([0.9, 1.0, 1.1]), Noise(moved, where=lambda r: r.seconds > 0))
    changed = [state(Speed()), state(Noise(noises), Speed()), state(Speed(), Noise(noises, p=0.5))]
    changed += [state(Speed(), Noise(other)), state(Speed(), Noise(noises, where={"uid": "c0"}))]
    changed += [state(Speed(), Noise(noises), hop_length=100)]
    assert len({each["settings"] for each in [saved, *changed]}) == 7


def test_a_vocoders_mel_is_that_of_its_transformed_waveform(speech, noises, responses):
    hp = api.HParams.load("preset:hifigan", sample_rate=16_000, peak=None, batch_size=4)
    recipe = [Speed(), Reverb(responses), Noise(noises), Gain()]
    for batch in take(api.VocoderDataSet(hp, speech, transforms=recipe).batches(), 4):
        for mel, waveform in zip(batch["mel"], batch["waveform"], strict=True):
            np.testing.assert_allclose(mel[2:-2], api.spectrograms(waveform, hp)["mel_targets"][2:-2], atol=1e-4)


def test_a_crops_ratio_is_measured_on_the_crop(speech, noises):
    hp = api.HParams.load("preset:hifigan", sample_rate=16_000, peak=None, batch_size=4, segment_samples=2048)
    clean, noisy = (take(api.VocoderDataSet(hp, speech, transforms=t).batches(), 3) for t in ([], [Noise(noises, 5)]))
    for before, after in zip(*(np.concatenate([b["waveform"] for b in each]) for each in (clean, noisy)), strict=True):
        assert not before.any() or db(before, after - before) == pytest.approx(5, abs=1e-2)


def test_wavenets_targets_are_its_transformed_inputs_one_sample_later(speech, noises):
    batch = next(api.WaveNetDataSet(PLAIN, speech, transforms=[Speed(), Noise(noises)]).batches())
    np.testing.assert_array_equal(batch["inputs"][:, 1:], batch["targets"][:, :-1])


def test_a_mixture_is_still_its_sources_sum(songs, noises):
    batch = next(api.SeparationDataSet(SONGS, songs, transforms=[Speed(), Noise(noises)]).batches())
    np.testing.assert_array_equal(batch["mixture"], batch["vocals"] + batch["accompaniment"])


@pytest.mark.parametrize("seed", range(6))
def test_speed_keeps_padding_budgets_and_shapes_true(tmp_path, seed):
    rng = np.random.default_rng(seed)
    folder = write_sounds(tmp_path / "a", [noise(rng, size) for size in rng.integers(900, 9000, 400)])
    other = write_sounds(tmp_path / "b", [noise(rng, size) for size in rng.integers(900, 9000, 40)])
    path = {folder: 1, other: 1} if seed % 2 else folder
    hp = HP.replace(**UNFILTERED, batch_size=8, valid_fraction=0.05)
    job, key, lengths = [(api.EmotionDataSet, "features", "lengths"), (api.TFDataSet, "mel_targets", "spec_lengths")][
        seed // 3
    ]
    for changes in ({}, {"max_batch_frames": 300}, {"max_shapes": 3}, {"max_shapes": 4, "max_batch_frames": 300}):
        data = job(hp.replace(**changes), path, transforms=[Speed([0.8, 1, 1.25])])
        batches, samples = take(data.batches(), data.steps_per_epoch), data.store.lengths("waveform")
        for step, batch in enumerate(batches):
            plan = data.schedule("train").plan(step)
            sped = np.rint(samples[plan.rows] / np.array([0.8, 1, 1.25])[plan.speeds])
            assert batch[lengths].tolist() == (1 + (sped - 400) // 160).tolist()
            assert (batch[key] != np.float32(hp.silence)).any(axis=2).sum(axis=1).tolist() == batch[lengths].tolist()
            assert len(set(plan.rows)) == len(plan.rows)
        shapes = [batch[key].shape[:2] for batch in itertools.chain(batches, data.batches("valid"))]
        assert max(rows * frames for rows, frames in shapes) <= changes.get("max_batch_frames", 1e9)
        assert len(set(shapes)) <= changes.get("max_shapes", 1e9)
        if not changes and not seed % 2:
            assert sum(batch[lengths].sum() for batch in batches) > 0.94 * sum(
                batch[key][..., 0].size for batch in batches
            )


def test_a_settings_file_carries_a_recipe(speech, noises, responses, tmp_path, caplog):
    shutil.copytree(noises, tmp_path / "musan")
    (tmp_path / "recipe.toml").write_text(f"""
        preset = "kaldi"
        batch_size = 4
        [[transforms]]
        type = "Speed"
        factors = [0.9, 1, 1.1]
        [[transforms]]
        type = "OneOf"
        p = 0.6
        [[transforms.transforms]]
        type = "Reverb"
        records = "{responses}"
        [[transforms.transforms]]
        type = "noise"
        records = "musan"
        where = {{ uid = ["c0", "c2"] }}
        [[transforms]]
        type = "spec_augment"
    """)
    hp = api.HParams.load(tmp_path / "recipe.toml")
    recipe = [Speed(), OneOf([Reverb(responses), Noise(noises, where=lambda r: r.uid != "c1")], p=0.6), SpecAugment()]
    from_file, given = api.EmotionDataSet(hp, speech), api.EmotionDataSet(hp, speech, transforms=recipe)
    assert_same_batch(next(from_file.batches()), next(given.batches()))
    assert from_file.state(1) == given.state(1)
    assert "transforms= replaces them" in caplog.text
    for table, message in [
        ({"type": "Sped"}, "Did you mean 'Speed'"),
        ({"type": "Apply", "function": "os.getcwd"}, "no transform 'Apply' for settings files"),
        ({"type": "Gain", "dbs": 3}, "Did you mean 'db'"),
        ({"type": "Noise"}, "needs 'records'"),
        ({"db": 3}, "has no type"),
    ]:
        with pytest.raises(api.TFAudioError, match=message):
            api.EmotionDataSet(hp.replace(transforms=[table]), speech)


def test_a_transform_of_the_users_is_one_small_class(speech):
    @dataclass
    class Clip(Transform):
        limit: float = 0.1

        def apply(self, rows):
            for samples in rows:
                samples.clip(-self.limit, self.limit, out=samples)

    data = ContinuationDataSet(PLAIN, speech, transforms=[Clip()])
    assert abs(next(data.batches())["past"]).max() == np.float32(0.1)
    assert data.state(0) != ContinuationDataSet(PLAIN, speech, transforms=[Clip(0.2)]).state(0)


def test_a_dataset_that_computes_nothing_loads_neither_numba_nor_scipy(speech):
    program = (
        "import sys; from tfaudio_input import HParams, WaveNetDataSet\n"
        "next(WaveNetDataSet(HParams.load(sys.argv[1]), sys.argv[1]).batches())\n"
        "assert not {'numba', 'scipy'} & sys.modules.keys()"
    )
    subprocess.run([sys.executable, "-c", program, speech], check=True)
