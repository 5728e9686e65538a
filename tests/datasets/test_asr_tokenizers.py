"""A tokenizer's own ids are served, whichever library it comes from."""

import io
import pickle

import pytest

from tests.datasets.test_asr import HP, examples, rows_of
from tfaudio_input import ASRDataSet, TFAudioError, write_records
from tfaudio_input.datasets import tokens

EXAMPLES = examples(40)
TEXTS = [example["text"] for example in EXAMPLES]


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("asr")
    write_records(EXAMPLES, folder, HP)
    return folder


def pieces(size=30, texts=TEXTS, **options):
    sentencepiece, model = pytest.importorskip("sentencepiece"), io.BytesIO()
    sentencepiece.SentencePieceTrainer.train(
        sentence_iterator=iter(texts), model_writer=model, vocab_size=size, model_type="bpe", minloglevel=2
    )
    return sentencepiece.SentencePieceProcessor(model_proto=model.getvalue(), **options)


def words():
    tokenizers = pytest.importorskip("tokenizers")
    vocabulary = {word: number for number, word in enumerate([*sorted(set(" ".join(TEXTS).split())), "?", "[PAD]"])}
    tokenizer = tokenizers.Tokenizer(tokenizers.models.WordLevel(vocabulary, unk_token="?"))
    tokenizer.pre_tokenizer = tokenizers.pre_tokenizers.WhitespaceSplit()
    return tokenizer


def sentencepiece_case():
    return pieces(), pieces().encode, 30, 31


def tokenizers_case():
    tokenizer, plain = words(), words()
    if hasattr(tokenizer, "compile"):  # From version 1.0 on.
        tokenizers, plain = pytest.importorskip("tokenizers"), plain.compile()
        tokenizer.padding, tokenizer.truncation = tokenizers.Padding(pad_id=9), tokenizers.Truncation(max_length=1)
    else:
        tokenizer.enable_padding(pad_id=9)
        tokenizer.enable_truncation(1)
    return tokenizer, lambda text: plain.encode(text).ids, 9, 10


def compiled_case():
    """It doesn't tell its padding id, so the blank comes after the vocabulary."""
    pytest.importorskip("tokenizers", "1.0")
    tokenizer, encode, *_ = tokenizers_case()
    return tokenizer.compile(), encode, 10, 11


def transformers_case():
    tokenizer = pytest.importorskip("transformers").PreTrainedTokenizerFast(tokenizer_object=words())
    return tokenizer, lambda text: tokenizer(text).input_ids, 10, 11


@pytest.mark.parametrize("case", [sentencepiece_case, tokenizers_case, compiled_case, transformers_case])
@pytest.mark.parametrize("cached", [False, True])
def test_the_ids_are_the_tokenizers_own(folder, case, cached, monkeypatch, tmp_path):
    tokenizer, encode, blank, classes = case()
    if cached:
        monkeypatch.setattr(tokens, "MIN_CACHED_RECORDS", 1)
        monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path))
        ASRDataSet(HP, folder, tokenizer)
        monkeypatch.setattr(tokens, "_runs", None)  # So the second opening can't go through the records.
    data = pickle.loads(pickle.dumps(ASRDataSet(HP.replace(pad_id=-1), folder, tokenizer)))
    assert (data.blank_id, data.num_classes) == (blank, classes)
    for row in rows_of(data.batches("all")):
        ids = encode(row["text"].decode())
        assert row["tokens"].tolist() == ids + [-1] * (len(row["tokens"]) - len(ids))
        assert row["token_lengths"] == len(ids)
        assert data.decode(row["tokens"]) == row["text"].decode()


def test_neither_the_cache_nor_a_state_takes_one_tokenizer_for_another(folder, monkeypatch, tmp_path):
    monkeypatch.setattr(tokens, "MIN_CACHED_RECORDS", 1)
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path))
    functions = [lambda text, shift=shift: [len(text) + shift] for shift in (0, 1)]
    tokenizers = [None, pieces(), pieces(32), pieces(add_bos=True), *functions]
    states = [ASRDataSet(HP, folder, tokenizer).state(3) for tokenizer in tokenizers]
    assert len({state["settings"] for state in states}) == len(states)
    for file in tmp_path.rglob("*.npz"):
        file.write_bytes(file.read_bytes()[:-50])
    assert ASRDataSet(HP, folder, pieces()).state(3) == states[1]
    with pytest.raises(TFAudioError, match="settings have changed"):
        ASRDataSet(HP, folder, pieces(32)).batches(start_step=states[1])


def test_unknown_pieces_are_counted(folder):
    tokenizer = pieces(texts=[text.replace("да", "") for text in TEXTS])
    assert ASRDataSet(HP, folder, tokenizer).unknown_tokens == {"<unk>": " ".join(TEXTS).count("да")}


def test_padding_that_is_a_token_never_reaches_a_loss_unnoticed(folder, caplog):
    def tokenizer(text):
        return [len(word) % 5 for word in text.split()]

    data = ASRDataSet(HP, folder, tokenizer)
    assert "pad_id=0 is also a token" in caplog.text
    assert (data.blank_id, data.num_classes) == (5, 6)
    with pytest.raises(TFAudioError, match="can't tell where `tokens` end"):
        data.generator()
    assert next(data.generator(y=["tokens", "token_lengths"]))
    pickle.dumps(data)
    caplog.clear()
    assert next(ASRDataSet(HP.replace(pad_id=5), folder, tokenizer).generator())
    assert "also a token" not in caplog.text
