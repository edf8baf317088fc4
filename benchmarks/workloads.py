"""The workloads' sizes, and their batches for the peers. These are built beforehand, in the peers' favour."""

import gzip
import re
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np

CHARACTERS, CHAR_EMBEDDING = 65, 64
TAGS, TAGGER_SIZE = 17, 128
SENTIMENTS, TREE_EMBEDDING, TREE_SIZE = 5, 300, 150
TRACKER_SIZE = 64
BLOCKS, HEADS = 4, 4
SCAN_EMBEDDING, SCAN_STATE = 128, 16
SEQ_EMBEDDING = 64
MLP_SIZES = (784, 400, 30, 10)
PRETRAINED = "sentence-transformers/all-MiniLM-L6-v2"


@dataclass(frozen=True)
class Workload:
    kind: str
    batch: int
    peers: tuple[str, ...]
    cell: str = "lstm"
    steps: int = 64
    size: int = 256

    @property
    def flops(self) -> float:
        """Of matrix multiplies for one item, forward and backward, with no input projection for characters."""
        products = {
            "char": self.size * ((3 if self.cell == "gru" else 4) * self.size + CHARACTERS),
            "tagger": 2 * TAGGER_SIZE * (8 * TAGGER_SIZE + TAGS),
            "tree": 19.14 * 3 * TREE_EMBEDDING * TREE_SIZE + 18.14 * 10 * TREE_SIZE**2,  # mean leaves and branches
            "spinn": 19.14 * 3 * TREE_EMBEDDING * TREE_SIZE
            + 18.14 * TREE_SIZE * (10 * TREE_SIZE + 4 * TRACKER_SIZE)
            + 37.28 * 4 * TRACKER_SIZE * (3 * TREE_SIZE + TRACKER_SIZE),
            "mlp": 784 * 400 * 2 / 3 + 400 * 30 + 30 * 10,  # the images need no gradient
            "scan": self.size * (SCAN_EMBEDDING + self.size + 2 * SCAN_STATE + CHARACTERS),
            # With about one letter for each sound: the decoder's gates and output, the encoder, and the logits.
            "seq2seq": self.size * (10 * self.size + 2 * self.size + 72),
            "finetune": 6 * 12 * self.size**2,  # six layers; attention over a sentence adds 1%
            # A causal row attends to half of its window, on average.
            "transformer": self.size * (BLOCKS * (12 * self.size + self.steps) + CHARACTERS),
        }
        return 6 * products[self.kind]


WORKLOADS = {
    "char_lstm": Workload("char", 32, ("torch", "jax")),
    "char_lstm_long": Workload("char", 128, ("torch", "jax"), steps=200),
    "char_gru": Workload("char", 32, ("torch", "jax", "torch_tuned"), "gru"),
    "char_peephole": Workload("char", 32, ("torch", "jax", "torch_tuned"), "peephole"),
    "tagger": Workload("tagger", 32, ("torch", "dynet", "torch_tuned")),
    "tree": Workload("tree", 25, ("torch", "dynet", "torch_tuned")),
    "spinn": Workload("spinn", 25, ("torch", "torch_tuned")),
    "mlp": Workload("mlp", 64, ("torch", "jax", "torch_tuned")),
    "transformer": Workload("transformer", 12, ("torch", "jax", "torch_tuned"), size=128),
    "transformer_long": Workload("transformer", 4, ("torch", "jax", "torch_tuned"), steps=512),
    "seq2seq": Workload("seq2seq", 32, ("torch", "torch_tuned")),
    "finetune": Workload("finetune", 32, ("torch", "torch_tuned"), size=384),
    "scan": Workload("scan", 16, ("torch", "jax", "torch_tuned", "torch_parallel"), steps=128),
}


@dataclass(eq=False)
class Tree:
    label: int
    word: int | None
    children: list["Tree"] = field(default_factory=list)
    height: int = 0


@dataclass
class Data:
    batches: list
    items: int
    vocabulary: int = 0
    classes: int = 0


def load(workload: Workload, root: Path) -> Data:
    readers = {
        "tagger": _sentences,
        "tree": _trees,
        "spinn": _trees,
        "mlp": _images,
        "cnn": _images,
        "finetune": _word_pieces,
        "seq2seq": _pairs,
    }
    return readers.get(workload.kind, _text)(workload, root)


