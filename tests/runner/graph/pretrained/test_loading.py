import json
from types import SimpleNamespace

import huggingface_hub.constants
import huggingface_hub.errors
import ml_dtypes
import numpy as np
import pytest
from safetensors.numpy import save_file

from ops.base.errors import InputError
from runner.base.paths import SHIPPED
from runner.data.pretrained import hub
from tests.runner.graph.pretrained.tiny_models import WIDTH, bert_arrays, opened, write_bert

QUERY = "encoder.layer.1.attention.self.query.weight"


@pytest.fixture(autouse=True)
def offline(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(huggingface_hub.constants, "HF_HUB_OFFLINE", True)
    monkeypatch.setattr(huggingface_hub.constants, "HF_HUB_CACHE", str(tmp_path / "cache"))
    hub._download.cache_clear()
    yield
    hub._download.cache_clear()


def query(name, **keys):
    return opened(name, **keys)[1]["encoder.layers.1.attend.W_q"].get()


def without(name):
    return {key: array for key, array in bert_arrays().items() if key != name}


@pytest.mark.parametrize(
    ("arrays", "config", "message"),
    [
        (None, {"model_type": "mpnet"}, "no family 'mpnet'.*conf/family/mpnet.yaml"),
        (None, {"position_embedding_type": "relative_key"}, "position_embedding_type: 'relative_key'"),
        (None, {"is_decoder": True}, "is_decoder: True"),
        (None, {"hidden_act": "mish"}, "hidden_act: 'mish'"),
        (None, {"auto_map": {"AutoModel": "own.Model"}}, "auto_map.*never run"),
        (None, {"vocab_size": 9}, "vocab_size is 9"),
        (None, {"num_hidden_layers": 1}, r"encoder.layer.1.\S+ is left over"),
        (None, {"intermediate_size": 21}, r"intermediate.dense.bias.*\[20\].*\[21\]"),
        (without(QUERY), {}, f"missing.*{QUERY}"),
        (bert_arrays() | {"encoder.extra": np.ones(2, np.float32)}, {}, "encoder.extra is left over"),
        (bert_arrays() | {f"bert.{QUERY}": np.ones((WIDTH, WIDTH), np.float32)}, {}, "already set"),
        (bert_arrays() | {QUERY: np.full((WIDTH, WIDTH), np.nan, np.float32)}, {}, f"{QUERY} must hold finite"),
    ],
)
def test_what_the_block_cannot_honour_is_named(arrays, config, message):
    with pytest.raises(InputError, match=message):
        opened(write_bert("model", arrays, **config))


@pytest.mark.parametrize(
    ("file", "content", "message"),
    [
        ("model.safetensors", None, "no model.safetensors.*pickles"),
        ("model.safetensors", "version https://git-lfs", "model.safetensors is damaged"),
        ("config.json", None, "no config.json"),
        ("config.json", "{", "config.json is not valid JSON"),
        ("vocab.txt", None, "has no tokenizer"),
        ("tokenizer.json", "{}", "tokenizer of model can't be read"),
    ],
)
def test_a_missing_or_damaged_file_is_named(file, content, message):
    path = write_bert("model") / file
    path.unlink() if content is None else path.write_text(content)
    with pytest.raises(InputError, match=message):
        opened("model")


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        ({"revision": "v2"}, "folder, which has no revisions"),
        ({"max_tokens": 25}, "from 1 to 24"),
        ({"max_tokens": 2}, "at least 3"),
        ({"frozen": 3}, "has 2 layers"),
        ({"lr_decay": 0}, "above 0"),
        ({"frozn": True}, "Did you mean 'frozen'"),
        ({"input": "txt"}, "Did you mean 'text'"),
        ({"embed": {"init": "normal"}}, "takes no `init`"),
        ({"head": "sequense"}, "Did you mean 'sequence'"),
        ({"head": "sequence"}, "missing.*classifier.bias.*give 'head' a `size`"),
        ({"more": {"h": {"pretrained": "model", "head": "token", "input": "encoder"}}}, "must name the node"),
        ({"prompt": "query"}, "no prompt named 'query'"),
        ({"pretrained": "./absent"}, "not a folder"),
    ],
)
def test_a_wrong_key_is_named(keys, message):
    with pytest.raises(InputError, match=message):
        opened(write_bert("model"), **keys)


