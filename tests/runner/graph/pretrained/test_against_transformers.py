import numpy as np
import pytest

from ops.base.errors import InputError
from runner.data.hub import ModelFiles
from runner.graph.library import Definitions
from runner.graph.pretrained.family import read_family
from tests.runner.graph.pretrained import tiny_models as tiny

torch = pytest.importorskip("torch")
transformers = pytest.importorskip("transformers")

BERT = {
    "hidden_size": tiny.WIDTH,
    "num_hidden_layers": 2,
    "num_attention_heads": 2,
    "intermediate_size": tiny.INNER,
    "max_position_embeddings": 40,
    "hidden_dropout_prob": 0.0,
    "attention_probs_dropout_prob": 0.0,
    "layer_norm_eps": 1e-3,
}
DISTILBERT = {"dim": tiny.WIDTH, "n_layers": 2, "n_heads": 2, "hidden_dim": tiny.INNER, "max_position_embeddings": 40}
GPT2 = {"n_embd": tiny.WIDTH, "n_layer": 2, "n_head": 2, "n_positions": 40, "layer_norm_epsilon": 1e-3}
# Each is saved with a head, as published models are.
FAMILIES = {
    "bert": ("AutoModelForPreTraining", None, BERT),
    "distilbert": ("AutoModelForMaskedLM", None, DISTILBERT | {"dropout": 0.0, "attention_dropout": 0.0}),
    "roberta": ("AutoModelForMaskedLM", ["<s>", "<pad>", "</s>", "<unk>", "<mask>"], BERT),
    "gpt2": (
        "AutoModelForCausalLM",
        ["<|endoftext|>"],
        GPT2 | {"resid_pdrop": 0.0, "embd_pdrop": 0.0, "attn_pdrop": 0.0},
    ),
}


def save_tiny(family, folder):
    kind, specials, options = FAMILIES[family]
    folder.mkdir()
    size = tiny.write_byte_pairs(folder, specials) if specials else tiny.write_word_pieces(folder)
    torch.manual_seed(0)
    model = getattr(transformers, kind).from_config(
        transformers.AutoConfig.for_model(family, vocab_size=size, **options)
    )
    with torch.no_grad():  # fresh biases are 0 and gains 1, which would hide a mix-up
        for parameter in model.parameters():
            parameter += 0.3 * torch.randn_like(parameter)
    model.save_pretrained(folder)
    return model.eval(), transformers.AutoTokenizer.from_pretrained(folder)


@pytest.mark.parametrize("family", FAMILIES)
def test_ids_hidden_states_and_gradients_agree(family, tmp_path):
    model, tokenizer = save_tiny(family, folder := tmp_path / family)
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
        for local, gradient in table.convert(name, parameter.grad.numpy()) if parameter.grad is not None else ():
            compared.add(own := f"encoder.{local}")
            assert np.allclose(parts[1][own].gradient(), gradient, atol=1e-4 * max(1, abs(gradient).max())), own
    assert compared == set(parts[1])


def test_gpt2_continues_alike_before_and_after_training(tmp_path, run):
    model, tokenizer = save_tiny("gpt2", tmp_path / "gpt2")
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
    name = "sentence-transformers/all-MiniLM-L6-v2"
    try:
        ModelFiles.find(name).path("model.safetensors")
    except InputError as error:
        pytest.skip(error.message)
    model, tokenizer = transformers.AutoModel.from_pretrained(name), transformers.AutoTokenizer.from_pretrained(name)
    texts = [*tiny.TEXTS, "A rather long sentence. " * 60]
    parts, rows = tiny.opened(name), tokenizer(texts)["input_ids"]
    assert tiny.ids_of(parts, texts) == rows
    with torch.no_grad():
        expected = torch.cat([model(torch.tensor([ids])).last_hidden_state[0] for ids in rows])
    assert np.allclose(tiny.hidden_states(parts, rows), expected, atol=1e-3, rtol=0)
