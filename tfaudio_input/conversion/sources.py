"""Checks the folders that examples were copied from against each other and the settings, and says what they share."""

from collections.abc import Mapping
from typing import Any

from tfaudio_input.conversion.copies import Copy, Show
from tfaudio_input.corpus.labels import SOFT_EMOTION
from tfaudio_input.errors import SettingsError
from tfaudio_input.records.origin import SourceFolder
from tfaudio_input.records.record_array import trace_of
from tfaudio_input.records.schema import INPUTS, MEL, WAVEFORM, mask_of
from tfaudio_input.settings import HParams
from tfaudio_input.settings.stored import same_meaning, settings_behind


class Sources:
    """`check` each example before it is written, `count` it afterwards, and put `facts` in the manifest.

    Attributes:
        made_from_int16: Those of the mel and the float waveform that have brought an int16 waveform's rounding along.
    """

    def __init__(self, hp: HParams, show: Show) -> None:
        self._hp, self._show = hp, show
        self._contradictions: dict[tuple[str, str], tuple[SourceFolder, str | None]] = {}  # By URL and field.
        self._corpora: set[str] = set()
        self._source_by_speaker: dict[str, SourceFolder] = {}  # Those speakers whom the copies did not rename.
        self._has_other_speakers = False
        self._soft_labels_are_derived: set[bool] = set()
        self.made_from_int16: set[str] = set()

    def check(self, copy: Copy) -> None:
        """Refuses an example that the new folder would mislabel."""
        for name in (*copy.audio_names, INPUTS):
            if origin := copy.origin_of(name):
                self._check_settings(copy, name, origin.source)
        if copy.origin and copy.origin.speaker and copy.origin.speaker == copy.example.get("speaker"):
            self._check_speaker(copy.origin.speaker, copy.origin.source)

    def count(self, copy: Copy, values: Mapping[str, Any]) -> None:
        origin, speaker = copy.origin, values.get("speaker")
        self._corpora.add(origin.source.manifest.corpus if origin else "")
        self._has_other_speakers |= bool(origin and speaker and speaker != origin.speaker)
        if values.get(SOFT_EMOTION) is not None:
            is_filler = bool(origin and origin.is_filler(SOFT_EMOTION) and values.get(mask_of(SOFT_EMOTION)) == 0)
            if not is_filler:
                self._soft_labels_are_derived.add(copy.has_derived_soft_label)
        for name in (MEL, WAVEFORM) if self._hp.waveform_dtype == "float32" else (MEL,):
            if _has_int16_rounding(copy, name):
                self.made_from_int16.add(name)

    def facts(self) -> dict[str, Any]:
        all_are_renamed = self._has_other_speakers and not self._source_by_speaker
        has_one_corpus = len(self._corpora) == 1 and not all_are_renamed
        return {
            "corpus": min(self._corpora) if has_one_corpus else "",
            "soft_labels_are_derived": self._soft_labels_are_derived == {True},
            "made_from_int16": sorted(self.made_from_int16),
        }

    def _check_settings(self, copy: Copy, name: str, source: SourceFolder) -> None:
        key = source.url, name
        if key not in self._contradictions or self._contradictions[key][0] != source:
            self._contradictions[key] = source, _contradiction(self._hp, source, name)
        problem = self._contradictions[key][1]
        if problem is None:
            return
        if not copy.is_as_stored(name):
            self._show(f"{problem} Since you changed its values, they are taken to fit the settings.")
            return
        remedy = "leave it out to have the text encoded anew" if name == INPUTS else "convert the corpus again"
        raise SettingsError(f"{problem} Pass HParams.load({source.url!r}), or {remedy}.")

    def _check_speaker(self, speaker: str, source: SourceFolder) -> None:
        first = self._source_by_speaker.setdefault(speaker, source)
        if not first.manifest.corpus:  # A user's own names merge with any.
            self._source_by_speaker[speaker] = source
        elif source.manifest.corpus not in ("", first.manifest.corpus):
            raise SettingsError(
                f"{first.url} and {source.url} both have a speaker {speaker!r}, but are different corpora. "
                "Give the two different names, or copy from one Records([...]) of both folders."
            )


def _has_int16_rounding(copy: Copy, name: str) -> bool:
    origin = copy.origin_of(name)
    if origin is None:
        return False
    field = trace_of(copy.example[name])[1] or name  # A stem may have become the waveform.
    return origin.source.manifest.has_int16_rounding(field)


def _contradiction(hp: HParams, source: SourceFolder, name: str) -> str | None:
    """Names a setting with which a folder's standard field was not made."""
    manifest = source.manifest
    if not manifest.settings or (name == INPUTS and not manifest.text_encoder):
        return None
    theirs = manifest.hp
    for setting in settings_behind(name, theirs):
        given, stored = getattr(hp, setting), getattr(theirs, setting)
        if not same_meaning(setting, given, stored, hp):
            return f"{setting} is {given} in the settings, but {name} in {source.url} was made with {stored}."
    return None
