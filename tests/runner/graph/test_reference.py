import dataclasses

from ops.layers import OPS
from runner.base.plugins import plugin_of
from runner.graph.reference import reference
from tests.conftest import ROOT


def test_the_reference_is_up_to_date():
    assert (ROOT / "docs/ops.md").read_text() == reference(), "run: python -m runner.graph.reference > docs/ops.md"


def test_every_op_and_option_is_described():
    for op in (op for op in OPS.values() if plugin_of(op) is None):
        assert not op.__doc__.startswith(f"{op.__name__}("), f"{op.name} has only the docstring that dataclass makes"
        assert all(option.metadata.get("doc") for option in dataclasses.fields(op) if option.init), op.name