def cached(tmp_path, revision="main", commit="0" * 40):
    """Return the folder of a commit of someone/tiny in the cache."""
    home = tmp_path / "cache/models--someone--tiny"
    (home / "refs").mkdir(parents=True, exist_ok=True)
    (home / "refs" / revision).write_text(commit)
    return home / "snapshots" / commit


def test_old_names_shards_and_short_floats_load_from_the_cache(tmp_path):
    arrays = bert_arrays()
    old = {
        f"bert.{name}".replace("Norm.weight", "Norm.gamma").replace("Norm.bias", "Norm.beta"): array
        for name, array in arrays.items()
    }
    folder = write_bert(cached(tmp_path))
    (folder / "model.safetensors").unlink()
    shards = {name: "a.safetensors" if "layer.1" in name else "b.safetensors" for name in old}
    for file, kind in {"a.safetensors": ml_dtypes.bfloat16, "b.safetensors": np.float16}.items():
        save_file({name: old[name].astype(kind) for name in old if shards[name] == file}, folder / file)
    (folder / "model.safetensors.index.json").write_text(json.dumps({"weight_map": shards}))
    assert np.array_equal(query("someone/tiny"), arrays[QUERY].astype(ml_dtypes.bfloat16).astype(np.float32))
    (folder / "b.safetensors").unlink()
    with pytest.raises(InputError, match="b.safetensors is not in the cache"):
        opened("someone/tiny")


@pytest.mark.parametrize("status", [404, 503])
def test_only_a_404_means_that_a_model_lacks_a_file(status, tmp_path, monkeypatch):
    def download(name, file, revision):
        cause = OSError(f"status {status}")
        cause.response = SimpleNamespace(status_code=status)
        raise huggingface_hub.errors.LocalEntryNotFoundError("no such file here") from cause

    write_bert(cached(tmp_path))
    files = hub.ModelFiles.find("someone/tiny")
    with monkeypatch.context() as patch:
        patch.setattr(huggingface_hub, "hf_hub_download", download)
        if status == 404:
            assert files.path("modules.json") is None
        else:
            with pytest.raises(InputError, match="status 503"):
                files.path("modules.json")
    hub._download.cache_clear()
    assert files.is_unknown("modules.json") == (status == 503)  # offline, the cache remembers the 404


def test_a_family_is_added_with_yaml_alone(tmp_path):
    arrays = {name.replace("encoder.layer", "tower"): array for name, array in bert_arrays().items()}
    write_bert("model", arrays, model_type="tower")
    (tmp_path / "conf/family").mkdir(parents=True)
    table = (SHIPPED / "conf/family/bert.yaml").read_text().replace("encoder.layer", "tower")
    (tmp_path / "conf/family/tower.yaml").write_text(table)
    assert np.array_equal(query("model"), bert_arrays()[QUERY])
    (tmp_path / "conf/family/tower.yaml").write_text("like: bert\nrename: {tower.*: encoder.layer.*}")
    assert np.array_equal(query("model"), bert_arrays()[QUERY])
    (tmp_path / "conf/family/tower.yaml").write_text("like: bert\nrenames: {}")
    with pytest.raises(InputError, match="tower.yaml:2: .*Did you mean 'rename'"):
        opened("model")


def test_with_no_network_the_cache_serves_each_revision(tmp_path):
    with pytest.raises(InputError, match="can't get someone/tiny from Hugging Face.*not in the cache"):
        opened("someone/tiny")
    for seed, revision in enumerate(["main", "v2"]):
        write_bert(cached(tmp_path, revision, str(seed) * 40), bert_arrays(seed))
    assert np.array_equal(query("someone/tiny"), bert_arrays(0)[QUERY])
    assert np.array_equal(query("someone/tiny", revision="v2"), bert_arrays(1)[QUERY])
    assert opened("someone/tiny", revision="v2")[0].blocks["encoder"].args["commit"] == "1" * 40
