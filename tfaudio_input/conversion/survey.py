"""What a conversion learns of a corpus before it opens any audio."""

from collections import Counter
from collections.abc import Iterable

from tfaudio_input.conversion.alignments import Aligned
from tfaudio_input.conversion.labels import Labeller
from tfaudio_input.conversion.own_corpus import OwnCorpus
from tfaudio_input.corpus import Corpus, Rejection, Utterance
from tfaudio_input.errors import BadInputError, SettingsError
from tfaudio_input.records.storage import Location
from tfaudio_input.settings import HParams
from tfaudio_input.text import TextEncoder, Tokenizer, garbling
from tfaudio_input.text.cleaning import ENGLISH_CLEANERS


class Survey:
    """Lists the utterances, and rejects those whose faults show without their audio.

    Attributes:
        format: The corpus's layout.
        corpus_name: The public corpus whose own numbering the speakers have, if any.
        understood: Lines on what the corpus's parts were taken for.
        skipped: Reason to count, for what was left out on purpose.
    """

    def __init__(self, items: Iterable[Utterance | Rejection], hp: HParams, alignments: Location | None = None) -> None:
        self._hp = hp
        self.rejections: list[Rejection] = []
        listed = self._unique(items)
        self._all_texts = [utterance.text for utterance in listed if utterance.text is not None]
        self._aligned = None if alignments is None else Aligned(listed, alignments, hp)
        if self._aligned:
            listed = [*self._aligned.utterances]
            self.rejections += self._aligned.rejections
        listed = self._chosen(listed)
        self.labeller = self._labeller(listed)
        self.utterances: list[Utterance] = []
        for utterance in listed:
            try:
                self.labeller.survey(utterance)
                self.utterances.append(utterance)
            except BadInputError as error:
                self.rejections.append(utterance.rejected(str(error)))
        self.labeller.mask_gaps(len(self.utterances))
        self._texts = [utterance.text for utterance in self.utterances if utterance.text is not None]

        corpus = items if isinstance(items, Corpus) else None
        self.format = corpus.format if corpus else "your own utterances"
        self.corpus_name = corpus.name if corpus else ""
        self.understood = list(items.understood) if isinstance(items, Corpus | OwnCorpus) else []
        self.understood += self._aligned.understood if self._aligned else []
        self.skipped = Counter(corpus.skipped if corpus else ())
        self._sentence_language = corpus.sentence_language if corpus else None
        if self._texts and (missing := len(self.utterances) - len(self._texts)):
            self.understood.append(f"Text: {missing:,} of {len(self.utterances):,} utterances have none")

    def check_text(self, tokenizer: Tokenizer | None) -> None:
        """Stops at text that the settings would garble. A corpus's fixed sentences never stop it."""
        if self._sentence_language or self._aligned or not self._texts:
            return
        if fault := garbling(self._hp, self._all_texts, tokenizer):
            raise SettingsError(fault)

    def text_encoder(self, tokenizer: Tokenizer | None) -> TextEncoder | None:
        """None if there is no text, or only fixed sentences that the settings don't suit."""
        if self._aligned:
            return self._aligned.encoder(tokenizer)
        if not self._texts:
            return None
        if not self._sentence_language:
            return TextEncoder.build(self._hp, self._texts, tokenizer)
        try:
            return self._sentence_encoder(self._sentence_language, tokenizer)
        except (SettingsError, BadInputError) as error:
            self.understood.append(f"Text: the corpus's fixed sentences are stored without `inputs`. {error}")
            return None

    def _chosen(self, listed: list[Utterance]) -> list[Utterance]:
        """Those to write."""
        return listed

    def _labeller(self, listed: list[Utterance]) -> Labeller:
        return Labeller(self._hp, listed, derive_soft_labels=True)

    def _sentence_encoder(self, language: str, tokenizer: Tokenizer | None) -> TextEncoder:
        hp = self._hp
        if language != "en" and hp.cleaner in ENGLISH_CLEANERS:
            raise SettingsError("They are not English. For `inputs`, pass --cleaner=basic --symbols=corpus.")
        if not (hp.phoneme_language or language).startswith(language):
            raise SettingsError(f"For `inputs`, pass --phoneme_language={language}.")
        encoder = TextEncoder.build(hp, self._texts, tokenizer)
        for text in sorted(set(self._texts)):
            if unknown := encoder.encode_counting(text)[1]:
                raise SettingsError(f"The symbols lack {' '.join(unknown)}. For `inputs`, pass --symbols=corpus.")
        return encoder

    def _unique(self, items: Iterable[Utterance | Rejection]) -> list[Utterance]:
        listed: dict[str, Utterance] = {}
        for item in items:
            if isinstance(item, Rejection):
                self.rejections.append(item)
            elif not item.uid:
                self.rejections.append(item.rejected("The id is empty. Give each utterance its own."))
            elif first := listed.get(item.uid):
                place = f"line {first.line} of {first.file}" if first.line else first.audio_files[0]
                reason = f"The id {item.uid!r} is repeated: {place} has it too. Change one."
                self.rejections.append(item.rejected(reason))
            else:
                listed[item.uid] = item
        return list(listed.values())
