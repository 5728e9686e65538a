"""CTC on TensorFlow, in time that is linear in the tokens.

`keras.ops.ctc_loss` compares every state with every other there, which takes seconds for a batch of sentences.
TensorFlow's fast kernel is no way out, since XLA can't compile it.
"""

from collections.abc import Callable

import tensorflow as tf

_IMPOSSIBLE = -1e30  # A log-probability. Infinity would give NaN in differences.


def ctc_loss(
    tokens: tf.Tensor, logits: tf.Tensor, token_lengths: tf.Tensor, lengths: tf.Tensor, blank_id: int
) -> tf.Tensor:
    """[batch] negative log-likelihoods. The arguments are those of `keras.ops.ctc_loss`."""
    blanks = tf.fill(tf.shape(tokens), blank_id)
    pairs = tf.reshape(tf.stack([blanks, tokens], axis=2), [tf.shape(tokens)[0], -1])
    states = tf.concat([pairs, blanks[:, :1]], axis=1)  # A blank before, between and after the tokens.
    counts = 2 * token_lengths + 1
    is_state = tf.sequence_mask(counts, tf.shape(states)[1])
    is_output = tf.sequence_mask(lengths, tf.shape(logits)[1])

    def backwards(values: tf.Tensor) -> tf.Tensor:
        return tf.reverse_sequence(tf.reverse_sequence(values, counts, seq_axis=1), lengths, seq_axis=2)

    @tf.custom_gradient
    def loss(scores: tf.Tensor) -> tuple[tf.Tensor, Callable[[tf.Tensor], tf.Tensor]]:
        before = _path_sums(scores, states)
        at_last_output = tf.gather(before, tf.maximum(lengths - 1, 0), axis=2, batch_dims=1)
        may_end = is_state & ~tf.sequence_mask(counts - 2, tf.shape(states)[1])

        def gradient(upstream: tf.Tensor) -> tf.Tensor:
            """Minus each state's share of the paths at each output."""
            after = backwards(_path_sums(backwards(scores), tf.reverse_sequence(states, counts, seq_axis=1)))
            shares = tf.nn.softmax(tf.where(is_state[:, :, None], before + after - scores, _IMPOSSIBLE), axis=1)
            return tf.where(is_output[:, None], shares, 0.0) * -upstream[:, None, None]

        return -tf.reduce_logsumexp(tf.where(may_end, at_last_output, _IMPOSSIBLE), axis=1), gradient

    by_class = tf.transpose(tf.nn.log_softmax(logits), [0, 2, 1])
    return loss(tf.gather(by_class, states, batch_dims=1))


def _path_sums(scores: tf.Tensor, states: tf.Tensor) -> tf.Tensor:
    """The forward algorithm: the log-probability of all paths up to each of `scores`, [batch, states, outputs]."""
    # A path may jump over a blank, unless the same token lies on both sides.
    jump_costs = tf.where(states == _shifted(states, 2, -1), _IMPOSSIBLE, 0.0)

    def step(sums: tf.Tensor, score: tf.Tensor) -> tf.Tensor:
        moved, jumped = _shifted(sums, 1, _IMPOSSIBLE), _shifted(sums, 2, _IMPOSSIBLE) + jump_costs
        best = tf.maximum(sums, tf.maximum(moved, jumped))
        total = best + tf.math.log(tf.exp(sums - best) + tf.exp(moved - best) + tf.exp(jumped - best))
        return tf.ensure_shape(total + score, sums.shape)

    # From the first blank, one step reaches that blank and the first token: the two states that may begin.
    start = tf.one_hot(tf.zeros_like(states[:, 0]), tf.shape(states)[1], on_value=0.0, off_value=_IMPOSSIBLE)
    return tf.transpose(tf.scan(step, tf.transpose(scores, [2, 0, 1]), start), [1, 2, 0])


def _shifted(rows: tf.Tensor, steps: int, filler: float) -> tf.Tensor:
    return tf.pad(rows, [(0, 0), (steps, 0)], constant_values=filler)[:, :-steps]
