"""The recogniser in examples/ learns to spell spoken digits."""

from tests.test_examples import assert_falls, printed, run
from tfaudio_input import HParams, TextEncoder


def test_the_error_rate_falls(corpora, tmp_path):
    model = tmp_path / "model"
    output = run("asr", corpus=corpora / "fsdd", records=tmp_path / "records", epochs=5, model=model)
    assert_falls(output, "loss", "val_loss", "cer")
    assert printed("cer", output)[-1] < 0.4
    assert "".join(TextEncoder.load(model / "text.json").symbols[2:]) == "efghinorstuvwxz"
    assert HParams.load(model / "settings.toml").subsampling == 2
