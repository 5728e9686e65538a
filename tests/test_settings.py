import dataclasses
import json
import pickle
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from absl import flags

from tests.helpers import TINY, tts_hp, write_tts
from tfaudio_input import HParams, TFAudioError, define_flags, write_records
from tfaudio_input.errors import suggest
from tfaudio_input.settings.manifest_file import decode_manifest, encode_manifest, fingerprint
from tfaudio_input.settings.presets import PRESETS
from tfaudio_input.settings.stored import stored_settings
from tfaudio_input.settings.values import as_flag_text


def from_command_line(*arguments, prefix="", default=None):
    values = flags.FlagValues()
    define_flags(prefix, values)
    values(["program", *arguments])
    return HParams.from_flags(default, prefix=prefix, flag_values=values)


@pytest.mark.parametrize("preset", PRESETS)
def test_a_preset_survives_flags_json_and_pickle(preset):
    hp = HParams.load(preset)
    as_flags = [f"--{name}={as_flag_text(getattr(hp, name))}" for name in hp.to_dict()]
    assert from_command_line(*as_flags) == HParams(**hp.to_dict()) == pickle.loads(pickle.dumps(hp)) == hp
    assert hash(hp) == hash(HParams.load(preset))


@pytest.mark.parametrize(
    ("preset", "expected"),
    [
        ("emotion_tts", (16000, 2048, 800, 200, 80, 0.0)),
        ("tacotron2", (22050, 2048, 1100, 275, 80, -4.0)),
        ("hifigan", (22050, 1024, 1024, 256, 80, -11.512925)),
        ("whisper", (16000, 400, 400, 160, 80, -1.5)),
        ("ge2e", (16000, 400, 400, 160, 40, 0.0)),
    ],
)
def test_presets_have_their_origins_numbers(preset, expected):
    hp = HParams.load(preset)
    assert (hp.sample_rate, hp.n_fft, hp.win_length, hp.hop_length, hp.num_mels, hp.silence) == pytest.approx(expected)


def test_flags_override_the_file_which_overrides_the_preset(tmp_path):
    file = tmp_path / "run.toml"
    file.write_text('preset = "tacotron2"\nbatch_size = 8\nseed = 5\nmax_frames = "none"\n')
    hp = from_command_line(f"--hparams={file}", "--seed=7", "--peak=none", "--noone_hot", "--mix_audio=a=2,b=3")
    assert (hp.sample_rate, hp.batch_size, hp.seed, hp.max_frames, hp.peak) == (22050, 8, 7, None, None)
    assert (hp.one_hot, dict(hp.mix_audio)) == (False, {"a": 2, "b": 3})


@pytest.mark.parametrize("preset", PRESETS)
def test_saved_settings_load_again(preset, tmp_path):
    transforms = [{"type": "OneOf", "transforms": [{"type": "Gain", "db": [-3, 3]}]}, {"type": "Normalize"}]
    changes = {"max_frames": None, "label_map": {'böse "x"': "angry"}, "batch_size": 32, "transforms": transforms}
    for hp in (HParams.load(preset), HParams.load(preset, **changes)):
        hp.save(tmp_path / "model" / "settings.toml")
        loaded = HParams.load(tmp_path / "model" / "settings.toml")
        assert (loaded, loaded.preset, loaded.given) == (hp, preset, hp.given)
    with pytest.raises(TFAudioError, match="Name a file"):
        hp.save(tmp_path)


def test_a_flag_set_to_the_global_default_still_overrides_the_preset():
    assert from_command_line("--batch_size=32", default="hifigan").batch_size == 32


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_a_file_reads_however_it_was_saved(tmp_path, encoding):
    (tmp_path / "run.toml").write_bytes('# größer\r\npreset = "ge2e"\r\nbatch_size = 8\r\n'.encode(encoding))
    assert HParams.load(tmp_path / "run.toml") == HParams.load("ge2e", batch_size=8)


def test_a_records_folder_gives_its_settings(tmp_path):
    assert HParams.load(write_tts(tmp_path, [9, 12])) == tts_hp()


def test_a_number_without_its_zeros_suggests_that_number():
    assert suggest("3", ["13", "03", "30"]) == "Did you mean '03'?"


def test_help_explains_every_setting():
    assert [name for name in HParams().to_dict() if f"\n    {name}=" not in HParams.__doc__] == []
    assert "hop_length=200: a whole number\n        Samples between frames." in HParams.__doc__


