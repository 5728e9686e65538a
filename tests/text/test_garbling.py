import random
import sys
import unicodedata

import pytest

from tfaudio_input.settings import HParams
from tfaudio_input.text import garbling

AS_WRITTEN, AS_CHARACTERS = "--cleaner=none --symbols=corpus", "--cleaner=basic --symbols=corpus"
GERMAN = ["Der Lappen liegt auf dem Eisschrank.", "Das will sie am Mittwoch abgeben.", "Heute könnte ich es ihm sagen."]
NOT_ENGLISH = {
    "IPA": (AS_WRITTEN, ["ðə kˈɛɾəl"]),
    "IPA, spaced": (AS_WRITTEN, ["h ə l oʊ w ɝ l d", "ð ɪ s ɪ z ɪ t"]),
    "pinyin": (AS_WRITTEN, ["ni3 hao3 shi4 jie4", "wo3 men5 qu4 lv3 xing2"]),
    "pinyin, joined": (AS_WRITTEN, ["ni3hao3 shi4jie4", "wo3men5 qu4 lv3xing2"]),
    "jyutping": (AS_WRITTEN, ["nei5 hou2 sai3 gaai3", "ngo5 sik6 faan6"]),
    "ARPAbet": (AS_WRITTEN, ["HH AH0 L OW1 W ER1 L D"]),
    "TIMIT's phones": (AS_WRITTEN, ["h# sh ix hv eh dcl jh ih dcl d ah kcl k s ux q en gcl g r ix s ix h#"]),
    "Russian": (AS_CHARACTERS, ["Привет, мир", "Как дела?"]),
    "Japanese": (AS_CHARACTERS, ["今日は晴れです。"]),
    "German": (AS_CHARACTERS, GERMAN),
    "German, one sentence": (AS_CHARACTERS, GERMAN[:1] * 50),
    "German digits": (AS_CHARACTERS, ["eins", "zwei", "drei", "vier", "fünf", "sechs", "sieben", "acht"]),
    "French": (AS_CHARACTERS, ["Il fait beau aujourd'hui.", "Où est la gare ?"]),
    "Spanish": (AS_CHARACTERS, ["El niño come mañana.", "No sé dónde está mi casa."]),
    "Vietnamese": (AS_CHARACTERS, [unicodedata.normalize("NFD", "Xin chào các bạn")]),
    "Dutch": (AS_CHARACTERS, ["Het is een mooie dag in de stad.", "Ik was over de brug gelopen."]),
    "Indonesian": (AS_CHARACTERS, ["SAYA TIDAK TAHU APA YANG HARUS DILAKUKAN"]),
    "pinyin with accents": (AS_CHARACTERS, ["nǐ hǎo shì jiè", "wǒ men qù lǚ xíng", "jīn tiān tiān qì hěn hǎo"]),
}
ENGLISH = {
    "none": [],
    "empty": ["", " ", "...", "12"],
    "digits": ["zero", "one", "two", "three", "four", "five", "six", "seven", "eight", "nine"] * 300,
    "numerals": list("0123456789"),
    "one word": ["no"],
    "one loan word": ["café"],
    "loan words": ["Zoë ordered crème brûlée at the café.", "Müller visited São Paulo.", "A naïve résumé."],
    "names": ["Maria Garcia", "John Smith", "Wei Chen", "Ahmed Khan", "Olga Petrova", "Luigi Rossi"],
    "drugs": ["amoxicillin", "ibuprofen", "paracetamol", "metformin", "atorvastatin", "lisinopril", "omeprazole"],
    "spelt letters": ["RUBOUT G M E F THREE NINE", "B D F G", "P I T T S B U R G H"],
    "hesitations": ["uh", "uh uh", "ah er"],
    "codes": ["u1", "Clip 2.", "mp3 mp4", "e4 e5", "take1"],
    "braces": ["{HH AH0 L OW1} {W ER1 L D}", "Say {HH AH0 L OW1}!"],
    "a Greek letter": ["An α particle."],
}


@pytest.mark.parametrize("cleaner", ["english", "english_cased"])
@pytest.mark.parametrize("kind", NOT_ENGLISH)
def test_what_is_not_english_is_stopped_with_flags_that_suit_it(kind, cleaner):
    flags, texts = NOT_ENGLISH[kind]
    message = garbling(HParams(cleaner=cleaner), texts)
    assert flags in message
    assert unicodedata.normalize("NFC", texts[0])[:40] in message
    settings = dict(flag.removeprefix("--").split("=") for flag in flags.split())
    assert garbling(HParams(**settings), texts) is None


@pytest.mark.parametrize("kind", ENGLISH)
def test_english_passes(kind):
    assert garbling(HParams(), ENGLISH[kind]) is None


def test_the_corpus_is_judged_as_a_whole():
    english = [f"This is the sentence with the number {number}." for number in range(5000)]
    assert garbling(HParams(), english + GERMAN * 30 + ["Привет"] * 30) is None
    assert garbling(HParams(), english[:4] + GERMAN[:1]) is None
    alternating = [text for line in english for text in (line, GERMAN[0])]
    assert AS_CHARACTERS in garbling(HParams(), iter(alternating))
    assert AS_CHARACTERS in garbling(HParams(), english + GERMAN * 400)


def test_symbols_that_lack_letters_are_stopped(tmp_path):
    basic = HParams(cleaner="basic")
    assert "(ö)" in garbling(basic, GERMAN * 10)
    assert "--symbols=corpus" in garbling(basic, ["ni3 hao3"])
    assert garbling(basic, ["Room 101.", "Salt & pepper."]) is None
    assert garbling(basic, GERMAN * 10, tokenizer=str.split) is None
    (tmp_path / "symbols.txt").write_text("\n".join("abcdefghijklmnopqrstuvwxyzö"), encoding="utf-8")
    assert garbling(basic.replace(symbols=str(tmp_path / "symbols.txt")), GERMAN * 10) is None


def test_a_plainly_english_corpus_does_not_load_the_identifier(corpora, monkeypatch):
    monkeypatch.setitem(sys.modules, "py3langid", None)  # Importing it would fail.
    lines = (corpora / "ljspeech_text" / "metadata.csv").read_text(encoding="utf-8").splitlines()
    assert garbling(HParams(), [line.split("|")[2] for line in lines]) is None
    assert garbling(HParams(), ENGLISH["digits"]) is None


def test_ljspeech_passes_whole_and_in_any_small_part(corpora):
    lines = (corpora / "ljspeech_text" / "metadata.csv").read_text(encoding="utf-8").splitlines()
    rng = random.Random(0)
    for column in (1, 2):
        texts = [line.split("|")[column] for line in lines]
        assert garbling(HParams(), texts) is None
        assert garbling(HParams(), [text for text in texts if not text.isascii()]) is None
        for _ in range(100):
            assert garbling(HParams(), rng.sample(texts, rng.randint(1, 5))) is None
