"""Recognition batches from tfaudio_input."""

from benchmarks import measuring
from benchmarks.augmented import recipe
from tfaudio_input import ASRDataSet, HParams

X, Y = ["features", "lengths"], ["tokens", "token_lengths"]


def batches(records, view):
    hp = HParams.load(records, batch_size=recipe.WHOLE_BATCH, bucket_boundaries=recipe.BUCKET_FRAMES)
    if view == "generator":
        return recipe.measure(lambda: (x for x, _ in ASRDataSet(hp, records).generator(x=X, y=Y)), crops=False)

    from benchmarks import tensorflow_peers
    from benchmarks.augmented.fitting import measure_fit

    tensorflow_peers.start_runtime()
    if view == "fit":
        return measure_fit(ASRDataSet(hp, records).keras(x=X, y=Y), crops=False)
    return recipe.measure(lambda: iter(ASRDataSet(hp, records).train()), crops=False)


if __name__ == "__main__":
    measuring.serve(globals())
