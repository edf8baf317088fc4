import json

import numpy as np
import pytest
import tokenizers

from ops.base.errors import InputError
from runner.fields.tokenizer import Tokenizer
from runner.graph.tokenizers import tokenizer_of
from tests.runner.graph.pretrained import tiny_models as tiny
from tests.runner.graph.pretrained.published import CHAT_TOKENS, transformers

TEXTS = [*tiny.TEXTS, "Café NEWYORK newyork [MASK] <mask>x", "  from  1234!\n\nto <|im_end|> <s>a", "a中b"]
ROBERTA_TOKENS = ["<s>", "<pad>", "</s>", "<unk>", "<mask>"]


def word_pieces(folder):
    tiny.write_word_pieces(folder)


def added_word(folder):
    size = tiny.write_word_pieces(folder)
    (folder / "added_tokens.json").write_text(json.dumps({"newyork": size}))


def saved_cased(folder):
    """Its tokenizer.json is at odds with the defaults of its class, and remembers a limit."""
    tiny.write_word_pieces(folder)
    pipeline = tokenizers.BertWordPieceTokenizer(str(folder / "vocab.txt"), lowercase=False, strip_accents=True)
    pipeline.enable_truncation(4)
    pipeline.save(str(folder / "tokenizer.json"))


def byte_pairs(folder):
    tiny.write_byte_pairs(folder, CHAT_TOKENS)


def roberta_pairs(folder):
    tiny.write_byte_pairs(folder, ROBERTA_TOKENS)
    mask = {"content": "<mask>", "lstrip": True, "normalized": False}
    (folder / "special_tokens_map.json").write_text(json.dumps({"mask_token": mask}))


def unigrams(folder):
    pieces = [*ROBERTA_TOKENS, "▁", "▁good", "▁from", *tiny.LETTERS]
    pipeline = tokenizers.Tokenizer(tokenizers.models.Unigram([(piece, -1.0) for piece in pieces], 3))
    pipeline.pre_tokenizer = tokenizers.pre_tokenizers.Metaspace()
    pipeline.save(str(folder / "tokenizer.json"))


def sentence_pieces(folder):
    pieces = [
        "<unk>",
        "<s>",
        "</s>",
        *(f"<0x{byte:02X}>" for byte in range(256)),
        "▁",
        *tiny.LETTERS,
        "▁a",
        "▁t",
        "▁to",
    ]
    merges = [("▁", "a"), ("▁", "t"), ("▁t", "o")]
    ids = {piece: index for index, piece in enumerate(pieces)}
    transformers.LlamaTokenizer(vocab=ids, merges=merges, add_bos_token=True).save_pretrained(folder)


def written(folder, write, family, options, max_tokens=None):
    write(folder)
    (folder / "config.json").write_text(json.dumps({"model_type": family, "vocab_size": 400}))
    (folder / "tokenizer_config.json").write_text(json.dumps(options))
    return tokenizer_of({"pretrained": str(folder), "commit": None, "family": family, "max_tokens": max_tokens})


@pytest.mark.parametrize(
    ("write", "family", "options"),
    [
        (word_pieces, "bert", {"do_lower_case": False}),
        (word_pieces, "bert", {"strip_accents": False, "tokenize_chinese_chars": False}),
        (word_pieces, "distilbert", {"truncation_side": "left"}),
        (word_pieces, "roberta", {"tokenizer_class": "BertTokenizerFast"}),
        (added_word, "bert", {}),
        (saved_cased, "bert", {"strip_accents": False}),
        (saved_cased, "bert", {"tokenizer_class": "PreTrainedTokenizerFast", "do_lower_case": True}),
        (byte_pairs, "gpt2", {"add_bos_token": True, "additional_special_tokens": ["<|im_end|>"]}),
        (byte_pairs, "qwen2", {}),
        (roberta_pairs, "roberta", {"add_prefix_space": True}),
        (unigrams, "xlm-roberta", {}),
        (sentence_pieces, "llama", {"tokenizer_class": "LlamaTokenizer"}),
        (sentence_pieces, "llama", {"tokenizer_class": "LlamaTokenizer", "legacy": True}),
    ],
)
def test_ids_agree_for_texts_and_pairs_whole_and_cut(write, family, options, tmp_path):
    for limit in (100, 13, 10):
        ours = written(tmp_path, write, family, options, limit)
        theirs = transformers.AutoTokenizer.from_pretrained(tmp_path)
        cut = {"truncation": True, "max_length": limit}
        assert [list(each.ids) for each in ours.encode(TEXTS)] == theirs(TEXTS, **cut)["input_ids"]

        firsts, seconds = ([pair[side] for pair in np.ndindex(len(TEXTS), len(TEXTS))] for side in (0, 1))
        firsts, seconds = [TEXTS[at] for at in firsts], [TEXTS[at] for at in seconds]
        expected = theirs(firsts, seconds, **cut)
        pairs = list(ours.encode_pairs(firsts, seconds))
        assert [list(each.ids) for each in pairs] == expected["input_ids"]
        segments = [list(each.segments) for each in pairs] if ours.segments else None
        assert segments == expected.get("token_type_ids") or family == "distilbert"  # which has no use for them


@pytest.mark.parametrize(
    ("write", "options", "message"),
    [
        (word_pieces, {"tokenizer_class": "BertJapaneseTokenizer"}, "tokenizer_class is BertJapaneseTokenizer"),
        (word_pieces, {"auto_map": {"AutoTokenizer": ["own.Tokenizer", None]}}, "auto_map"),
        (word_pieces, {"added_tokens_decoder": {"300": {"content": "far"}}}, "'far' has the id 300"),
        (word_pieces, {"tokenizer_class": "XLMRobertaTokenizer"}, "no tokenizer.json"),
    ],
)
def test_a_tokenizer_that_might_disagree_is_refused(write, options, message, tmp_path):
    with pytest.raises(InputError, match=message):
        written(tmp_path, write, "bert", options)


@pytest.mark.parametrize("length", [1, 8, 9, 14, 15, 100])
def test_windows_hold_each_token_with_context_on_both_sides(length, tmp_path):
    whole = written(tmp_path, word_pieces, "bert", {})
    ids = np.arange(length) + 1000
    rows, places = Tokenizer(whole.definition, whole.size, 10).windows(ids)
    assert np.array_equal(rows.ravel()[places], ids)
    assert rows.shape[1] == min(length + 2, 10) and (rows[:, 0] == 2).all() and (rows[:, -1] == 3).all()
    inside = places[1:-1] % rows.shape[1]
    assert ((inside > 1) & (inside < rows.shape[1] - 2)).all()
