"""Builds a pretrained model's tokenizer from its files, as `transformers` 5 does.

There, `tokenizer_class` decides how text is normalised and split, and `tokenizer.json` gives only the vocabulary and
the tokens that go around a text. Only the generic class takes that file whole.
"""

from __future__ import annotations

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Any

from tokenizers import AddedToken, Regex, decoders, models, normalizers, pre_tokenizers, processors
from tokenizers import Tokenizer as Pipeline

from ops.base.errors import InputError
from runner.data.pretrained.hub import CONFIG, ModelFiles
from runner.fields.tokenizer import Tokenizer

OPTIONS = "tokenizer_config.json"
WHOLE = "tokenizer.json"
TEMPLATE = "chat_template.jinja"
GENERATION = "generation_config.json"
SPECIAL = "special_tokens_map.json"
ADDED = "added_tokens.json"
FILES = (OPTIONS, WHOLE, TEMPLATE, GENERATION, SPECIAL, ADDED, "vocab.txt", "vocab.json", "merges.txt")
ROLES = ("bos_token", "eos_token", "unk_token", "sep_token", "pad_token", "cls_token", "mask_token")
GENERIC = "TokenizersBackend"
# Qwen's rule for words differs from GPT-2's in taking digits one at a time.
QWEN_WORDS = (
    r"(?i:'s|'t|'re|'ve|'m|'ll|'d)|[^\r\n\p{L}\p{N}]?\p{L}+|\p{N}| ?[^\s\p{L}\p{N}]+[\r\n]*|\s*[\r\n]+|\s+(?!\S)|\s+"
)

Options = Mapping[str, Any]


def read_tokenizer(files: ModelFiles, default_class: str | None = None, lower: bool = False) -> Tokenizer:
    """Return the tokenizer, with the limit on tokens that its own files give. `lower` adds lower-casing."""
    config = files.settings(CONFIG, required=True)
    options = files.settings(OPTIONS)
    if "added_tokens_decoder" not in options:  # the older layout
        options |= files.settings(SPECIAL)
    kind = _class_of(files, options, config, default_class)
    options = {**kind.defaults, **options}
    try:
        pipeline = _pipeline(files, kind, options)
        if lower:
            steps = [normalizers.Lowercase(), pipeline.normalizer]
            pipeline.normalizer = normalizers.Sequence([step for step in steps if step is not None])
        special = {role: _content(options[role]) for role in ROLES if options.get(role)}
        takes_segments = "token_type_ids" in options.get("model_input_names", ())
        template = _chat_template(files, options)
    except InputError:
        raise
    except Exception as error:  # the library raises nothing narrower
        raise InputError(f"the tokenizer of {files.name} can't be read: {error}.") from None

    used = max(pipeline.get_vocab().values(), default=-1) + 1
    size = config.get("vocab_size", used)
    if not isinstance(size, int) or not used <= size <= 2 * used + 100_000:
        raise InputError(f"the tokenizer of {files.name} has {used:,} entries, but its vocab_size is {size}.")
    limit = options.get("model_max_length", options.get("max_len"))
    return Tokenizer(
        pipeline.to_str(),
        size,
        limit if isinstance(limit, int) and limit < 2**31 else None,
        cuts_start=options.get("truncation_side") == "left",
        segments=config.get("type_vocab_size", 2) if takes_segments else 0,
        special=special,
        stop_ids=_stop_ids(files, config, pipeline.token_to_id(special.get("eos_token", "")), size),
        chat_template=template,
    )


@dataclass(frozen=True)
class _TokenizerClass:
    """What one class of `transformers` does: `set_up` gives a pipeline its steps, given the saved pipeline if any."""

    set_up: Callable[[ModelFiles, Options, Pipeline | None], Pipeline]
    defaults: Options = field(default_factory=dict)
    surround: Callable[[Callable[[str], tuple[str, int]]], Any] | None = None  # its own post-processor


def _class_of(files: ModelFiles, options: Options, config: Options, default: str | None) -> _TokenizerClass:
    for key in ("auto_map", "split_special_tokens"):
        if options.get(key):
            raise InputError(f"its {OPTIONS} has {key}, which is not supported.")
    name = str(options.get("tokenizer_class") or config.get("tokenizer_class") or default or GENERIC)
    name = name.removesuffix("Fast")
    if config.get("model_type") == "qwen2":  # `transformers` distrusts the class that these models name
        name = "Qwen2Tokenizer"
    if name not in CLASSES:
        raise InputError(
            f"its tokenizer_class is {name}, which may cut texts in a way of its own. Supported: {', '.join(CLASSES)}. "
            f"If its {WHOLE} is complete, set tokenizer_class to {GENERIC} in a copy of its {OPTIONS}."
        )
    return CLASSES[name]


