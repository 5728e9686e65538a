"""`write_records`: your own arrays to a records folder."""

import logging
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping
from functools import cache
from itertools import chain, count, islice
from typing import Any, cast

import numpy as np
from tqdm import tqdm

from tfaudio_input.conversion.append import Append, check_modes
from tfaudio_input.conversion.append_examples import KnownExamples
from tfaudio_input.conversion.copies import Copy
from tfaudio_input.conversion.example_text import ExampleText
from tfaudio_input.conversion.record import record_of
from tfaudio_input.conversion.rejected_list import DEFAULT_MAX_REJECTED, check_max_rejected
from tfaudio_input.conversion.shards import ShardResult, ShardTarget, ShardWriter, write_shard
from tfaudio_input.conversion.soft_labels import StoredLabel, classes_of, merged_classes
from tfaudio_input.conversion.sources import Sources
from tfaudio_input.conversion.stamps import Stamps
from tfaudio_input.conversion.summary import Summary, commit_records
from tfaudio_input.conversion.transaction import Transaction, open_transaction
from tfaudio_input.corpus import Rejection
from tfaudio_input.corpus.labels import SOFT_EMOTION
from tfaudio_input.errors import BadInputError, RecordsError, SettingsError
from tfaudio_input.records.foreign import guessed_classes_message
from tfaudio_input.records.schema import Field, Schema, is_soft_label, mask_of, merge_into
from tfaudio_input.records.storage import Location
from tfaudio_input.records.subset import warn_of_unused_subset
from tfaudio_input.settings import HParams
from tfaudio_input.text import Tokenizer

SHARD_BYTES = 1 << 27

Example = Mapping[str, Any]

_log = logging.getLogger(__name__)


def write_records(
    examples: Iterable[Example],
    out: Location,
    hp: HParams | None = None,
    *,
    max_rejected: float = DEFAULT_MAX_REJECTED,
    overwrite: bool = False,
    append: bool = False,
    replace: bool = False,
    tokenizer: Tokenizer | None = None,
) -> Summary:
    """Writes arrays that you have computed yourself to a records folder, one record per dict.

    Unlike `convert`, it decodes no audio and computes no features. Lengths are derived, `inputs` is made from `text` if
    it isn't given, and a missing `uid` is the position. An example that was made from one of `Records` keeps that
    record's class names, symbols, masks and split.

    Args:
        examples: Dicts, which are read one at a time. The standard keys are "uid", "text", "speaker", "emotion",
            "split", "waveform" [samples] in ±1, "mel_targets" and "linear_targets" [frames, bands], "inputs" [symbols]
            and `"stem_<name>"` [samples, channels]. Your own may hold text, bytes, or numbers of any dtype and shape. A
            soft label is a dict from class name to probability, or a vector.
        out: The records folder: a path or an fsspec URL.
        hp: The settings that the arrays were made with. By default, those of the records that are added to or copied
            from, or else the `emotion_tts` preset.
        max_rejected: The share of bad examples above which the call fails. They are listed in rejected.tsv.
        overwrite: Replace finished records. They stay whole until the new ones are.
        append: Add the examples whose `uid` the records lack. One whose text or audio has changed is refused.
        replace: With `append`, replace those records instead, and let soft labels take new classes.
        tokenizer: Your own function from text to tokens or ids.

    Returns:
        A summary like that of `convert`, with the totals `records`, `hours`, `bytes`, `shards` and `rejected`.

    Raises:
        CorpusError: More than `max_rejected` of the examples are bad.
        RecordsError: `out` holds records, and neither `append` nor `overwrite` is set.
        SettingsError: An example is no dict, or lacks the uid that an append needs.

    Example:
        >>> import numpy as np
        >>> from tfaudio_input import HParams, Records, write_records
        >>> seconds = np.arange(16000) / 16000
        >>> tones = ({"uid": f"{hz} Hz", "waveform": np.sin(2 * np.pi * hz * seconds) / 2} for hz in (220, 440))
        >>> write_records(tones, "tones", HParams.load("wavenet")).records
        2
        >>> Records("tones")["440 Hz"]["waveform"].shape
        (16000,)
    """
    check_max_rejected(max_rejected)
    check_modes(append=append, replace=replace, overwrite=overwrite)
    if hp:
        warn_of_unused_subset(hp)
    with open_transaction(out) as transaction:
        if transaction.finished and append:
            return _append(examples, transaction, Append(out, hp, replace), tokenizer, max_rejected)
        if transaction.finished and not overwrite:
            raise RecordsError(
                f"{transaction.storage.url} holds records. "
                "Pass append=True or overwrite=True, or choose another folder."
            )
        filler = _ShardFiller(examples, hp, tokenizer, transaction.schema)
        transaction.begin(**filler.hp.for_manifest())
        summary = Summary(transaction.storage.url)
        for result in filler.shards(transaction.target):
            transaction.add(result)
            summary.count(result)
        transaction.begin(**filler.text.facts(), **filler.sources.facts())
        Stamps(transaction.storage, is_fresh=True).discard()  # Those of the records that these replace.
        return commit_records(transaction, summary, filler.rejections, max_rejected)


def _append(
    examples: Iterable[Example],
    transaction: Transaction,
    append: Append,
    tokenizer: Tokenizer | None,
    max_rejected: float,
) -> Summary:
    if append.may_replace and isinstance(examples, list | tuple):
        for name, classes in _classes_in(examples).items():
            append.soft_labels.add_classes(name, classes)
    append.begin(transaction)
    known = KnownExamples(append)
    filler = _ShardFiller(examples, append.hp, tokenizer, transaction.schema, known)
    filler.text.continue_from(append.store.url, append.manifest)
    for result in filler.shards(append.target):
        merge_into(transaction.schema, result.counts.schema)
        append.add(result)
        append.summary.count(result)
    known.check()
    made_from_int16 = sorted(filler.sources.made_from_int16.union(append.manifest.made_from_int16))
    facts = filler.text.facts() | {"made_from_int16": made_from_int16}
    return append.commit(filler.rejections, max_rejected, (), tokenizer, **facts)


