"""Decides what a copy of records under other settings carries over, computes anew, and leaves out."""

from collections.abc import Iterable

import numpy as np

from tfaudio_input.conversion.append_fields import made_by_conversion
from tfaudio_input.conversion.derivation import Derivation
from tfaudio_input.corpus.labels import SOFT_EMOTION
from tfaudio_input.errors import SettingsError
from tfaudio_input.features.framing import frame_counts
from tfaudio_input.features.whisper import END_FRAMES
from tfaudio_input.records import schema
from tfaudio_input.records.reader import Reader
from tfaudio_input.records.schema import DURATIONS, INPUTS, SPECTROGRAMS, STORE_FIELDS, WAVEFORM
from tfaudio_input.records.store import Store
from tfaudio_input.settings import HParams
from tfaudio_input.settings.stored import same_meaning, settings_behind
from tfaudio_input.text import TextEncoder, Tokenizer, garbling

_TRIMMING = ("trim_db", "trim_frame_length", "trim_hop_length")
_FRAMING = ("sample_rate", "hop_length", "framing", "n_fft", "win_length", "trim_db")
_DTYPE_SETTINGS = {"waveform": "waveform_dtype", "mel": "spectrogram_dtype", "linear": "spectrogram_dtype"}
_SLACK = 2  # Other programs pad a signal's ends in other ways.