def _pipeline(files: ModelFiles, kind: _TokenizerClass, options: Options) -> Pipeline:
    path = files.path(WHOLE)
    saved = Pipeline.from_file(str(path)) if path else None
    pipeline = kind.set_up(files, options, saved)
    pipeline.no_padding()  # a saved pipeline remembers how it was last called
    pipeline.no_truncation()
    _add_tokens(pipeline, files, options, saved)

    def token(role: str) -> tuple[str, Any]:
        return _content(options[role]), pipeline.token_to_id(_content(options[role]))

    if kind.surround:
        pipeline.post_processor = kind.surround(token)
    elif saved:
        pipeline.post_processor = saved.post_processor
    else:
        first = [token("bos_token")] if options.get("add_bos_token") and options.get("bos_token") else []
        last = [token("eos_token")] if options.get("add_eos_token") and options.get("eos_token") else []
        before, after = [name for name, _ in first], [name for name, _ in last]
        single = [*before, "$A", *after]
        pipeline.post_processor = processors.TemplateProcessing(single, [*single, *before, "$B", *after], first + last)
    return pipeline


def _add_tokens(pipeline: Pipeline, files: ModelFiles, options: Options, saved: Pipeline | None) -> None:
    """Add the tokens that are found in a text before it is split, and check that each gets its recorded id."""
    extra = options.get("extra_special_tokens") or options.get("additional_special_tokens") or []
    special = [options[role] for role in ROLES if options.get(role)]
    special += extra.values() if isinstance(extra, dict) else extra
    if "added_tokens_decoder" in options:
        by_id = {int(index): _added(token) for index, token in options["added_tokens_decoder"].items()}
    else:
        names = set(map(_content, special))
        by_id = {
            index: AddedToken(text, normalized=text not in names, special=text in names)
            for text, index in files.settings(ADDED).items()
        }
        by_id |= saved.get_added_tokens_decoder() if saved else {}
    pipeline.add_tokens([by_id[index] for index in sorted(by_id)])
    for index, token in by_id.items():
        if pipeline.token_to_id(token.content) != index:
            raise InputError(f"its added token {token.content!r} has the id {index}, which doesn't fit its vocabulary.")
    known = {token.content for token in pipeline.get_added_tokens_decoder().values()}
    pipeline.add_special_tokens([_added(token) for token in special if _content(token) not in known])


def _content(token: str | Options) -> str:
    return token if isinstance(token, str) else token["content"]


def _added(token: str | Options) -> AddedToken:
    if isinstance(token, str):
        return AddedToken(token, special=True)
    flags = {key: token[key] for key in ("single_word", "lstrip", "rstrip", "normalized") if key in token}
    return AddedToken(token["content"], special=token.get("special", True), **flags)


def _chat_template(files: ModelFiles, options: Options) -> str | None:
    if path := files.path(TEMPLATE):
        return path.read_text(encoding="utf-8")
    template = options.get("chat_template")
    if isinstance(template, list):
        template = {each["name"]: each["template"] for each in template}.get("default")
    return template if isinstance(template, str) else None


def _stop_ids(files: ModelFiles, config: Options, own: int | None, size: int) -> list[int]:
    """Return the ids at which generation ends."""
    ids = files.settings(GENERATION).get("eos_token_id", config.get("eos_token_id", own))
    return [each for each in (ids if isinstance(ids, list) else [ids]) if isinstance(each, int) and 0 <= each < size]


def _vocabulary_file(files: ModelFiles, name: str) -> str:
    if path := files.path(name):
        return str(path)
    if files.is_unknown(WHOLE):
        raise files.missing(WHOLE)
    raise InputError(f"{files.name} has no tokenizer: neither {WHOLE} nor {name}.")


def _saved(files: ModelFiles, options: Options, saved: Pipeline | None) -> Pipeline:
    if saved is None:
        raise files.missing(WHOLE, "save_pretrained in transformers writes it from a SentencePiece model.")
    return saved


def _word_pieces(files: ModelFiles, options: Options, saved: Pipeline | None) -> Pipeline:
    vocabulary = saved.get_vocab(False) if saved else models.WordPiece.read_file(_vocabulary_file(files, "vocab.txt"))
    pipeline = Pipeline(models.WordPiece(vocabulary, unk_token=_content(options["unk_token"])))
    pipeline.normalizer = normalizers.BertNormalizer(
        handle_chinese_chars=options.get("tokenize_chinese_chars", True),
        strip_accents=options.get("strip_accents"),
        lowercase=options.get("do_lower_case", True),
    )
    pipeline.pre_tokenizer = pre_tokenizers.BertPreTokenizer()
    pipeline.decoder = decoders.WordPiece()
    return pipeline