class _ShardFiller:
    """Fills shard after shard from one pass over the examples."""

    def __init__(
        self,
        examples: Iterable[Example],
        hp: HParams | None,
        tokenizer: Tokenizer | None,
        schema: dict[str, Field],
        known: KnownExamples | None = None,
    ) -> None:
        self._known = known
        remaining = iter(tqdm(examples, desc="Writing", unit=" records", disable=None, leave=False))
        first = list(islice(remaining, 1))
        self._numbered: Iterator[tuple[int, Any]] = enumerate(chain(first, remaining))
        self._schema = schema
        self._show = cache(_log.warning)  # Each message once.
        self._listed_classes = _classes_in(examples) if isinstance(examples, list | tuple) else {}
        self._uids: set[Any] = set()
        self.hp = hp or _default_settings(first)
        self.text = ExampleText(examples, self.hp, tokenizer)
        self.sources = Sources(self.hp, self._show)
        self.rejections: list[Rejection] = []
        self._is_spent = False

    def shards(self, target: Callable[[int], ShardTarget]) -> Iterator[ShardResult]:
        numbers = count()
        while not self._is_spent:
            yield write_shard(target(next(numbers)), None, self._fill)

    def _fill(self, writer: ShardWriter) -> None:
        writer.counts.schema = dict(self._schema)
        for number, example in self._numbered:
            if not isinstance(example, Mapping):
                raise SettingsError(f"Example {number} is a {type(example).__name__}. Give a dict per record.")
            if self._known and "uid" not in example:
                raise SettingsError(f"Example {number} has no uid. To append, give each example its own.")
            uid = example.get("uid", str(number))
            try:
                self._add(Copy({**example, "uid": uid}), writer)
            except BadInputError as error:
                self.rejections.append(Rejection(file="examples", line=number + 1, uid=str(uid), reason=str(error)))
            limit = self.hp.records_per_shard
            if len(writer.indexer) == limit or (not limit and writer.indexer.bytes >= SHARD_BYTES):
                return
        self._is_spent = True

    def _add(self, copy: Copy, writer: ShardWriter) -> None:
        self.sources.check(copy)
        values = copy.values(self._show)
        if self._known:
            self._known.check_soft_labels(copy, values)
        classes = self._classes(values, writer.counts.schema)
        for name, keys in classes.items():
            is_filler = isinstance(values[name], StoredLabel) and np.array_equal(values.get(mask_of(name), 1), 0)
            if is_filler and len(values[name]) < len(keys):
                values[name] = dict.fromkeys(keys, 1 / len(keys))
        record = record_of(values, self.hp, classes, copy.float16_names())
        record.notes = copy.notes(self.hp) | record.notes
        if copy.has_derived_soft_label and SOFT_EMOTION in record.fields:
            record.notes["soft_label_is_derived"] = True
        uid = record.features.get("uid")
        if not uid or uid in self._uids:
            raise BadInputError(f"The uid {values['uid']!r} is empty or repeated. Give each example its own.")
        if self._known and not self._known.admit(record, cast(bytes, uid).decode()):
            self._uids.add(uid)
            return
        unknown = self.text.put_inputs(record, copy)
        writer.add(record)
        writer.counts.count_unknown(unknown)
        self.sources.count(copy, values)
        self._uids.add(uid)
        for name, field in record.fields.items():
            if field.classes and values.get(name) is not None and not isinstance(values[name], Mapping):
                self._show(guessed_classes_message(name, field.classes))

    def _classes(self, values: Example, written: Schema) -> dict[str, tuple[str, ...]]:
        """The classes to store each named soft label over. Records that are written can't take new ones."""
        classes = {}
        for name, label in _named_labels(values).items():
            known = written[name].classes if name in written else self._listed_classes.get(name, ())
            new = [key for key in classes_of(name, label) if key not in known]
            if known and new:
                raise SettingsError(
                    f"{name} of {values['uid']!r} has the class {new[0]!r}, but earlier examples have only "
                    f"{', '.join(known)}. Name all classes in the first example, give the examples as a list, "
                    "or copy from one Records([...]) of all folders."
                )
            classes[name] = known
        return classes


def _default_settings(first: list[Any]) -> HParams:
    origin = Copy(first[0]).origin if first and isinstance(first[0], Mapping) else None
    return origin.source.manifest.hp if origin and origin.source.manifest.settings else HParams()


def _named_labels(values: Example) -> dict[str, Mapping[Any, Any]]:
    dicts = {name: value for name, value in values.items() if isinstance(value, Mapping)}
    return {name: label for name, label in dicts.items() if isinstance(name, str) and is_soft_label(name)}


def _classes_in(examples: Iterable[Any]) -> dict[str, tuple[str, ...]]:
    """For each soft label, the classes that any of the examples names."""
    distinct: dict[str, dict[tuple, Mapping[Any, Any]]] = defaultdict(dict)
    for number, example in enumerate(examples):
        if isinstance(example, Mapping):
            values = Copy({"uid": str(number), **example}).values(show=lambda _: None)
            for name, label in _named_labels(values).items():
                distinct[name].setdefault(tuple(label), label)
    return {name: merged_classes(name, labels.values()) for name, labels in distinct.items()}
