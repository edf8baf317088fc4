import numpy as np
import pytest

from ops.base.errors import InputError
from ops.cells.cell import Cell
from tests.ops.harness import WORDS, cell, check, graph, random_batch, vectors

FIELDS = {"x": vectors(WORDS, 5)}


def make(equations, **rest):
    return Cell.from_mapping("mine", {"state": ["h"], "matrices": ["W"], "equations": equations, **rest})


@pytest.mark.parametrize(
    ("equations", "words", "key"),
    [
        ({"h": "tanhh(W @ x)"}, "Did you mean 'tanh'", "equations.h"),
        ({"h": "W @ x + prev.hh"}, "Did you mean 'h'", "equations.h"),
        ({"h": "W * x"}, "must stand left of '@'", "equations.h"),
        ({"h": "2 * W @ x"}, "with brackets", "equations.h"),
        ({"h": "W @ x + h"}, "prev.STATE", "equations.h"),
        ({"h": "W @ child.h"}, r"sum\(...\)", "equations.h"),
        ({"h": "W @ prev.h + left.h"}, "reads prev and left", "equations"),
        ({"h": "x"}, "declares 'W'", "matrices"),
        ({"g": "W @ x"}, "no equation for its state", "state"),
        ({"h": "W @ x + x.__class__"}, "no state to read", "equations.h"),
        ({"h": "W @ x" + " + x" * 600}, "limit", "equations.h"),
        ({"h": "-" * 1900 + "x"}, "limit|can't read", "equations.h"),
        ({"h": "W @ e0", **{f"e{n}": f"tanh(e{n + 1})" for n in range(180)}, "e180": "x"}, "limit", "equations.e30"),
    ],
)
def test_a_bad_cell_names_the_cause_and_the_place(equations, words, key):
    with pytest.raises(InputError, match=words) as caught:
        make(equations)
    assert caught.value.key == key


def test_a_cell_that_adds_its_input_needs_equal_widths():
    with pytest.raises(InputError, match="must equal its input's"):
        graph(FIELDS, rnn=("recurrence", "x", {"cell": make({"h": "W @ prev.h + x"}), "size": 6}))


def test_two_stages_of_multiplies_and_no_user_text_in_the_kernels():
    equations = {
        "réinitialiser": "sigmoid(W @ x + Secret @ prev.h)",
        "h": "tanh(W @ x + V @ (réinitialiser * prev.h))",
    }
    rng, two_stage = np.random.default_rng(0), make(equations, matrices=["W", "Secret", "V"])
    nodes = graph(FIELDS, rnn=("recurrence", "x", {"cell": two_stage, "size": 20}))
    source = "".join(check(nodes, random_batch(FIELDS, rng, [3, 5]), rng).sources("rnn").values())
    assert "sigmoid(" in source and "Secret" not in source and "réinitialiser" not in source


def test_an_lstm_step_is_one_multiply_and_one_loop_whatever_its_size():
    rng = np.random.default_rng(0)
    networks = [
        check(
            graph(FIELDS, rnn=("recurrence", "x", {"cell": cell("lstm"), "size": size})),
            random_batch(FIELDS, rng, [3]),
            rng,
        )
        for size in (3, 64)
    ]
    kernels = networks[0].kernels()["rnn"]
    assert [kernels.count(name) for name in ("multiply", "fused_forward", "fused_backward")] == [4, 1, 1]  # two hoisted
    assert networks[0].sources("rnn") == networks[1].sources("rnn")
