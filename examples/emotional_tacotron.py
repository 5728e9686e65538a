"""Trains the Tacotron of tacotron.py on LJSpeech and an emotional corpus, then speaks with a chosen emotion.

python examples/emotional_tacotron.py --corpus=LJSpeech-1.1 --records=records/ljspeech \
    --emotional_corpus=EmoDB --emotional_records=records/emodb --text="What a day!" --emotion=happy --out=happy.wav
"""

import keras
import numpy as np
import soundfile
from absl import app, flags
from common import fit, prepare
from keras import layers
from tacotron import LOSSES, WIDTH, tacotron

from tfaudio_input import HParams, TFDataSet, convert, griffin_lim

EMOTIONAL_CORPUS = flags.DEFINE_string("emotional_corpus", None, "Such as EmoDB. Leave it out if the records exist.")
EMOTIONAL_RECORDS = flags.DEFINE_string("emotional_records", None, "Its records folder.", required=True)
TEXT = flags.DEFINE_string("text", "What a day this has been!", "The sentence to speak.")
EMOTION = flags.DEFINE_list("emotion", "happy", "The emotion to speak it with. Several are blended.")
SPEAKER = flags.DEFINE_string("speaker", None, "The voice. By default, the first of --records.")
OUT = flags.DEFINE_string("out", "speech.wav", "The WAV file to write.")


def style(num_speakers: int, num_emotions: int) -> keras.Model:
    speaker = keras.Input((), dtype="int32", name="speaker")
    emotion = keras.Input((num_emotions,), name="emotion")  # A record without an emotion has all in equal shares.
    vector = layers.Embedding(num_speakers, WIDTH)(speaker) + layers.Dense(WIDTH, use_bias=False)(emotion)
    return keras.Model({"speaker": speaker, "emotion": emotion}, vector)


def synthesize(model: keras.Model, hp: HParams, row: dict[str, np.ndarray], max_frames: int = 600) -> np.ndarray:
    """Feeds the model its own frames until it stops. No step sees a later one, so the shapes can stay the same."""
    r = hp.outputs_per_step
    mel = np.full((max_frames // r * r, hp.mel_width), hp.silence, np.float32)
    for end in range(r, len(mel) + 1, r):
        predicted = model.predict_on_batch({name: values[None] for name, values in (row | {"mel": mel}).items()})
        mel[end - r : end] = predicted["frames"][0, end - r : end]
        if predicted["stop"][0, end - 1] > 0:
            break
    return mel[:end]


def id_of(name: str, names: list[str]) -> int:
    if name not in names:
        raise app.UsageError(f"{name!r} is not one of {', '.join(names)}.")
    return names.index(name)


def main(_: list[str]) -> None:
    hp, records = prepare("emotional_tacotron")
    if EMOTIONAL_CORPUS.value:
        print(convert(EMOTIONAL_CORPUS.value, EMOTIONAL_RECORDS.value, hp.without_subset()))
    data = TFDataSet(hp, {records: 1, EMOTIONAL_RECORDS.value: 1})  # Each gives half of the rows, whatever its size.
    encoder = data.text_encoder()
    one_hots = np.eye(len(data.classes), dtype=np.float32)
    wanted = {
        "text": encoder.encode(TEXT.value),
        "speaker": np.array(id_of(SPEAKER.value or data.speakers[0], data.speakers), np.int32),
        "emotion": one_hots[[id_of(name, data.classes) for name in EMOTION.value]].mean(axis=0),
    }

    model = tacotron(hp, len(encoder.symbols), style(len(data.speakers), len(data.classes)))
    model.compile(keras.optimizers.Adam(3e-3, clipnorm=1.0), LOSSES)
    fit(
        model,
        data,
        x={"text": "inputs", "mel": "mel_targets", "speaker": "speaker_ids", "emotion": "soft_emo_labels"},
        y={"frames": "mel_targets", "stop": "token_targets"},
        sample_weight={"frames": "spec_mask"},  # The stop token keeps the padding, which teaches the model to end.
    )

    waveform = griffin_lim(synthesize(model, hp, wanted), hp)
    soundfile.write(OUT.value, waveform, hp.sample_rate)
    print(f"Wrote {len(waveform) / hp.sample_rate:.1f} s of {' and '.join(EMOTION.value)} speech to {OUT.value}")


if __name__ == "__main__":
    app.run(main)