class DerivationPlanner:
    """Works out the `derivation` of some rows, and in `understood` what the user should know of it."""

    def __init__(self, store: Store, rows: np.ndarray, hp: HParams, tokenizer: Tokenizer | None) -> None:
        self._store, self._rows, self._hp = store, rows, hp
        self._manifest = manifest = store.folders[0].manifest
        self._old = manifest.hp
        self.understood: list[str] = []
        self.texts: list[str] = []
        self._inherit_irreversible_settings()
        encoder = self._encoder(tokenizer)
        computed, recast, removed = self._audio_fields()
        if encoder:
            removed |= {INPUTS, "input_lengths"}
        removed |= self._outdated_fields(has_new_inputs=encoder is not None)
        self.derivation = Derivation(
            self._hp, self._old, manifest.schema, frozenset(removed), computed, recast, encoder
        )

    def made_from_int16(self) -> list[str]:
        """Those of the copy's mel and float waveform that have an int16 waveform's rounding in them."""
        derivation, names = self.derivation, []
        is_rounded = self._manifest.has_int16_rounding
        kept = {*derivation.carried, *derivation.recast}
        for kind in ("mel", "waveform") if self._hp.waveform_dtype == "float32" else ("mel",):
            name = STORE_FIELDS[kind]
            if (kind in derivation.computed and is_rounded(WAVEFORM)) or (name in kept and is_rounded(name)):
                names.append(name)
        return names

    def _changed(self, names: Iterable[str]) -> list[str]:
        hp, old = self._hp, self._old
        return [name for name in names if not same_meaning(name, getattr(hp, name), getattr(old, name), hp)]

    def _inherit(self, names: Iterable[str], why: str) -> None:
        """Takes over settings that can't be undone, unless the user has asked for others."""
        values = {name: getattr(self._old, name) for name in self._changed(names)}
        shown = ", ".join(f"{name}={value}" for name, value in values.items())
        if asked := sorted(values.keys() & self._hp.given):
            raise SettingsError(
                f"{asked[0]}={getattr(self._hp, asked[0])} is not possible: {self._store.url} was made with {shown}, "
                f"and {why}. Leave it out, or convert the corpus itself."
            )
        if values:
            self._hp = HParams.restore(self._hp.replace(**values).to_dict(), self._hp.preset, self._hp.given)
            self.understood.append(f"Settings: {shown}, as in the source, since {why}")

    def _inherit_irreversible_settings(self) -> None:
        hp, old = self._hp, self._old
        if old.trim_db:
            self._inherit(_TRIMMING, "its audio is trimmed already")
        if hp.peak is None and hp.loudness_lufs is None:
            self._inherit(("peak", "loudness_lufs"), "its audio's own level is lost")
        if SOFT_EMOTION in self._manifest.schema or "emotion" in self._manifest.schema:
            self._inherit(("soft_labels_from_emotion", "label_smoothing"), "its labels are kept")
        if hp.sample_rate > old.sample_rate:
            self.understood.append(f"Audio: it was stored at {old.sample_rate} Hz, so it has nothing above half that")

    def _encoder(self, tokenizer: Tokenizer | None) -> TextEncoder | None:
        stored, settings = self._manifest.schema, list(self._hp.to_dict("text"))
        changed = self._changed(settings)
        if not (changed or tokenizer) or not stored.keys() & {"text", INPUTS}:
            return None
        if "text" not in stored or self._manifest.holds_phones:
            if tokenizer:
                raise SettingsError(f"`inputs` in {self._store.url} was not made from text. Pass no tokenizer.")
            self._inherit(settings, "its `inputs` were not made from text")
            return None
        if INPUTS not in stored and not tokenizer and self._hp.given.isdisjoint(changed):
            return None
        texts = list(Reader(self._store).every("text"))
        self.texts = [texts[row].decode() for row in self._rows.tolist() if texts[row] is not None]
        if fault := garbling(self._hp, self.texts, tokenizer):
            raise SettingsError(fault)
        self.understood.append("Text: encoded anew")
        return TextEncoder.build(self._hp, self.texts, tokenizer)

    def _audio_fields(self) -> tuple[tuple[str, ...], tuple[str, ...], set[str]]:
        """The kinds to compute, the fields to recast, and the fields not to copy."""
        hp, made = self._hp, made_by_conversion(self._manifest)
        audio = sorted(filter(schema.is_audio_field, made))
        held = {kind: [name] for kind, name in STORE_FIELDS.items() if name in made & self._manifest.schema.keys()}
        held |= {"waveform": audio} if audio else {}
        wanted: list[str] = list(hp.store)
        if hp.store == self._old.store:  # Arrays that were written under these very settings may be of any kind.
            wanted = list(dict.fromkeys([*(kind for kind in wanted if WAVEFORM in audio), *held]))
        computed: list[str] = []
        recast: list[str] = []
        copied: list[str] = []
        for kind in wanted:
            changed = self._changed(settings_behind(STORE_FIELDS[kind], hp))
            if kind in held and not changed:
                if kind in _DTYPE_SETTINGS and self._changed([_DTYPE_SETTINGS[kind]]):
                    recast += held[kind]
                else:
                    copied += held[kind]
            elif WAVEFORM in audio or (audio and kind == "waveform"):
                computed.append(kind)
            else:
                why = f"{changed[0]}={getattr(hp, changed[0])}" if kind in held else f"store={','.join(hp.store)}"
                raise SettingsError(
                    f"{why} asks for a new {STORE_FIELDS[kind]}, but {self._store.url} has no waveforms to make it "
                    "from. Convert the corpus itself, with waveform in --store."
                )
        if "mel" in computed or (hp.waveform_dtype == "float32" and "waveform" in wanted):
            self._check_fit_for_whisper()
        removed = {name for names in held.values() for name in names} - {*copied}
        if left_out := sorted(name for kind in held.keys() - {*wanted} for name in held[kind]):
            self.understood.append(f"Left out, since store doesn't name it: {', '.join(left_out)}")
        if own := sorted({*computed} & {*schema.PER_FRAME} & self._manifest.schema.keys() - made):
            raise SettingsError(f"{self._store.url} has a field {own[0]!r} of your own. Leave it out of --store.")
        removed |= {name + schema.PEAKS_SUFFIX for name in removed}
        if schema.MEL not in (*copied, *recast):
            removed.add(END_FRAMES)
        if set(SPECTROGRAMS).isdisjoint(copied):
            removed.add("spec_lengths")
        if computed:
            self.understood.append(f"Made from the stored waveforms: {', '.join(computed)}")
        return tuple(computed), tuple(recast), removed

    def _check_fit_for_whisper(self) -> None:
        """Refuses before the work what `ASRDataSet` would refuse after it."""
        hp = self._hp
        is_for_whisper = hp.compression == "whisper" and hp.pad_to_seconds is not None
        if is_for_whisper and self._manifest.has_int16_rounding(WAVEFORM):
            raise SettingsError(
                f"{self._store.url} holds int16 waveforms or a copy of such, "
                "whose rounding would miss Whisper's mel in quiet bands. "
                "Convert the corpus itself, or set pad_to_seconds=none for a model that is not Whisper."
            )

    def _outdated_fields(self, has_new_inputs: bool) -> set[str]:
        """Added fields that run along frames, samples or symbols that are no longer the same, and their masks."""
        store, stored = self._store, self._manifest.schema
        samples = store.column("num_samples")
        frames = next((store.lengths(name) for name in SPECTROGRAMS if name in stored), None)
        bases = []
        if is_reframed := bool(self._changed(_FRAMING)):
            bases.append(frame_counts(self._old, samples) if frames is None else frames)
        if self._changed(["sample_rate", "trim_db"]):
            bases.append(samples)
        if has_new_inputs and INPUTS in stored:
            bases.append(store.lengths(INPUTS))
        own = {name for name in stored.keys() - made_by_conversion(self._manifest) if stored[name].shape}
        own = {name for name in own if not stored[name].classes}
        outdated = {name for name in own if any(self._runs_along(name, base) for base in bases)}
        varying = {name for name in own if stored[name].varying_axes}
        if self._changed(["trim_db"]):
            outdated |= varying
        if is_reframed and DURATIONS in stored:
            outdated.add(DURATIONS)
        if outdated:
            self.understood.append(f"Left out, since it no longer fits, so add it again: {', '.join(sorted(outdated))}")
        if is_reframed and (kept := sorted(varying - outdated)):
            self.understood.append(f"Kept in its own steps, which are not the new frames: {', '.join(kept)}")
        return outdated | {schema.mask_of(name) for name in outdated if schema.has_mask(stored, name)}

    def _runs_along(self, name: str, base: np.ndarray) -> bool:
        field = self._store.schema[name]
        slack = _SLACK if field.varying_axes else 0
        for axis in field.varying_axes or range(len(field.shape)):
            lengths = self._store.lengths(name, axis=axis)
            if lengths.any() and (np.abs(lengths - base)[lengths > 0] <= slack).all():
                return True
        return False
