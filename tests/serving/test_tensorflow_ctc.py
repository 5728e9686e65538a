import numpy as np
import pytest
import tensorflow as tf

from tfaudio_input.layers.tensorflow_ctc import ctc_loss

CLASSES = 4
SPECS = [
    tf.TensorSpec([None] * 2, "int32"),
    tf.TensorSpec([None, None, CLASSES]),
    *[tf.TensorSpec([None], "int32")] * 2,
]


def by_tensorflows_kernel(tokens, logits, token_lengths, lengths, blank_id):
    sparse = tf.RaggedTensor.from_tensor(tokens, token_lengths).to_sparse()
    return tf.nn.ctc_loss(sparse, logits, None, lengths, logits_time_major=False, blank_index=blank_id)


def with_gradient(function, blank_id):
    def both(tokens, logits, token_lengths, lengths):
        with tf.GradientTape() as tape:
            tape.watch(logits)
            losses = function(tokens, logits, token_lengths, lengths, blank_id)
            weighted = losses * tf.constant([1.0, 2, 3, 0, 0.5])
        return losses, tape.gradient(weighted, logits)

    return both


@pytest.mark.parametrize(("blank_id", "xla"), [(0, False), (2, False), (CLASSES - 1, True)])
def test_losses_and_gradients_are_those_of_tensorflows_kernel(blank_id, xla):
    ours = tf.function(with_gradient(ctc_loss, blank_id), input_signature=SPECS, jit_compile=xla)
    rng = np.random.default_rng(blank_id)
    for most, scale in [(1, 1), (7, 5), (120, 2)]:
        tokens = rng.choice(np.delete(np.arange(CLASSES), blank_id), (5, most)).astype(np.int32)
        token_lengths = np.int32([most, most, *rng.integers(1, most + 1, 3)])
        repeats = [
            np.count_nonzero(np.diff(row[:count]) == 0) for row, count in zip(tokens, token_lengths, strict=True)
        ]
        lengths = np.int32(token_lengths + repeats + [0, *rng.integers(1, 3 * most + 1, 4)])  # Row 0 has one path.
        logits = rng.normal(0, scale, (5, lengths.max() + 1, CLASSES)).astype(np.float32)
        arguments = [tf.constant(each) for each in (tokens, logits, token_lengths, lengths)]

        losses, gradient = ours(*arguments)
        expected_losses, expected_gradient = with_gradient(by_tensorflows_kernel, blank_id)(*arguments)
        np.testing.assert_allclose(losses, expected_losses, rtol=1e-5, atol=1e-5)
        np.testing.assert_allclose(gradient, expected_gradient, atol=5e-3)


def test_a_row_without_tokens_is_all_blanks():
    logits = np.random.default_rng(0).normal(size=(1, 6, CLASSES)).astype(np.float32)
    loss = ctc_loss(tf.constant([[0, 0]]), tf.constant(logits), tf.constant([0]), tf.constant([5]), 0)
    np.testing.assert_allclose(loss, [-np.sum(tf.nn.log_softmax(logits)[0, :5, 0])], rtol=1e-5)
