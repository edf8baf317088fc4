"""Writes a fine-tuned model back in the layout that it was published in, with any adapters merged."""

from __future__ import annotations

import json
import shutil
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np

from ops.base.arrays import Array
from ops.base.atomic import replacing_folder
from ops.base.errors import InputError
from ops.layers.adapters import Adaptable, adapter_names
from ops.layers.cross_entropy import THRESHOLD
from ops.network.node import Node
from ops.plan.structure import EXAMPLE
from runner.data.pretrained import model_tokenizer
from runner.data.pretrained.hub import CONFIG, WEIGHTS
from runner.graph.graph import options_of
from runner.graph.pretrained import sentences
from runner.graph.pretrained.source import EMBEDDING, LANGUAGE, Source, head_uses, pretrained_uses
from runner.graph.specs import about
from runner.inference.heads import Head
from runner.inference.model import Model

MANIFEST = "treadle_export.json"  # lists the files that an export wrote, so that the next one replaces only those
AUTO_CLASSES = {"LMHeadModel": "ForCausalLM"}  # where the name of a class doesn't end as its AutoModel's does


@dataclass
class Export:
    """The files to write. `load` is the Python that opens them."""

    load: str = "transformers.AutoModel.from_pretrained"
    left_out: list[str] = field(default_factory=list)  # nodes with weights that the layout has no place for
    threshold: float | None = None  # from which Treadle predicts the second of two classes, unless that is a half
    arrays: dict[str, dict[str, Array]] = field(default_factory=dict)  # by file
    objects: dict[str, Any] = field(default_factory=dict)  # JSON, by file


def export_hugging_face(model: Model, target: Path) -> Export:
    earlier = _earlier_files(target)
    path = _pretrained_node(model)
    try:
        source = Source.of(model.graph.blocks[path].args)
    except InputError as error:
        raise InputError(f"this export also needs the files that {path!r} started from, and {error.message}") from None
    with about(f"node {path!r} can't be written in Hugging Face's layout"):
        export = _Exporter(model, path, source).export()

    from safetensors.numpy import save_file

    with replacing_folder(target) as folder:
        if target.exists():  # keep what the user added
            shutil.copytree(target, folder, symlinks=True, ignore=_ignoring(target, earlier))
        copied = {name: original for name in model_tokenizer.FILES if (original := source.files.path(name))}
        written = sorted({*copied, *export.objects, *export.arrays})
        for name in written:
            (folder / name).parent.mkdir(parents=True, exist_ok=True)
            (folder / name).unlink(missing_ok=True)
            if name in export.arrays:
                save_file(export.arrays[name], folder / name, {"format": "pt"})
                (folder / name).chmod(folder.stat().st_mode & 0o666)  # the library lets only the owner read
            elif name in export.objects:
                (folder / name).write_text(json.dumps(export.objects[name], indent=2) + "\n")
            else:
                shutil.copyfile(copied[name], folder / name)
        (folder / MANIFEST).write_text(json.dumps(written))
    return export


def _earlier_files(target: Path) -> set[str]:
    if not target.exists() or (target.is_dir() and not any(target.iterdir())):
        return set()
    try:
        return set(json.loads((target / MANIFEST).read_bytes()))
    except (OSError, ValueError, TypeError):
        raise InputError(f"{target} is in use for something else. Name a new folder for the model.", "output") from None


def _ignoring(root: Path, files: set[str]) -> Any:
    return lambda folder, names: [name for name in names if Path(folder, name).relative_to(root).as_posix() in files]


def _pretrained_node(model: Model) -> str:
    graph = model.graph
    owners = [path for path in pretrained_uses(graph.blocks) if any(map(_owns_weights, graph.under(path)))]
    if len(owners) != 1:
        raise InputError(f"Hugging Face's layout holds one pretrained model, and this one has {len(owners)}.", "layout")
    return owners[0]


