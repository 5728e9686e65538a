"""`streaming()` beside the tuned tf.data pipeline, and the size of its graph."""

import time

from benchmarks import measuring
from benchmarks.running import contend, contender
from benchmarks.tuned_tf_data import KEEPING_MEMORY, tuned_tf_data


def streaming(inputs, peers):
    speech = inputs.speech()
    for case, records, settings in [
        ("mel + linear", inputs.records("mel+linear", speech, "emotion_tts"), {}),
        ("mel", inputs.records("mel", speech, "emotion_tts", store=["mel"]), {}),
        ("mel, batch 8", inputs.records("mel", speech, "emotion_tts", store=["mel"]), {"batch_size": 8}),
    ]:
        ours = contender("ours.dataset", job="TFDataSet", records=records, view="streaming", settings=settings)
        peer = tuned_tf_data(records, settings=settings)
        # Both are TensorFlow's ops, so both get the allocator's settings.
        yield f"TFDataSet, {case}", contend({"streaming": ["env", KEEPING_MEMORY, *ours], "tuned tf.data": peer})


def streaming_graph(inputs, peers):
    for count in (10**6, 10**7):
        yield f"{count:,} records", contend({"streaming": contender("streaming.graph", records=inputs.many(count))})


def graph(records):
    """Its bytes as a service gets them, and the time from opening to the first batch."""
    import tensorflow as tf

    from benchmarks.tensorflow_peers import start_runtime
    from tfaudio_input import HParams, TFDataSet

    start_runtime()
    began = time.perf_counter()
    dataset = TFDataSet(HParams.load(records), records).streaming()
    next(iter(dataset))
    first_batch = time.perf_counter() - began
    serialized = tf.raw_ops.DatasetToGraphV2(input_dataset=tf.data.experimental.to_variant(dataset))
    return {"first_batch": first_batch, "graph_bytes": len(serialized.numpy())}


if __name__ == "__main__":
    measuring.serve(globals())
