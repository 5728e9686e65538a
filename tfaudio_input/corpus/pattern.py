"""`--pattern`: labels for audio files, from the parts of their paths."""

import re
from collections import defaultdict
from dataclasses import replace
from os.path import commonpath
from pathlib import Path

from tfaudio_input.corpus.labels import canonical_emotion
from tfaudio_input.corpus.layout import Items
from tfaudio_input.corpus.layouts.stems import track
from tfaudio_input.corpus.paths import without_ending
from tfaudio_input.corpus.source import Source
from tfaudio_input.corpus.splits import split_named, splits_among
from tfaudio_input.corpus.utterance import Split, Utterance
from tfaudio_input.display import first_few
from tfaudio_input.errors import CorpusError

MAX_WILDCARDS = 12
_ROLES = ("uid", "text", "speaker", "emotion", "split", "stem")
_WILDCARDS = {"**/": "(?:[^/]+/)*", "**": ".*", "*": "[^/]*", "?": "[^/]", "{_}": "[^/]+?"}


class Pattern:
    """A path such as `{split}/*/{speaker}/*.wav`.

    `{name}` and `*` match within one level, and `**` across levels. A name that is no role becomes a text field.
    """

    def __init__(self, text: str) -> None:
        self.text = text
        self.names: list[str] = []
        pieces = re.split(r"(\{\w+\}|\*\*/|\*\*|\*|\?)", text.replace("\\", "/").removeprefix("./"))
        if len(pieces) // 2 > MAX_WILDCARDS:
            raise CorpusError(f"--pattern={text} has over {MAX_WILDCARDS} names and wildcards. Use ** for some.")
        parts = list(map(self._translate, pieces))
        for at in range(1, len(pieces) - 2, 2):
            wildcard, literal, following = pieces[at : at + 3]
            # The next wildcard takes the rest, so the first fit is final. Trying the others could take hours.
            is_name = wildcard.startswith("{") and text.lower().count(wildcard.lower()) == 1
            is_open = following == "*" or parts[at + 2].startswith("(?P<")
            if "/" not in literal and ((is_name and is_open) or wildcard == following == "*"):
                lazy = "[^/]*?" if wildcard == "*" else parts[at]
                parts[at : at + 2] = f"(?>{lazy}{parts[at + 1]})", ""
        self._regex = re.compile("".join(parts), re.IGNORECASE | re.DOTALL)

    def apply(self, source: Source, items: Items) -> Items:
        """Labels the utterances whose audio matches, and skips the others."""
        listed = list(items)
        utterances = [item for item in listed if isinstance(item, Utterance)]
        yield from (item for item in listed if not isinstance(item, Utterance))
        if not utterances:
            return
        matches = self._match(source, [source.relative(str(u.audio_files[0])) for u in utterances])
        matched = [(utterance, match) for utterance, match in zip(utterances, matches, strict=True) if match]
        source.skipped["audio files that don't match --pattern"] += len(utterances) - len(matched)
        parts = ", ".join(f"{value} = {name}" for name, value in matched[0][1].groupdict().items())
        source.explain(f"Pattern: in {matched[0][1].string}, {parts or 'nothing is a label'}")
        splits = self._splits(source, {match["split"] for _, match in matched}) if "split" in self.names else {}
        labelled = [(_labelled(utterance, match, splits), match) for utterance, match in matched]
        yield from _tracks(source, labelled) if "stem" in self.names else (utterance for utterance, _ in labelled)

    def _translate(self, piece: str) -> str:
        if piece in _WILDCARDS:
            return _WILDCARDS[piece]
        name = piece[1:-1].lower()
        if piece != f"{{{piece[1:-1]}}}" or not name.isidentifier():
            if set(piece) & set("{}"):
                raise CorpusError(f"--pattern={self.text}: can't read {piece!r}. Write a name such as {{speaker}}.")
            return re.escape(piece)
        if name in self.names:
            return f"(?P={name})"
        self.names.append(name)
        return f"(?P<{name}>[^/]+?)"

    def _match(self, source: Source, paths: list[str]) -> list[re.Match[str] | None]:
        """Matches from the root, or else from below a wrapper folder that holds all the files."""
        wrappers = Path(commonpath([Path(path).parent for path in paths])).parts
        for depth in range(len(wrappers) + 1):
            start = sum(len(name) + 1 for name in wrappers[:depth])
            matches = [
                self._regex.fullmatch(without_ending(path), start) or self._regex.fullmatch(path, start)
                for path in paths
            ]
            if any(matches):
                return matches
        raise CorpusError(
            f"{source.root}: --pattern={self.text} matches no audio file. They have paths such as "
            f"{first_few(paths, 3)}. Give each level a `*` or a {{name}}, or write ** for several."
        )

    def _splits(self, source: Source, values: set[str]) -> dict[str, Split]:
        splits = splits_among(sorted(values))
        if not splits:
            raise CorpusError(
                f"--pattern={self.text}: {{split}} is {first_few(sorted(values))}, not train, valid or test."
            )
        meanings = (f"{value} = {splits.get(value, 'no split')}" for value in sorted(values))
        source.explain(f"Splits: {first_few(meanings, 20)}")
        return splits


def _labelled(utterance: Utterance, match: re.Match[str], splits: dict[str, Split]) -> Utterance:
    said = match.groupdict()
    own = {name: value for name, value in said.items() if name not in _ROLES}
    split = splits.get(said.get("split", "")) or utterance.split
    if "split" not in said and split in (split_named(said.get(role, "")) for role in ("speaker", "emotion")):
        split = None  # The folder `val` holds Val's speech.
    return replace(
        utterance,
        uid=said.get("uid", utterance.uid),
        text=said.get("text", utterance.text),
        speaker=said.get("speaker", utterance.speaker),
        emotion=canonical_emotion(said["emotion"]) if "emotion" in said else utterance.emotion,
        split=split,
        fields={**(utterance.fields or {}), **own} or None,
    )


def _tracks(source: Source, labelled: list[tuple[Utterance, re.Match[str]]]) -> Items:
    """Joins the files whose paths differ only in their stem."""
    tracks = defaultdict(list)
    for utterance, match in labelled:
        rest = match.string[: match.start("stem")] + without_ending("_" + match.string[match.end("stem") :])[1:]
        uid = match.groupdict().get("uid") or re.sub("/+", "/", rest).strip("/_-.")
        tracks[uid].append((match["stem"], utterance))
    for uid, stems in tracks.items():
        item = track(source, uid, source.root / uid, [(name, Path(str(stem.audio))) for name, stem in stems])
        if isinstance(item, Utterance):
            item = replace(stems[0][1], uid=uid, audio=None, stems=item.stems, file=item.file)
        yield item
