"""A pretrained model's tokenizer, from whichever files it was saved as."""

from typing import Any

from ops.base.errors import InputError
from runner.data.hub import CONFIG, ModelFiles
from runner.fields.tokenizer import Tokenizer


def read_tokenizer(files: ModelFiles, asked: int | None, positions: int | None) -> Tokenizer:
    """It cuts texts where `asked`, or else at `positions` or the lower limit that its own files give."""
    options = files.settings("tokenizer_config.json")
    own = options.get("model_max_length")
    most_tokens = asked or (min(positions, own) if positions and isinstance(own, int) else positions)
    try:
        tokenizer = _open(files, options)
    except InputError:
        raise
    except Exception as error:  # the library raises nothing narrower
        raise InputError(f"the tokenizer of {files.name} can't be read: {error}.") from None
    # A saved tokenizer remembers how it was last called.
    tokenizer.no_padding()
    tokenizer.no_truncation()
    if hasattr(tokenizer.normalizer, "lowercase") and isinstance(options.get("do_lower_case"), bool):
        tokenizer.normalizer.lowercase = options["do_lower_case"]
    used = max(tokenizer.get_vocab().values(), default=-1) + 1
    size = files.settings(CONFIG, required=True).get("vocab_size", used)
    if not isinstance(size, int) or not used <= size <= 2 * used + 100_000:
        raise InputError(f"the tokenizer of {files.name} has {used:,} entries, but its vocab_size is {size}.")
    result = Tokenizer(tokenizer.to_str(), size, most_tokens)
    if most_tokens is not None and most_tokens <= (added := sum(map(len, result.ends))):
        raise InputError(f"max_tokens must be at least {added + 1}, as the tokenizer adds {added} to each text.")
    return result


def _open(files: ModelFiles, options: dict[str, Any]) -> Any:
    import tokenizers

    if whole := files.path("tokenizer.json"):
        return tokenizers.Tokenizer.from_file(str(whole))
    if pieces := files.path("vocab.txt"):
        built = tokenizers.BertWordPieceTokenizer(
            str(pieces),
            strip_accents=options.get("strip_accents"),
            handle_chinese_chars=options.get("tokenize_chinese_chars", True),
        )
        return tokenizers.Tokenizer.from_str(built.to_str())
    if (entries := files.path("vocab.json")) and (merges := files.path("merges.txt")):
        built = tokenizers.ByteLevelBPETokenizer(str(entries), str(merges), options.get("add_prefix_space", False))
        ids = built.get_vocab()
        built.add_special_tokens(
            [token for token in ("<s>", "</s>", "<unk>", "<pad>", "<|endoftext|>") if token in ids]
        )
        if "<s>" in ids and "</s>" in ids:
            built.post_processor = tokenizers.processors.RobertaProcessing(("</s>", ids["</s>"]), ("<s>", ids["<s>"]))
        return tokenizers.Tokenizer.from_str(built.to_str())
    raise InputError(
        f"{files.name} has no tokenizer: neither tokenizer.json, vocab.txt, nor vocab.json with merges.txt."
    )