def _text(workload: Workload, root: Path) -> Data:
    """Pairs of [steps, lanes] windows: the characters, and those that follow."""
    _, ids = np.unique(np.fromfile(root / "tinyshakespeare" / "input.txt", np.uint8), return_inverse=True)
    text = np.ascontiguousarray(ids[: len(ids) - len(ids) % workload.batch].reshape(workload.batch, -1).T)
    count = max(3, min(20, 40_000 * 256 // (workload.batch * workload.steps * max(workload.size, 256))))
    count = max(3, count // 4) if workload.kind != "char" and workload.steps > 64 else count
    windows = [text[n * workload.steps :][: workload.steps + 1] for n in range(count)]
    return Data([(window[:-1], window[1:]) for window in windows], count * workload.steps * workload.batch)


def _sentences(workload: Workload, root: Path) -> Data:
    """Batches of [words, 2] arrays of word and tag, of nearly equal length, the longest first."""
    words, tags, sentences = {}, {}, [[]]
    with open(root / "ud_english_ewt" / "en_ewt-ud-train.conllu", encoding="utf-8") as file:
        for line in file:
            number, *columns = line.split("\t")
            if number.isdigit():
                sentences[-1].append((words.setdefault(columns[0], len(words)), tags.setdefault(columns[2], len(tags))))
            elif line.isspace():
                sentences.append([])
    ordered = sorted((np.array(sentence) for sentence in sentences if sentence), key=len, reverse=True)
    firsts = np.random.default_rng(0).permutation(range(0, len(ordered), workload.batch))[:60]
    batches = [ordered[first : first + workload.batch] for first in firsts]
    return Data(batches, sum(len(sentence) for batch in batches for sentence in batch), len(words))


def _pairs(workload: Workload, root: Path) -> Data:
    """Batches of words and of their sounds, of nearly equal length. The last class starts and ends the sounds."""
    rows = [line.split("\t") for line in (root / "g2p" / "hun_train.tsv").read_text(encoding="utf-8").splitlines()]
    letters, sounds = {}, {}
    words = [[letters.setdefault(letter, len(letters)) for letter in word] for word, _ in rows]
    spoken = [[sounds.setdefault(sound, len(sounds)) for sound in text.split(" ")] for _, text in rows]
    pairs = [(word, [len(sounds), *own, len(sounds)]) for word, own in zip(words, spoken)]
    pairs.sort(key=lambda pair: tuple(map(len, pair)))
    firsts = np.random.default_rng(0).permutation(range(0, len(pairs), workload.batch))
    batches = [tuple(map(padded, zip(*pairs[first : first + workload.batch]))) for first in firsts]
    return Data(batches, sum(len(own) + 1 for own in spoken), len(letters), len(sounds) + 1)


def padded(rows: list) -> np.ndarray:
    """[steps, batch] ids, with -1 after each row's end."""
    return np.array([[*row, *[-1] * (max(map(len, rows)) - len(row))] for row in rows]).T.copy()


def _trees(workload: Workload, root: Path) -> Data:
    words, path = {}, [Tree(0, None)]
    for label, word in re.findall(r"\((\d) ([^()]*)|\)", (root / "sst" / "train.txt").read_text(encoding="utf-8")):
        if label:
            path.append(Tree(int(label), words.setdefault(word, len(words)) if word else None))
            path[-2].children.append(path[-1])
        else:
            height = path.pop().height
            path[-1].height = max(path[-1].height, height + 1)
    trees = path[0].children
    chosen = np.random.default_rng(0).permutation(len(trees))[: 40 * workload.batch].reshape(40, -1)
    return Data([[trees[index] for index in batch] for batch in chosen], chosen.size, len(words))


def sst_sentences(path: Path) -> list[tuple[str, int]]:
    """Each tree's words, and its root's label."""
    trees = path.read_text(encoding="utf-8").strip().split("\n")
    return [(" ".join(re.findall(r" ([^()]+)\)", tree)), int(tree[1])) for tree in trees]


def _word_pieces(workload: Workload, root: Path) -> Data:
    """Batches of nearly equal length: [sentences, steps] ids, padded with 0, and their labels."""
    from transformers import AutoTokenizer

    texts, labels = zip(*sst_sentences(root / "sst" / "train.txt"))
    rows = AutoTokenizer.from_pretrained(PRETRAINED)(list(texts))["input_ids"]
    groups = np.argsort([len(row) for row in rows], kind="stable").reshape(-1, workload.batch)
    batches = []
    for group in np.random.default_rng(0).permutation(groups[8::17]):  # evenly spread over the lengths
        ids = [rows[at] + [0] * (len(rows[group[-1]]) - len(rows[at])) for at in group]
        batches.append((np.array(ids), np.array(labels)[group]))
    return Data(batches, sum(int((ids > 0).sum()) for ids, _ in batches))


def _images(workload: Workload, root: Path) -> Data:
    count = 150 * workload.batch
    with gzip.open(root / "mnist" / "train-images-idx3-ubyte.gz") as file:
        images = np.frombuffer(file.read()[16:], np.uint8).reshape(-1, 784).astype(np.float32) / 255
    with gzip.open(root / "mnist" / "train-labels-idx1-ubyte.gz") as file:
        labels = np.frombuffer(file.read()[8:], np.uint8).astype(np.int64)
    return Data(list(zip(np.split(images[:count], 150), np.split(labels[:count], 150))), count)