def test_a_prefix_avoids_a_clash():
    values = flags.FlagValues()
    flags.DEFINE_integer("batch_size", 1, "The user's own.", flag_values=values)
    with pytest.raises(TFAudioError, match="prefix"):
        define_flags(flag_values=values)
    define_flags("data_", values)
    values(["program", "--batch_size=3", "--data_batch_size=5"])
    assert HParams.from_flags(prefix="data_", flag_values=values).batch_size == 5


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"num_mel": 64}, "Did you mean 'num_mels'"),
        ({"batch_size": 0}, "batch_size=0 is too small"),
        ({"batch_size": 2.5}, "whole number"),
        ({"batch_size": True}, "whole number"),
        ({"valid_fraction": float("nan")}, "a number"),
        ({"store": ["mels"]}, "mel or linear or waveform"),
        ({"win_length": 4096}, "n_fft=2048"),
        ({"fmax": 9000}, "sample_rate=16000"),
        ({"bucket_boundaries": [40, 25]}, "must rise"),
        ({"label_pattern": "("}, "no regular expression"),
        ({"mix_audio": {"vocals": 0}}, "too small"),
    ],
)
def test_a_bad_setting_is_named(changes, message):
    with pytest.raises(TFAudioError, match=message):
        HParams.load("emotion_tts", **changes)


def test_a_mistake_in_a_file_names_the_file(tmp_path):
    (tmp_path / "run.toml").write_text("hop_lenght = 100\n")
    with pytest.raises(TFAudioError, match=r"run\.toml.*hop_length"):
        HParams.load(tmp_path / "run.toml")
    with pytest.raises(TFAudioError, match="Did you mean 'tacotron2'"):
        HParams.load("tacotron")


def test_settings_are_immutable_all_the_way_down():
    counts = {"vocals": 2}
    hp = HParams.load("separation", mix_audio=counts, store=["waveform"])
    counts["vocals"] = 9
    with pytest.raises(dataclasses.FrozenInstanceError):
        hp.batch_size = 1
    with pytest.raises(TypeError):
        hp.mix_audio["vocals"] = 3
    assert (hp.mix_audio["vocals"], hp.store) == (2, ("waveform",))


def test_importing_defines_no_flag_and_loads_nothing_heavy():
    program = (
        "import sys, tfaudio_input.cli.main; from absl import flags\n"
        "assert 'num_mels' not in flags.FLAGS and not {'numpy', 'tensorflow'} & sys.modules.keys()"
    )
    subprocess.run([sys.executable, "-c", program], check=True)


def test_fingerprints_are_pinned_so_that_finished_folders_and_states_survive_new_settings():
    assert fingerprint(stored_settings(HParams.load("tacotron2"))) == "7976465f1b77d8e8"
    assert fingerprint(HParams.load("separation", seed=3).non_default()) == "6be3acabcfefbc50"


def test_no_default_ever_changes():
    """A new setting is added to the file, with the default that it then keeps."""
    assert HParams().to_dict() == json.loads(Path(__file__).with_name("frozen_defaults.json").read_text())


def test_settings_that_a_manifest_lacks_take_their_default(tmp_path):
    manifest = write_tts(tmp_path, [9, 12]) / "manifest.json"
    content = decode_manifest(manifest.read_bytes())
    del content["settings"]["batch_size"], content["preset"], content["given_settings"]
    manifest.write_bytes(encode_manifest(content))
    assert HParams.load(tmp_path) == tts_hp(batch_size=32)


def test_settings_remember_which_of_them_were_given(tmp_path):
    (tmp_path / "run.toml").write_text('preset = "tacotron2"\nseed = 5\n')
    hp = from_command_line(f"--hparams={tmp_path / 'run.toml'}", "--max_frames=900").replace(**TINY)
    stored = HParams.load(write_tts(tmp_path / "records", [9, 12], hp))
    for each in (hp, stored, pickle.loads(pickle.dumps(hp))):
        assert (each.preset, each.given) == ("tacotron2", {"seed", "max_frames", *TINY})


def test_a_tilde_is_the_home_folder(tmp_path, monkeypatch):
    monkeypatch.setenv("HOME", str(tmp_path))
    write_tts(tmp_path / "x", [9, 12])
    (tmp_path / "run.toml").write_text("seed = 4\n")
    assert (HParams.load("~/x"), HParams.load("~/run.toml").seed) == (tts_hp(), 4)


def test_a_records_folder_named_like_a_preset_is_asked_about(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    write_tts(tmp_path / "emotion_tts", [9, 12])
    with pytest.raises(TFAudioError, match=r"'\./emotion_tts' for the folder, or 'preset:emotion_tts'"):
        HParams.load("emotion_tts")
    assert HParams.load("./emotion_tts").num_mels == 4
    assert HParams.load("preset:emotion_tts") == HParams.load() == from_command_line() == HParams()
    write_records([{"waveform": [0.5, 0.25]}], "speaker", HParams.load("speaker"))
    assert HParams.load("speaker").batch_size == 128  # Both mean the same, so there is nothing to ask.


def test_an_edited_manifest_gives_no_settings(tmp_path):
    manifest = write_tts(tmp_path, [9, 12]) / "manifest.json"
    manifest.write_text(manifest.read_text().replace('"hop_length": 8', '"hop_length": 4'))
    with pytest.raises(TFAudioError, match="fails its checksum"):
        HParams.load(tmp_path)


def test_a_list_may_be_a_numpy_array():
    hp = HParams().replace(speakers=np.array([19, 26]), bucket_boundaries=np.array([100, 200]))
    assert (hp.speakers, hp.bucket_boundaries) == (("19", "26"), (100, 200))