def _byte_pairs(files: ModelFiles, options: Options, saved: Pipeline | None) -> Pipeline:
    if saved:
        pipeline = Pipeline(saved.model)
    else:
        paths = [_vocabulary_file(files, name) for name in ("vocab.json", "merges.txt")]
        pipeline = Pipeline(models.BPE.from_file(*paths))
    pipeline.pre_tokenizer = pre_tokenizers.ByteLevel(add_prefix_space=bool(options.get("add_prefix_space")))
    pipeline.decoder = decoders.ByteLevel()
    return pipeline


def _qwen(files: ModelFiles, options: Options, saved: Pipeline | None) -> Pipeline:
    pipeline = _byte_pairs(files, options, saved)
    pipeline.normalizer = normalizers.NFC()
    to_bytes = pre_tokenizers.ByteLevel(add_prefix_space=bool(options.get("add_prefix_space")), use_regex=False)
    pipeline.pre_tokenizer = pre_tokenizers.Sequence([pre_tokenizers.Split(Regex(QWEN_WORDS), "isolated"), to_bytes])
    return pipeline


def _llama(files: ModelFiles, options: Options, saved: Pipeline | None) -> Pipeline:
    saved = _saved(files, options, saved)
    if "ByteLevel" in repr(saved.pre_tokenizer):  # no SentencePiece model, whatever its class says
        return saved
    pipeline = Pipeline(saved.model)
    adds_space = options.get("add_prefix_space") is not False
    scheme = "never" if not adds_space else "always" if options.get("legacy") else "first"
    pipeline.pre_tokenizer = pre_tokenizers.Metaspace(prepend_scheme=scheme, split=False)
    steps = [decoders.Replace("▁", " "), decoders.ByteFallback(), decoders.Fuse()]
    pipeline.decoder = decoders.Sequence([*steps, decoders.Strip(" ", left=int(adds_space))])
    return pipeline


def _unigrams(files: ModelFiles, options: Options, saved: Pipeline | None) -> Pipeline:
    saved = _saved(files, options, saved)
    pipeline = Pipeline(saved.model)
    steps: Any = saved.normalizer if isinstance(saved.normalizer, normalizers.Sequence) else [saved.normalizer]
    pipeline.normalizer = next((step for step in steps if isinstance(step, normalizers.Precompiled)), None)
    scheme = "always" if options.get("add_prefix_space", True) else "never"
    marks = pre_tokenizers.Metaspace(prepend_scheme=scheme)
    pipeline.pre_tokenizer = pre_tokenizers.Sequence([pre_tokenizers.WhitespaceSplit(), marks])
    pipeline.decoder = decoders.Metaspace(prepend_scheme=scheme)
    return pipeline


def _as_bert(token: Callable[[str], tuple[str, int]]) -> Any:
    return processors.BertProcessing(token("sep_token"), token("cls_token"))


def _as_roberta(token: Callable[[str], tuple[str, int]]) -> Any:
    return processors.RobertaProcessing(token("sep_token"), token("cls_token"))


_BERT = {f"{role}_token": f"[{role.upper()}]" for role in ("unk", "sep", "pad", "cls", "mask")}
_LLAMA = {"bos_token": "<s>", "eos_token": "</s>", "unk_token": "<unk>"}
_ROBERTA = _LLAMA | {"sep_token": "</s>", "cls_token": "<s>", "pad_token": "<pad>", "mask_token": "<mask>"}
_WITH_SEGMENTS = _BERT | {"model_input_names": ["token_type_ids"]}
CLASSES = {
    GENERIC: _TokenizerClass(_saved),
    "PreTrainedTokenizer": _TokenizerClass(_saved),
    "BertTokenizer": _TokenizerClass(_word_pieces, _WITH_SEGMENTS, _as_bert),
    "ElectraTokenizer": _TokenizerClass(_word_pieces, _WITH_SEGMENTS, _as_bert),
    "DistilBertTokenizer": _TokenizerClass(_word_pieces, _BERT, _as_bert),
    "RobertaTokenizer": _TokenizerClass(_byte_pairs, _ROBERTA, _as_roberta),
    "XLMRobertaTokenizer": _TokenizerClass(_unigrams, _ROBERTA, _as_roberta),
    "GPT2Tokenizer": _TokenizerClass(_byte_pairs, dict.fromkeys(_LLAMA, "<|endoftext|>")),
    "Qwen2Tokenizer": _TokenizerClass(_qwen, dict.fromkeys(("eos_token", "unk_token", "pad_token"), "<|endoftext|>")),
    "LlamaTokenizer": _TokenizerClass(_llama, _LLAMA),
}
