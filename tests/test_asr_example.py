"""The recogniser in examples/ learns to spell spoken digits. On the bundled corpus, its losses fall."""

from tests.example_corpora import REAL, transcribed
from tests.test_examples import assert_falls, printed, run
from tfaudio_input import HParams, TextEncoder


def test_the_recogniser_learns(tmp_path):
    model = tmp_path / "model"
    output = run("asr", corpus=transcribed("fsdd"), records=tmp_path / "records", epochs=5 if REAL else 2, model=model)
    assert_falls(output, "loss", "val_loss")
    assert HParams.load(model / "settings.toml").subsampling == 2
    assert (model / "model.keras").is_file()
    characters = "".join(TextEncoder.load(model / "text.json").symbols[2:])
    if REAL:
        assert_falls(output, "cer")
        assert printed("cer", output)[-1] < 0.4
        assert characters == "efghinorstuvwxz"
    else:
        assert set("the kettle began to sing at dawn.") <= set(characters)
