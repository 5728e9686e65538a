"""Tells whether the ids in `inputs` mean the same in several folders.

Symbols say what an id means. A tokenizer that gives ids of its own has none, and code is never stored. So the
manifest keeps the ids that it gives for a few fixed texts, the probes.
"""

import logging
from collections.abc import Mapping
from itertools import combinations

from tfaudio_input.errors import SettingsError
from tfaudio_input.records.manifest import Manifest
from tfaudio_input.text import TextEncoder, Tokenizer
from tfaudio_input.text.probes import Probes, check_probes, ids_by_text, probes_difference

# Short texts suit tokenizers that fail on unknown input, and rare words tell vocabularies of different sizes apart.
PROBE_TEXTS = (
    *("a", "e", "i", "o", "the", "and", "of", "to", "in", "it", "is", "you"),
    "the quick brown fox jumps over the lazy dog",
    "THE QUICK BROWN FOX",
    "Well, isn't it 1,234.5 unquestionably extraordinary photosynthesizers?",
    "der über los niños et l'été",
    "и это не что",
    "في من على",
    "के है में",
    "的一是 のにはを 이다는",
    "ðə kwˈɪk bɹˈaʊn",
    "HH AH0 L OW1",
)
MIN_TELLING_IDS = 6  # With fewer distinct ids, the probes may have met nothing but start, end and unknown.

_log = logging.getLogger(__name__)


def probe_tokenizer(encoder: TextEncoder | None) -> Probes:
    """The ids that the encoder's tokenizer gives for each probe. Empty where symbols say what ids mean.

    Call it once the texts are encoded, since a tokenizer may number words as it meets them.
    """
    if encoder is None or encoder.symbols or encoder.tokenizer is None:
        return {}
    first, second = (ids_by_text(encoder.tokenizer, PROBE_TEXTS) for _ in range(2))
    return first if first == second else {}  # One that samples its pieces can't be recognised.


def check_tokenizer(url: str, manifest: Manifest, tokenizer: Tokenizer) -> None:
    """Refuses a tokenizer that is not the one whose ids the records hold."""
    check_probes(url, manifest.tokenizer_probes, tokenizer)


def check_same_ids(manifests: Mapping[str, Manifest]) -> None:
    """Refuses folders whose `inputs` mean different things by the same id, and warns where there is no way to tell.

    Args:
        manifests: The folders that have `inputs`, by their URLs.
    """
    refuse_different_ids(manifests)
    unknown = [url for url, manifest in manifests.items() if not _explains_its_ids(manifest)]
    if unknown and len(manifests) > 1:
        _log.warning(
            "There is no way to tell whether the ids in `inputs` mean the same in %s: nothing says what those of %s "
            "stand for. To have it checked, write the records from their text, with symbols or with tokenizer=.",
            " and ".join(manifests),
            " and ".join(unknown),
        )


def refuse_different_ids(manifests: Mapping[str, Manifest]) -> None:
    """`check_same_ids` without the warning."""
    encoded = [url for url, manifest in manifests.items() if manifest.text_encoder]
    for first, second in combinations(encoded, 2):
        if problem := _difference(manifests[first], manifests[second]):
            raise SettingsError(f"{first} and {second} have {problem}")


def _difference(first: Manifest, second: Manifest) -> str | None:
    if bool(_symbols(first)) != bool(_symbols(second)):
        return "different ids: one has a tokenizer's own, the other those of symbols. Convert both in the same way."
    if _symbols(first) != _symbols(second):
        return "different symbols. Convert both with the same --symbols=FILE, or with --symbols=latin."
    if difference := probes_difference(first.tokenizer_probes, second.tokenizer_probes):
        return f"the ids of different tokenizers: {difference}. Convert both with the same tokenizer."
    return None


def _symbols(manifest: Manifest) -> list[str]:
    return manifest.text_encoder["symbols"] if manifest.text_encoder else []


def _explains_its_ids(manifest: Manifest) -> bool:
    probed_ids = {number for ids in manifest.tokenizer_probes.values() for number in ids}
    return bool(_symbols(manifest)) or len(probed_ids) >= MIN_TELLING_IDS
