"""Damaged models end in a graph or in an InputError. Set FUZZ_ROUNDS for a longer search."""

import copy
import json
import os
import random

import pytest

from ops.base.errors import InputError
from runner.graph.assemble import MODEL_KEYS
from runner.graph.library import all_ops, option_names
from runner.graph.overrides import apply
from runner.graph.specs import BLOCK_USE_KEYS, CUT_KEYS, NODE_KEYS
from runner.picture.diagram import DrawConfig, make_diagram
from runner.picture.render import render
from runner.picture.summary import summary_table
from tests.runner.graph.models import CLASSIFIER, FIELDS, PAIR, build, read
from tests.runner.graph.test_build import STACK

ODD = [None, True, 0, 1, 2, -1, 0.5, 10**30, float("nan"), "", ".", "a\0", "$size", "$no", "x.classes", [], {}, [[]]]


def places(value):
    for key in list(value) if isinstance(value, dict) else range(len(value)):
        yield value, key
        if isinstance(value[key], dict | list):
            yield from places(value[key])


def damage(model, rng, words):
    found = list(places(model))
    holder, key = rng.choice(found)
    other, other_key = rng.choice(found)
    value = copy.deepcopy(rng.choice([rng.choice(ODD), rng.choice(words), str(other_key), other[other_key]]))
    action = rng.randrange(4)
    if action == 0:
        del holder[key]
    elif action == 1 and isinstance(holder, dict):
        holder[rng.choice([rng.choice(words), other_key, 0])] = value
    elif action == 2:
        apply(model, ".".join(str(rng.choice(found)[1]) for _ in range(rng.randint(1, 3))), value)
    else:
        holder[key] = value


@pytest.mark.parametrize("stored", [False, True])
@pytest.mark.parametrize("text", [CLASSIFIER, PAIR, STACK], ids=["classifier", "pair", "stack"])
def test_damaged_models(text, stored):
    original = build(text).to_mapping() if stored else read(text)
    words = [*all_ops(), *FIELDS, *NODE_KEYS, *BLOCK_USE_KEYS, *CUT_KEYS, *MODEL_KEYS, *build(text).nodes]
    words += [name for op in all_ops() for name in option_names(op)]
    built = refused = 0
    for seed in range(int(os.environ.get("FUZZ_ROUNDS", 200))):
        rng, model = random.Random(seed), copy.deepcopy(original)
        try:
            for _ in range(rng.choice([1, 1, 2, 3])):
                damage(model, rng, words) if model else None
            graph = build(model)
        except InputError as error:
            assert error.key is None or error.key.startswith("model"), (seed, error.key)
            refused += 1
            continue
        built += 1
        mapping = json.dumps(graph.to_mapping())
        assert json.dumps(build(json.loads(mapping)).to_mapping()) == mapping, seed
        config = DrawConfig(None, rng.choice([None, 0, 1]), True, rng.randrange(3), rng.choice(["mark", "once"]))
        render(make_diagram(graph, config), "dot")
        summary_table(graph, config.depth)
    assert built and refused
