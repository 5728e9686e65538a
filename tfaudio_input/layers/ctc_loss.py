"""`CTCLoss`: the CTC loss over each row's true frames and tokens."""

from typing import Any

import keras
from keras import ops

from tfaudio_input.errors import SettingsError

_MISMATCH = (
    "CTCLoss: the logits do not fit these targets. Their length must be that of the features // subsampling, or one "
    "more; for any other, give ASRDataSet output_lengths=. They need data.num_classes classes, and data.blank_id."
)
_NOT_LOGITS = "CTCLoss takes logits, but the model gives probabilities. Leave the softmax out of its last layer."


@keras.saving.register_keras_serializable("tfaudio_input")
class CTCLoss(keras.losses.Loss):
    """The CTC loss for `ASRDataSet`: each utterance's negative log-likelihood, over its real frames and tokens.

    `keras.losses.CTC` takes padded frames for speech, and the id 0 for padding. This one is told both lengths by the
    targets, which `keras` and `generator` give once the dataset has `subsampling` or `output_lengths`.

    `y_pred` is logits [batch, outputs, classes]. `y_true` is [batch, tokens, 4]: the tokens, padded with the blank, and
    then, repeated along the row, the number of its tokens, of its real outputs, and of the padded batch's outputs.
    Logits that don't fit the targets, or have been through a softmax, raise an error; under TensorFlow's XLA they give
    NaN.

    Args:
        blank_id: The dataset's `blank_id`.
        reduction: As for any Keras loss. By default, the mean over the rows. None gives [batch].
        name: As for any Keras loss.

    Example:
        >>> import keras
        >>> from tfaudio_input import ASRDataSet, HParams
        >>> from tfaudio_input.layers import CTCLoss
        >>> data = ASRDataSet(HParams.load("records", batch_size=4, subsampling=2), "records")
        >>> model = keras.Sequential([keras.Input((None, 80)), keras.layers.Conv1D(data.num_classes, 2, strides=2)])
        >>> model.compile("adam", CTCLoss(data.blank_id))
        >>> losses = model.fit(data.keras(), epochs=2, steps_per_epoch=5, shuffle=False, verbose=0).history["loss"]
        >>> losses[1] < losses[0]
        True
    """

    def __init__(self, blank_id: int, reduction: str | None = "sum_over_batch_size", name: str = "ctc_loss") -> None:
        super().__init__(name=name, reduction=reduction)
        self.blank_id = int(blank_id)

    def get_config(self) -> dict[str, Any]:
        return {**super().get_config(), "blank_id": self.blank_id}

    def call(self, y_true: Any, y_pred: Any) -> Any:
        if len(y_true.shape) != 3 or y_true.shape[-1] != 4:
            raise SettingsError(
                f"CTCLoss got targets of shape {tuple(y_true.shape)}, without their lengths. "
                "Set subsampling (1 if the model has no stride), and leave y out of data.keras or give y='ctc_targets'."
            )
        if len(y_pred.shape) != 3 or not 0 <= self.blank_id < y_pred.shape[-1]:
            raise SettingsError(
                f"CTCLoss got logits of shape {tuple(y_pred.shape)} with blank_id={self.blank_id}. "
                "Give [batch, outputs, data.num_classes], and data.blank_id."
            )
        targets = ops.cast(y_true, "int32")
        tokens, token_lengths, lengths, padded = targets[:, :, 0], targets[:, 0, 1], targets[:, 0, 2], targets[:, 0, 3]
        outputs, classes = ops.shape(y_pred)[1], y_pred.shape[-1]
        is_real = ops.expand_dims(ops.arange(ops.shape(tokens)[1]), 0) < ops.expand_dims(token_lengths, 1)
        has_wrong_ids = ops.any(ops.equal(is_real, tokens == self.blank_id) | (tokens >= classes), axis=1)
        is_wrong = has_wrong_ids | (outputs < padded) | (outputs > padded + 1)
        is_data = padded > 1  # Keras builds a torch model on targets that are all ones.
        _refuse_if(ops.any(is_wrong & is_data), _MISMATCH)
        has_softmax = ops.all(y_pred >= 0) & ops.all(ops.abs(ops.sum(y_pred, axis=2) - 1) < 0.01) & ops.any(is_data)
        _refuse_if(has_softmax, _NOT_LOGITS)
        tokens = ops.minimum(tokens, classes - 1)
        losses = _ctc_loss(tokens, y_pred, token_lengths, ops.minimum(lengths, outputs), self.blank_id)
        return ops.where(is_wrong | has_softmax, float("nan"), losses)  # XLA drops TensorFlow's assertions.


def _ctc_loss(tokens: Any, logits: Any, token_lengths: Any, lengths: Any, blank_id: int) -> Any:
    if keras.backend.backend() != "tensorflow":
        return ops.ctc_loss(tokens, logits, token_lengths, lengths, blank_id)
    from tfaudio_input.layers.tensorflow_ctc import ctc_loss

    return ctc_loss(tokens, logits, token_lengths, lengths, blank_id)


def _refuse_if(is_wrong: Any, message: str) -> None:
    """Raises while the model runs, for which Keras has no operation of its own."""

    def refuse() -> None:
        raise SettingsError(message)

    if keras.backend.backend() == "tensorflow":
        import tensorflow as tf

        tf.debugging.Assert(~is_wrong, [message])
    elif keras.backend.backend() == "jax":
        import jax

        jax.lax.cond(is_wrong, lambda: jax.debug.callback(refuse), lambda: None)
    elif is_wrong:
        refuse()