def _owns_weights(node: Node) -> bool:
    return any(node.weight_name(name) == f"{node.path}.{name}" for name in node.parameters)


class _Exporter:
    def __init__(self, model: Model, path: str, source: Source) -> None:
        self.model = model
        self.graph = model.graph
        self.path = path
        self.source = source
        self.result = Export()
        self.config = source.files.settings(CONFIG)
        self.result.objects[CONFIG] = self.config
        self._written: set[str] = set()  # the paths of nodes

    def export(self) -> Export:
        for key in self.config.keys() & {"dtype", "torch_dtype"}:
            self.config[key] = "float32"
        body = self._body()
        uses = {
            path: use["head"] for path, use in head_uses(self.graph.blocks).items() if use["pretrained"] == self.path
        }
        scored = {loss.inputs[0] for loss in self.graph.losses} or set(self.graph.outputs)
        chain = self._plain_chain()
        if heads := [path for path in uses if self.graph.resolve(path) in scored]:
            self._with_head_node(body, heads[0], uses[heads[0]])
        elif chain and chain[0].op.name == "pool":
            self._as_sentence_model(body, chain)
        elif len(chain) == 1 and (name := self._head_like(chain[0])):
            last = next(reversed(self.source.head(name).nodes))
            weights = {f"{last}.{key}": array for key, array in self._weights_of(chain[0]).items()}
            self._with_head(body, name, weights, chain[0])
        else:
            self._without_head(body)
        self._tokenizer_settings()
        for loss in self.graph.losses:
            if THRESHOLD in loss.parameters and (threshold := self._weights_of(loss)[THRESHOLD].item()) != 0.5:
                self.result.threshold = threshold
        nodes = self.graph.nodes
        self.result.left_out = [path for path in nodes if _owns_weights(nodes[path]) and path not in self._written]
        return self.result

    def _weights_of(self, node: Node) -> dict[str, Array]:
        """Return the weights that a node owns, with its adapter merged into them."""
        self._written.add(node.path)
        arrays = {name: self.model.parameters[node.weight_name(name)] for name in node.parameters}
        owned = {name: arrays[name].get() for name in arrays if node.weight_name(name) == f"{node.path}.{name}"}
        adapters = adapter_names(node.op, node.parameters)
        if adapters and isinstance(node.op, Adaptable):
            if len(owned) not in (0, len(arrays)):
                raise InputError(f"node {node.path!r} has an adapter on a shared weight, which can't be merged.")
            owned |= {name: node.op.merged(owned, name) for name in owned if f"{name}_up" in adapters}
        return {name: array for name, array in owned.items() if name not in adapters}

    def _weights_under(self, path: str) -> dict[str, Array]:
        return {
            f"{node.path}.{name}".removeprefix(f"{path}."): array
            for node in self.graph.under(path)
            for name, array in self._weights_of(node).items()
        }

    def _body(self) -> dict[str, Array]:
        """Return the published weights outside any head, by their plain names, with the trained values in them."""
        family = self.source.family
        table = family.table(bool(self.graph.blocks[self.path].args.get("pair")))
        trained = self._weights_under(self.path)
        in_base_class = [name for head in family.heads.values() for name in head.weights if family.plain(name) != name]
        body = {}
        for stored, array in self.source.files.arrays():
            name = family.plain(stored)
            if table.locate(name) or any(name.startswith(family.plain(each).rstrip("*")) for each in in_base_class):
                body[name] = np.array(array, np.float32)
                for local, view in family.convert(stored, body[name], table):
                    if local not in trained or trained[local].shape != view.shape:
                        raise InputError(f"its {stored} no longer fits the trained model.")
                    view[...] = trained.pop(local)
        if trained:
            raise InputError(f"its family has no place for its weight {min(trained)}.")
        return body

    def _plain_chain(self) -> list[Node]:
        """Return the nodes from the hidden states to the first loss, if they are a pool and dense layers or just those.

        Dropout is left out, and so is a pool that takes each word's first piece, as users of a tagger do themselves.
        """
        name = self.graph.losses[0].inputs[0] if self.graph.losses else self.graph.outputs[0]
        chain: list[Node] = []
        while name != self.graph.resolve(self.path):
            node = self.graph.nodes.get(name)
            if node is None or node.op.name not in ("dropout", "dense", "pool") or name.startswith(f"{self.path}."):
                return []
            by_word = node.op.name == "pool" and node.shape.level != EXAMPLE and options_of(node)["mode"] == "first"
            if node.op.name != "dropout" and not by_word:
                chain.insert(0, node)
            name = node.inputs[0]
        pools = [node for node in chain if node.op.name == "pool"]
        is_plain = not pools or (pools == chain[:1] and options_of(pools[0])["mode"] in sentences.POOL_MODES.values())
        activations = {options_of(node)["activation"] for node in chain if node.op.name == "dense"}
        return chain if is_plain and activations <= set(sentences.ACTIVATIONS.values()) else []

    def _head_like(self, dense: Node) -> str | None:
        """Return the family's head that is one such layer on each token."""
        name = LANGUAGE if dense.share else "token"
        options = options_of(dense)
        fits = options["activation"] == "none" and options["bias"] == (name == "token")
        return name if fits and name in self.source.family.heads else None

    def _with_head_node(self, body: dict[str, Array], path: str, name: str) -> None:
        if name == EMBEDDING:
            self._as_published_sentence_model(body, path)
        elif name in self.source.family.heads:
            self._with_head(body, name, self._weights_under(path), self.graph.nodes[self.graph.resolve(path)])
        else:
            self._without_head(body)

    def _without_head(self, body: dict[str, Array]) -> None:
        self.config["architectures"] = [f"{self.source.family.architecture}Model"]
        self.result.arrays[WEIGHTS] = body

    def _with_head(self, body: dict[str, Array], name: str, weights: dict[str, Array], scores: Node) -> None:
        family = self.source.family
        head = family.heads[name]
        table = family.table(is_pair=False)
        if not head.tied:
            weights = self._for_target(scores, weights, last=next(reversed(head.nodes)))
        arrays = {family.prefix + plain: array for plain, array in body.items() if table.locate(plain)}
        for local, array in weights.items():
            origins = dict(head.origins(local))
            if not origins:
                raise InputError(f"its head has no place for the weight {local}.")
            for stored, rule in origins.items():
                arrays[stored] = np.ascontiguousarray(array.T if rule.transpose else array)
        self.result.arrays[WEIGHTS] = arrays
        self.config["architectures"] = [family.architecture + head.architecture]
        auto_class = AUTO_CLASSES.get(head.architecture, head.architecture)
        self.result.load = f"transformers.AutoModel{auto_class}.from_pretrained"

    def _for_target(self, scores: Node, weights: dict[str, Array], last: str) -> dict[str, Array]:
        """Name the classes in the config, and return a head's weights such that numbers are in the file's units."""
        loss = next((loss for loss in self.graph.losses if loss.inputs[0] == scores.path and loss.target), None)
        if loss is None or loss.target not in self.model.schema.fields:
            return weights
        target = self.model.schema.fields[loss.target]
        labels = target.vocabulary.entries if target.vocabulary else [loss.target]
        if len(labels) != scores.shape.width:
            labels = [f"LABEL_{index}" for index in range(scores.shape.width)]
        self.config["id2label"] = dict(enumerate(labels))
        self.config["label2id"] = {label: index for index, label in enumerate(labels)}
        self.config.pop("num_labels", None)
        kinds = {"flags": "multi_label_classification", "numbers": "regression"}
        self.config["problem_type"] = kinds.get(Head(loss).op.predicts(loss.input_shapes))
        if self.config["problem_type"] != "regression":
            return weights
        shift, above = target.restore(np.outer([0, 1], np.ones(len(labels)))).astype(np.float32)
        if options_of(scores).get("activation", "none") != "none" and (shift.any() or (above != 1).any()):
            raise InputError(f"its last layer has an activation, so {loss.target!r} must not be standardised.")
        weights = weights | {f"{last}.weight": weights[f"{last}.weight"] * (above - shift)[:, None]}
        if f"{last}.bias" in weights:
            weights[f"{last}.bias"] = weights[f"{last}.bias"] * (above - shift) + shift
        elif shift.any():
            raise InputError(f"its head has no bias for the mean of {loss.target!r}. Train with standardize: false.")
        return weights

    def _as_sentence_model(self, body: dict[str, Array], chain: list[Node]) -> None:
        """Write a pool and the layers after it as the modules of sentence-transformers."""
        self._without_head(body)
        self.result.load = "sentence_transformers.SentenceTransformer"
        modules = [("Transformer", "")]
        for index, node in enumerate(chain, 1):
            kind, config = sentences.module_of(node.op.name, options_of(node), node.input_shapes[0].width)
            folder = f"{index}_{kind}"
            modules.append((kind, folder))
            self._add_module(folder, config, node)
        self.result.objects[sentences.MODULES] = sentences.module_list(modules)

    def _as_published_sentence_model(self, body: dict[str, Array], path: str) -> None:
        files = self.source.files
        nodes = self.graph.under(path)
        modules = files.read_json(sentences.MODULES)
        if modules is None:
            self._as_sentence_model(body, nodes)
            return
        self._without_head(body)
        self.result.load = "sentence_transformers.SentenceTransformer"
        self.result.objects[sentences.MODULES] = modules
        names = [f"{module['path']}/{CONFIG}" for module in modules[1:]]
        for name in (*names, sentences.TEXT_SETTINGS, sentences.MODEL_SETTINGS):
            if files.path(name):
                self.result.objects[name] = files.settings(name)
        if self.graph.blocks[path].args.get("mode"):
            self.result.objects[names[0]] = sentences.module_of("pool", options_of(nodes[0]), nodes[0].shape.width)[1]
        for name, folder in sentences.read_sentence_head(files).folders.items():
            self._add_module(folder, files.settings(f"{folder}/{CONFIG}"), self.graph.nodes[f"{path}.{name}"])

    def _add_module(self, folder: str, config: dict[str, Any], node: Node) -> None:
        self.result.objects[f"{folder}/{CONFIG}"] = config
        if weights := self._weights_of(node):
            layer = sentences.WEIGHT_NAMES[node.op.name]
            named = {f"{layer}.{name}": array for name, array in weights.items()}
            self.result.arrays[f"{folder}/{WEIGHTS}"] = self._for_target(node, named, layer)

    def _tokenizer_settings(self) -> None:
        """Make other tools cut, prompt and end texts where this model did."""
        fields = self.model.schema.fields
        read = [fields.get(name) for node in self.graph.under(self.path) for name in node.inputs]
        tokenizer = next(each.tokenizer for each in read if each and each.tokenizer)
        objects = self.result.objects
        objects[model_tokenizer.OPTIONS] = self.source.files.settings(model_tokenizer.OPTIONS)
        if tokenizer.most_tokens:
            objects[model_tokenizer.OPTIONS]["model_max_length"] = tokenizer.most_tokens
        if tokenizer.chat_template and not self.source.files.path(model_tokenizer.TEMPLATE):
            objects[model_tokenizer.OPTIONS]["chat_template"] = tokenizer.chat_template
        if tokenizer.stop_ids and self.result.load.endswith("ForCausalLM.from_pretrained"):
            generation = self.source.files.settings(model_tokenizer.GENERATION)
            objects[model_tokenizer.GENERATION] = generation | {"eos_token_id": tokenizer.stop_ids}
        if sentences.MODULES in objects:
            objects.setdefault(sentences.TEXT_SETTINGS, {})["max_seq_length"] = tokenizer.most_tokens
