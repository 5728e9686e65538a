"""The errors that a user can cause. Each message names the value at fault and the remedy."""

import difflib
from collections.abc import Iterable


class TFAudioError(Exception):
    """Base of every error that a user can cause. Its message names the value at fault and the remedy.

    Example:
        >>> from tfaudio_input import Records, TFAudioError
        >>> try:
        ...     Records("nowhere")
        ... except TFAudioError as error:
        ...     print(error)
        There are no records in .../nowhere. Make them with: tfaudio convert ...
    """


class SettingsError(TFAudioError, ValueError):
    """A setting or argument is unknown, invalid, or contradicts the records.

    Example:
        >>> from tfaudio_input import HParams
        >>> HParams(num_mel=64)
        Traceback (most recent call last):
        tfaudio_input.errors.SettingsError: There is no setting 'num_mel'. Did you mean 'num_mels'?
    """


class CorpusError(TFAudioError):
    """A corpus or table can't be read at all.

    Example:
        >>> from tfaudio_input import convert
        >>> convert("nowhere", "out")
        Traceback (most recent call last):
        tfaudio_input.errors.CorpusError: ...nowhere...
    """


class BadInputError(TFAudioError):
    """One utterance is unusable. A conversion lists it in rejected.tsv and goes on.

    Example:
        >>> from tfaudio_input import HParams, spectrograms
        >>> spectrograms([float("nan")] * 1000, HParams())
        Traceback (most recent call last):
        tfaudio_input.errors.BadInputError: The waveform holds NaN, ...
    """


class RecordsError(TFAudioError):
    """A records folder is missing, unfinished, taken, or can't be written.

    Example:
        >>> from tfaudio_input import Records
        >>> Records("nowhere")
        Traceback (most recent call last):
        tfaudio_input.errors.RecordsError: There are no records in ...
    """


class DamagedRecordsError(RecordsError):
    """Stored bytes are not the ones that were written. `verify` lists all damage in a folder.

    Example:
        >>> import os
        >>> from tfaudio_input import Records
        >>> os.truncate("records/shard-00000.tfr", 100)
        >>> Records("records")
        Traceback (most recent call last):
        tfaudio_input.errors.DamagedRecordsError: The shard .../shard-00000.tfr has 100 bytes, ...
    """


class ChangedRecordsError(RecordsError):
    """Records were rewritten while they were open. Open them again.

    Example:
        >>> from tfaudio_input import Records, add_fields
        >>> records = Records("records")
        >>> _ = add_fields("records", {"demo-001": {"snr": 20.0}})
        >>> records["demo-001"]
        Traceback (most recent call last):
        tfaudio_input.errors.ChangedRecordsError: The records in ... were rewritten after they were opened, ...
    """


class NoSuchRecordError(TFAudioError, KeyError):
    """No record has the uid asked for.

    Example:
        >>> from tfaudio_input import Records
        >>> Records("records")["demo-1"]
        Traceback (most recent call last):
        tfaudio_input.errors.NoSuchRecordError: ...'demo-1'...
    """

    __str__ = Exception.__str__  # KeyError would quote the whole message.


def suggest(name: str, known: Iterable[str]) -> str:
    """The sentence that follows "unknown name": the nearest known name, else the choices."""
    choices = sorted(known)
    lowered = {choice.lower(): choice for choice in choices}
    same_number = [choice for choice in lowered if name.isdecimal() and choice.lstrip("0") == name.lstrip("0")]
    if nearest := same_number or difflib.get_close_matches(name.lower(), lowered, n=1):
        return f"Did you mean {lowered[nearest[0]]!r}?"
    return f"Choose from: {', '.join(choices[:20])}{', ...' if len(choices) > 20 else ''}."
