import json

import numpy as np
import pytest

from benchmarks.pretrained import vectors
from ops.base.errors import InputError
from runner.data.pretrained.hub import ModelFiles
from runner.graph.library import Definitions
from runner.graph.pretrained.family import read_family
from tests.runner.graph.pretrained import tiny_models as tiny
from tests.runner.graph.pretrained.published import FAMILIES, ROPE, logits, save_model, torch, transformers

ENCODERS = ("bert", "distilbert", "roberta")
TASKS = {"sequence": "ForSequenceClassification", "token": "ForTokenClassification"}
TASKS |= {"masked": "ForMaskedLM", "language": "ForCausalLM"}


@pytest.mark.parametrize("family", FAMILIES)
def test_ids_hidden_states_and_gradients_agree(family, tmp_path):
    folder = tmp_path / family
    task = "ForPreTraining" if family == "bert" else "ForMaskedLM" if family in ENCODERS else "ForCausalLM"
    model, tokenizer = save_model(family, folder, task)
    rows = tokenizer(tiny.TEXTS)["input_ids"]
    assert tiny.ids_of(tiny.opened(folder), tiny.TEXTS) == rows  # from the vocabulary's own files
    tokenizer.save_pretrained(folder)
    assert (folder / "tokenizer.json").exists()
    assert tiny.ids_of(parts := tiny.opened(folder), tiny.TEXTS) == rows

    expected = torch.cat([model.base_model(torch.tensor([ids])).last_hidden_state[0] for ids in rows])
    network, path = tiny.network_on(parts, rows, training=True)
    assert np.allclose(network.value(path), expected.detach(), atol=1e-4)

    expected.backward(above := torch.randn_like(expected))
    network.backward({path: above.numpy()})
    table, compared = read_family(family, Definitions()), set()
    for name, parameter in model.base_model.named_parameters():
        for local, gradient in table.convert(name, parameter.grad.numpy(), table) if parameter.grad is not None else ():
            compared.add(own := f"encoder.{local}")
            assert np.allclose(parts[1][own].gradient(), gradient, atol=1e-4 * max(1, abs(gradient).max())), own
    assert compared == set(parts[1])


@pytest.mark.parametrize(
    ("family", "head"),
    [(family, head) for family in FAMILIES if family != "qwen2" for head in read_family(family, Definitions()).heads],
)
def test_each_head_gives_the_same_scores(family, head, tmp_path):
    model, tokenizer = save_model(family, tmp_path / "model", TASKS[head], num_labels=3)
    parts = tiny.opened(tmp_path / "model", head=head)
    network, _ = tiny.network_on(parts, tiny.ids_of(parts, tiny.TEXTS))
    expected = np.vstack([logits(model, tokenizer, text) for text in tiny.TEXTS])
    assert np.allclose(network.value(parts[0].resolve("head")), expected, atol=1e-4)


def test_an_output_layer_of_its_own_is_not_replaced_by_the_embeddings(tmp_path):
    save_model("llama", tmp_path / "model", "ForCausalLM")
    tied = {"op": "dense", "input": "encoder", "size": "text.classes", "bias": False, "share": "encoder.embed"}
    with pytest.raises(InputError, match="weights of its own.*head: language"):
        tiny.opened(tmp_path / "model", {"logits": tied})


@pytest.mark.parametrize("scaling", [{"rope_type": "yarn", "factor": 4.0}, {"type": "linear", "factor": 2.0}])
def test_other_kinds_of_rotary_scaling_are_refused(scaling, tmp_path):
    tiny.write_bert(tmp_path, model_type="llama", rope_scaling=scaling)
    with pytest.raises(InputError, match="rope_scaling.*'default' or 'llama3'"):
        tiny.opened(tmp_path)


def with_config(folder, changes):
    path = folder / "config.json"
    path.write_text(json.dumps(json.loads(path.read_text()) | changes))


@pytest.mark.parametrize(
    "changes", [{"rope_parameters": ROPE | {"rope_type": "default"}}, {"rope_parameters": None, "rope_scaling": ROPE}]
)
def test_rotary_settings_are_read_wherever_transformers_reads_them(changes, tmp_path):
    _, tokenizer = save_model("llama", tmp_path / "model", "ForCausalLM")
    with_config(tmp_path / "model", changes)
    model = transformers.AutoModelForCausalLM.from_pretrained(tmp_path / "model")
    parts = tiny.opened(tmp_path / "model", head="language")
    network, _ = tiny.network_on(parts, tiny.ids_of(parts, tiny.TEXTS[2:3]))
    assert np.allclose(network.value(parts[0].resolve("head")), logits(model, tokenizer, tiny.TEXTS[2]), atol=1e-4)


@pytest.mark.parametrize(
    ("family", "head", "changes", "message"),
    [
        ("llama", "language", {"tie_word_embeddings": True}, "ties lm_head.weight to the embeddings"),
        ("bert", "masked", {}, "already set scores.bias"),
        ("roberta", "masked", {}, "already set scores.bias"),
        ("llama", "language", {"rope_parameters": {"type": "linear", "factor": 2.0}}, "rope_parameters.type"),
        ("llama", "language", {"is_causal": False}, "is_causal"),
        ("gpt2", "language", {"is_causal": False}, "is_causal"),
        ("bert", "masked", {"is_causal": True}, "is_causal"),
    ],
)
def test_a_model_that_would_give_other_scores_is_refused(family, head, changes, message, tmp_path):
    save_model(family, tmp_path / "model", TASKS[head], tie_word_embeddings=False)
    with_config(tmp_path / "model", changes)
    with pytest.raises(InputError, match=message):
        tiny.opened(tmp_path / "model", head=head)


def test_gpt2_continues_alike_before_and_after_training(tmp_path, run):
    model, tokenizer = save_model("gpt2", tmp_path / "gpt2", "ForCausalLM")
    prompt = tokenizer("A good", return_tensors="pt")
    expected = tokenizer.decode(model.generate(**prompt, max_new_tokens=12, do_sample=False, eos_token_id=None)[0])
    experiment = ("+experiment=finetune_gpt2", "model.nodes.gpt.pretrained=gpt2")
    sample = ("task=sample", "prompt=A good", "temperature=0", "length=12")
    run(*experiment, *sample, "output=before.txt")
    assert (tmp_path / "before.txt").read_bytes().decode() == expected

    (tmp_path / "film.txt").write_text("A good film! " * 200)
    tuning = ("data=text", "data.train=film.txt", "batching.steps=16", "optimizer.lr=0.03", "trainer.max_steps=60")
    trained = run(*experiment, *tuning, "tracking.enabled=false")
    run(f"checkpoint={trained.folder}", *sample, "output=after.txt")
    assert (tmp_path / "after.txt").read_text().startswith("A good film!") and "film" not in expected


@pytest.mark.slow
def test_a_published_model_agrees():
    pytest.importorskip("sentence_transformers")
    name = "sentence-transformers/all-MiniLM-L6-v2"
    try:
        ModelFiles.find(name).path("model.safetensors")
    except InputError as error:
        pytest.skip(error.message)
    ours, theirs = vectors(name)  # one of the texts is past the limit that only its sentence-transformers files give
    assert np.allclose(ours, theirs, atol=1e-3, rtol=0)
