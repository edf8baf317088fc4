import numpy as np
import pytest

from ops.network.network import Network
from ops.plan.structure import Batch, Layout
from runner.inference.model import Model
from runner.store.checkpoint import load_checkpoint


def sample(run, *args):
    return run("task=sample", "checkpoint=last", *args).output


def open_sampler(folder):
    checkpoint = load_checkpoint(folder)
    model = Model.restore(checkpoint)
    return model, model.sampler()


def whole_pass(model, ids):
    network = Network(model.graph.needed_for(["logits"]), model.parameters)
    network.forward(Batch({"chars": np.array(ids)}, {"example": Layout.flat(1), "chars": Layout.packed([len(ids)])}))
    scores = network.value("logits")
    scores[:, model.schema.fields["chars"].vocabulary.unknown] = -np.inf
    return scores


def test_a_trained_model_continues_the_prompt(run, project):
    run("+experiment=text", "trainer.epochs=8")
    assert "one two three four five.\n" in sample(run, "prompt=one tw", "length=18", "temperature=0")
    assert sample(run, "top_k=1", "temperature=9") == sample(run, "temperature=0")
    assert sample(run, "temperature=2") == sample(run, "temperature=2") != sample(run, "temperature=2", "seed=1")
    (project / "prompt.txt").write_text("é [b]one")
    output = sample(run, "prompt_file=prompt.txt", "length=300", "temperature=100", "output=out.txt")
    assert "'é', '[', 'b', ']', outside the model's vocabulary" in output
    text = (project / "out.txt").read_text()
    assert text.startswith("é [b]one") and len(text) == 308


def test_a_word_model_writes_words(run):
    run("+experiment=words", "trainer.epochs=20")
    assert "two three four five" in sample(run, "prompt=one two", "length=3", "temperature=0")


@pytest.mark.parametrize(
    "overrides",
    [
        (),
        (
            "batching=padded",
            "data.unit=line",
            "model.nodes.rnn={op: conv1d, input: embed, size: 8, kernel: 3, causal: true}",
        ),
    ],
)
def test_one_token_at_a_time_agrees_with_a_whole_pass(run, overrides):
    model, sampler = open_sampler(run("+experiment=text", "trainer.max_steps=10", *overrides).folder)
    prompt = sampler.vocabulary.encode("one two three " * 20)  # longer than one window
    ids = sampler.generate(prompt, 30, 0, None, 0)
    assert whole_pass(model, [*prompt, *ids[:-1]])[-30:].argmax(1).tolist() == ids


def test_draws_follow_the_tempered_top_k_softmax(run):
    model, sampler = open_sampler(run("+experiment=text", "trainer.max_steps=10").folder)
    prompt = sampler.vocabulary.encode("o")
    scores = whole_pass(model, prompt)[0]
    expected = np.where(scores >= np.sort(scores)[-4], np.exp(scores / 0.5), 0)
    draws = [sampler.generate(prompt, 1, 0.5, 4, seed)[0] for seed in range(2000)]
    seen = np.bincount(draws, minlength=len(scores)) / len(draws)
    assert np.count_nonzero(seen) <= 4
    np.testing.assert_allclose(seen, expected / expected.sum(), atol=0.04)


def test_a_tagger_cannot_be_sampled(run):
    run("+experiment=tags", "trainer.max_steps=1")
    assert "task=predict" in run("task=sample", "checkpoint=last", status=2).output


def test_an_output_never_replaces_the_prompt_file_or_the_model(run, project):
    model = run("+experiment=text", "trainer.max_steps=1").folder / "weights.safetensors"
    for task, output in (("sample", project / "text.txt"), ("sample", model), ("predict", model)):
        before = output.read_bytes()
        source = "prompt_file=text.txt" if task == "sample" else "prompt=one"
        run(f"task={task}", "checkpoint=last", source, f"output={output}", status=2)
        assert output.read_bytes() == before
