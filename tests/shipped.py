"""The shipped experiments, each with a little made-up data, and a tiny model in place of a published one."""

import json
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pandas as pd

from runner.base.paths import list_configs
from runner.config.command import open_command
from runner.config.compose import compose
from runner.tasks import TASKS
from tests.runner.graph.pretrained.tiny_models import stand_in_for

NAMES = list(list_configs("experiment"))
WORDS = ["good", "bad", "film", "new", "york", "to", "from", "a"]
ROWS = 80


@dataclass
class Sample:
    words: list[str]  # for `run`
    input: str | None  # a file to predict on


def sentences(random, count=ROWS):
    return [" ".join(random.choice(WORDS, random.integers(3, 7))) for _ in range(count)]


def written(name, content, *words):
    if isinstance(content, pd.DataFrame):
        content.to_csv(name, index=False)
    else:
        Path(name).write_text("".join(content))
    return Sample([f"data.train={name}", *words], name)


def labelled_texts(random):
    return written(
        "texts.csv", pd.DataFrame({"text": sentences(random), "label": random.choice(["positive", "negative"], ROWS)})
    )


def text_pairs(random):
    columns = {"sentence_A": sentences(random), "sentence_B": sentences(random)}
    columns |= {"entailment_judgment": random.choice(["ENTAILMENT", "NEUTRAL"], ROWS)}
    return written("pairs.csv", pd.DataFrame(columns | {"relatedness_score": random.uniform(1, 5, ROWS).round(1)}))


def matching_texts(random):
    return written("matches.csv", pd.DataFrame({"a": sentences(random), "b": sentences(random)}), "data.text=[a,b]")


def chats(random):
    frame = pd.DataFrame({"prompt": sentences(random), "answer": sentences(random)})
    return written("chats.csv", frame, "max_length=6")


def table(random):
    columns = {"age": random.normal(40, 9, ROWS).round(1), "town": random.choice(["Ayr", "Bath", ""], ROWS)}
    return written("table.csv", pd.DataFrame(columns | {"label": random.choice(["yes", "no"], ROWS)}))


def visits(random):
    rows = np.arange(40 * 9)
    columns = {"id": rows // 9, "day": rows % 9, "pulse": random.normal(70, 9, len(rows)).round(1)}
    frame = pd.DataFrame(columns | {"label": np.where(rows // 9 % 2, "ill", "well")})
    return written("visits.csv", frame, "data.time=day")


def sales(random):
    rows = np.arange(3 * 70)
    days = pd.Timestamp("2024-01-01") + pd.to_timedelta(rows % 70, "D")
    frame = pd.DataFrame({"shop": rows // 70, "day": days, "sold": (9 + rows % 7 + random.random(len(rows))).round(2)})
    return written("sales.csv", frame, "data.series=shop", "data.time=day", "data.target=sold", "data.horizon=3")


def running_text(random):
    Path("new.txt").write_text("a good film")
    return Sample(written("text.txt", (f"{line}\n" for line in sentences(random, 2000))).words, "new.txt")


def lines(random):
    return written("lines.txt", (f"{line}\n" for line in sentences(random)))


def tagged(random):
    tags = {"new": "B-city", "york": "I-city"}
    blocks = ("".join(f"{word} {tags.get(word, 'O')}\n" for word in line.split()) + "\n" for line in sentences(random))
    return written("tags.conll", blocks)


def dependencies(random):
    def block(words):
        rows = (f"{at}\t{word}\t_\t{word[0].upper()}\t_\t_\t{at - 1}\tdep\t_\t_\n" for at, word in enumerate(words, 1))
        return "".join(rows) + "\n"

    return written("words.conllu", (block(line.split()) for line in sentences(random)))


def bracketed(words, random, label):
    if len(words) == 1:
        return f"({label()} {words[0]})" if label else words[0]
    cut = random.integers(1, len(words))
    children = f"{bracketed(words[:cut], random, label)} {bracketed(words[cut:], random, label)}"
    return f"({label()} {children})" if label else f"( {children} )"


def trees(random):
    rows = (bracketed(line.split(), random, lambda: random.integers(3)) + "\n" for line in sentences(random))
    return written("trees.txt", rows)


def tree_pairs(random):
    def row(*pair):
        parses = {
            f"sentence{at}_binary_parse": bracketed(line.split(), random, None) for at, line in enumerate(pair, 1)
        }
        return json.dumps(parses | {"gold_label": str(random.choice(["entailment", "neutral"]))}) + "\n"

    return written("pairs.jsonl", map(row, sentences(random), sentences(random)))


def sounds(random):
    words = ("".join(random.choice(list("abcde"), 5)) for _ in range(ROWS))
    return written("sounds.tsv", (f"{word}\t{' '.join(word[:3].upper())}\n" for word in words))


def pictures(random):
    images = random.integers(256, size=(ROWS, 28, 28), dtype=np.uint8)
    np.savez("pictures.npz", image=images, label=random.integers(10, size=ROWS))
    return Sample(["data.train=pictures.npz", "data.format=npz"], "pictures.npz")


def digits(random):
    frame = pd.DataFrame(random.integers(17, size=(ROWS, 64))).add_prefix("pixel")
    return written("digits.csv", frame.assign(label=np.arange(ROWS) % 10))


def expressions(random):
    Path("lists.trees").write_text("( ( ( [MAX 2 ) 9 ) ] )\n( ( ( ( [MIN 4 ) 7 ) 1 ) ] )\n")
    return Sample(["data.listops={train:80,valid:9,test:9}"], "lists.trees")


# By `data.name`. An experiment on any other data uses its named set, and so needs the folder of public data.
SAMPLES = {
    "atis": tagged,
    "chat": chats,
    "digits": digits,
    "g2p_fre": sounds,
    "g2p_hun": sounds,
    "listops": expressions,
    "listops_nary": expressions,
    "long_table": visits,
    "mnist": pictures,
    "pydoc": running_text,
    "sentences": lines,
    "series": sales,
    "shakespeare": running_text,
    "sick": text_pairs,
    "snli": tree_pairs,
    "sst": trees,
    "sst_sentences": trees,
    "table": labelled_texts,
    "tabular": table,
    "text_pairs": matching_texts,
    "ud_ewt": dependencies,
}


def sample_for(name, request):
    """Write what an experiment needs to the working directory."""
    with open_command([f"+experiment={name}"], TASKS) as command:
        values = compose(command).raw.values
    if make := SAMPLES.get(values["data"]["name"]):
        sample = make(np.random.default_rng(0))
    else:
        sample = Sample([f"data_root={request.getfixturevalue('data_root')}"], None)
    nodes = values["model"]["nodes"]
    published = {name: node["pretrained"] for name, node in nodes.items() if node.get("pretrained", name) not in nodes}
    stand_ins = [f"model.nodes.{name}.pretrained={stand_in_for(model)}" for name, model in published.items()]
    return Sample([f"+experiment={name}", *sample.words, *stand_ins], sample.input)
