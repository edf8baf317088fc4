import pytest

SMALL = ("+experiment=lstm_char", "task=graph", "tracking.enabled=false")


def test_it_prints_a_table_and_writes_a_picture(run_cli):
    outcome = run_cli(*SMALL, "model.nodes.rnn.size=7")
    assert outcome.status == 0, outcome.output
    assert "recurrence(lstm, size=7)" in outcome.output and "trainable" in outcome.output
    assert b"<svg" in (outcome.folder / "graph.svg").read_bytes()


@pytest.mark.parametrize(("name", "start"), [("a.PNG", b"\x89PNG"), ("b/a.dot", b"digraph"), ("a.mmd", b"flowchart")])
def test_the_suffix_sets_the_format(run_cli, tmp_path, name, start):
    assert run_cli(*SMALL, f"output={name}").status == 0
    assert (tmp_path / name).read_bytes().startswith(start)


@pytest.mark.parametrize("arguments", [["output=a.jpg"], ["output=a.png", "graph.format=svg"], ["graph.unroll=99"]])
def test_bad_options(run_cli, arguments):
    outcome = run_cli(*SMALL, *arguments)
    assert outcome.status == 2 and "Traceback" not in outcome.output


def test_a_mistake_is_reported_with_its_file_and_line(run_cli, tmp_path):
    (tmp_path / "conf/model").mkdir(parents=True)
    lines = ["nodes:", "  rnn: {op: embedding, input: chars, size: 4}", "  logits: {op: dense, input: rn, size: 3}"]
    (tmp_path / "conf/model/mine.yaml").write_text("\n".join(lines))
    outcome = run_cli("task=graph", "model=mine")
    assert outcome.status == 2
    assert "mine.yaml:3: node 'logits' reads 'rn', which doesn't exist. Did you mean 'rnn'?" in outcome.output
