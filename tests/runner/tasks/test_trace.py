import numpy as np
import pytest

from runner.picture.trace import draw_trace, most_variable_units
from runner.tracking.figures import figure_svg

TRAIN = ("+experiment=lstm_char", "model.nodes.rnn.size=7", "trainer.max_steps=1", "tracking.enabled=false")
TRACE = ("task=trace", "checkpoint=last", "prompt=a gate", "tracking.enabled=false")


@pytest.mark.slow
def test_it_draws_an_equation_of_a_trained_model(run_cli, tmp_path):
    assert run_cli(*TRAIN).status == 0
    outcome = run_cli(*TRACE, "node=rnn.f", "trace.units=[0,6]", "output=f.svg")
    assert outcome.status == 0, outcome.output
    assert "rnn.f: 2 of its 7 units" in (tmp_path / "f.svg").read_text()
    for mistake, words in [("node=rnn.ff", "Did you mean 'rnn.f'"), ("node=chars", "Name a node")]:
        outcome = run_cli(*TRACE, mistake)
        assert outcome.status == 2 and words in outcome.output


def test_tokens_stay_text_and_the_liveliest_units_are_shown():
    values = np.array([[1, 0, 5, np.nan], [1, 1, -5, 0.0]] * 20)
    assert (units := most_variable_units(values, 2)) == [1, 2]
    picture = figure_svg(lambda figure: draw_trace(figure, "rnn.f", ["$<b>$", "a b\n"] * 20, values, units)).decode()
    assert picture.count("$&lt;b&gt;$") == picture.count("a·b¶") == 20
