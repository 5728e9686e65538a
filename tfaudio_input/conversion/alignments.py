"""Gives utterances their phones, and records their `inputs` and `durations`."""

import dataclasses
import os
from collections.abc import Sequence

import numpy as np

from tfaudio_input.conversion.record import Record
from tfaudio_input.corpus import Rejection, Utterance
from tfaudio_input.corpus.textgrid_folder import TextGridFolder
from tfaudio_input.corpus.textgrids import SHORT_PAUSE, SILENCE, UNKNOWN_SPEECH, Alignment
from tfaudio_input.errors import BadInputError, SettingsError
from tfaudio_input.features.framing import Framing
from tfaudio_input.records.schema import DURATIONS, INPUTS
from tfaudio_input.records.storage import Location
from tfaudio_input.settings import HParams
from tfaudio_input.text import TextEncoder, Tokenizer
from tfaudio_input.text.arpabet import ARPABET
from tfaudio_input.text.symbols import BUILT_IN, FIRST_TOKEN_ID, LEARNT, read_symbols, with_pad_and_end

# All English corpora get these same ids, whichever phones each happens to hold, so that they can be joined.
_ENGLISH_PHONES = (SILENCE, SHORT_PAUSE, UNKNOWN_SPEECH, *sorted(symbol.removeprefix("@") for symbol in ARPABET))


@dataclasses.dataclass(frozen=True, slots=True, kw_only=True)
class AlignedUtterance(Utterance):
    alignment: Alignment


class Aligned:
    """Reads the TextGrid of each utterance.

    Attributes:
        utterances: Those that have a usable one, as `AlignedUtterance`s.
        rejections: The others.
        understood: Lines on what was found.
    """

    def __init__(self, utterances: Sequence[Utterance], folder: Location, hp: HParams) -> None:
        if any(DURATIONS in (utterance.fields or ()) for utterance in utterances):
            raise SettingsError(f"With alignments, the field {DURATIONS!r} is made from them. Give yours another name.")
        self._hp = hp
        self.utterances: list[AlignedUtterance] = []
        self.rejections: list[Rejection] = []
        self._phones: set[str] = set()
        with_unknown_speech = 0
        grids = TextGridFolder(folder, utterances)
        names = [attribute.name for attribute in dataclasses.fields(Utterance)]
        for utterance in utterances:
            try:
                alignment = grids.alignment(utterance)
            except BadInputError as error:
                self.rejections.append(utterance.rejected(str(error)))
                continue
            attributes = {name: getattr(utterance, name) for name in names}
            self.utterances.append(AlignedUtterance(**attributes, alignment=alignment))
            self._phones.update(alignment.phones)
            with_unknown_speech += UNKNOWN_SPEECH in alignment.phones

        found = [f"{len(grids.used):,} TextGrids in {os.fspath(folder)}, with {len(self._phones):,} distinct phones"]
        if unused := len(grids.files) - len(grids.used):
            found.append(f"{unused:,} more match no utterance")
        if with_unknown_speech:
            found.append(f"{with_unknown_speech:,} utterances hold {UNKNOWN_SPEECH!r}, a word that the aligner lacked")
        self.understood = [f"Alignments: {'; '.join(found)}"]

    def encoder(self, tokenizer: Tokenizer | None = None, known: TextEncoder | None = None) -> TextEncoder:
        """The encoder of the phones. The ids of `known`, the encoder of records that are added to, stay."""
        if tokenizer is not None:
            raise SettingsError("With alignments, `inputs` holds the aligner's phones. Pass no tokenizer.")
        if known and not known.phones:
            raise SettingsError(
                "These records were made without alignments, so their `inputs` are no phones. "
                "Give them theirs first, with `tfaudio add-fields --alignments=DIR`."
            )
        if known:
            new = self._phones.difference(known.symbols[FIRST_TOKEN_ID:])
            return TextEncoder.of_phones([*known.symbols, *sorted(new)])
        if self._hp.phoneme_language:
            raise SettingsError("With alignments, the phones are the aligner's. Leave out phoneme_language.")
        if self._hp.symbols not in (LEARNT, *BUILT_IN):
            return TextEncoder.of_phones(read_symbols(self._hp.symbols, "NFC", for_tokenizer=True))
        is_english = self._hp.symbols != LEARNT and self._phones.issubset(_ENGLISH_PHONES)
        return TextEncoder.of_phones(with_pad_and_end(_ENGLISH_PHONES if is_english else sorted(self._phones)))


def put_alignment(record: Record, alignment: Alignment, encoder: TextEncoder, frames: int, trim_start: int) -> None:
    """Stores the phones as `inputs`, and their `durations`. Trimming cut `trim_start` samples from the start."""
    if not frames:
        raise BadInputError(f"{alignment.file}: its audio is too short for one frame. Leave it out.")
    if unknown := sorted(set(alignment.phones).difference(encoder.symbols[FIRST_TOKEN_ID:])):
        raise BadInputError(f"{alignment.file}: the symbols lack its phones {' '.join(unknown)}. Add them to the file.")
    record.put(INPUTS, encoder.encode(list(alignment.phones)))
    record.put_durations(durations(alignment, record.hp, frames, trim_start))


def durations(alignment: Alignment, hp: HParams, frames: int, trim_start: int) -> np.ndarray:
    """int32 [phones]: the frames of each. Boundaries are rounded rather than lengths, so that no error builds up."""
    framing = Framing.of_spectrogram(hp)
    # Kaldi's frames have no padding before them, and so lie later than their numbers say.
    delay = max((framing.length - framing.hop) / 2 - framing.lead, 0)
    ends = np.rint((alignment.ends * hp.sample_rate - trim_start - delay) / framing.hop).clip(0, frames)
    ends[-1] = frames
    return np.diff(ends, prepend=0).astype(np.int32)
