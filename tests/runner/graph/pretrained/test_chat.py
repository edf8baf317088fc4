import json
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import treadle
from ops.base.errors import InputError
from runner.data.pretrained.hub import ModelFiles
from runner.data.pretrained.model_tokenizer import read_tokenizer
from runner.fields.chat_template import ChatTemplate
from tests.runner.graph.pretrained import tiny_models as tiny

CHAT = ("+experiment=finetune_chat", "model.nodes.lm.pretrained=model", "tracking.enabled=false")
TURNS = [("system", "be good"), ("user", "a film"), ("assistant", "bad"), ("user", "bad"), ("assistant", "New York")]
MESSAGES = [{"role": role, "content": content} for role, content in TURNS]
# As Qwen3's does, it writes the last answer in another way than the earlier ones.
THINKING = tiny.CHATML.replace(
    "turn.content", "('<think>' if loop.last and turn.role == 'assistant' else '') + turn.content"
)


@pytest.fixture(autouse=True)
def model(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    tiny.write_llama("model")


def template_of(text, **changes):
    return ChatTemplate(replace(read_tokenizer(ModelFiles("model")), chat_template=text, **changes))


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        (tiny.CHATML, "bad<|im_end|>New York<|im_end|>"),
        (THINKING, "bad<|im_end|><think>New York<|im_end|>"),
        ("{% generation %}" + tiny.CHATML + "{% endgeneration %}", "bad<|im_end|>New York<|im_end|>"),
        (None, "bad<|endoftext|>New York<|endoftext|>"),
    ],
)
def test_only_the_answers_and_their_end_tokens_are_targets(text, expected):
    template = template_of(text, stop_ids=[0])
    ids, places = template.with_answers(MESSAGES)
    assert template.tokenizer.decode([ids[place] for place in places]) == expected
    assert ids[places[-1]] in template.stop_ids


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("{{ messages.__class__.__mro__ }}", "unsafe"),
        ("{{ messages.append(1) }}", "unsafe"),
        ("{{ strftime_now.__globals__.keys() }}", "unsafe"),
        ("{{ ('{0.__globals__.keys}' | attr('format'))(raise_exception) }}", "unsafe"),
        ("{% include 'config.json' %}", "no loader"),
        ("{{ raise_exception('roles must alternate') }}", "roles must alternate"),
        ("{% if %}", "can't be read"),
    ],
)
def test_a_template_stays_in_its_sandbox_and_its_refusals_are_passed_on(text, message):
    with pytest.raises(InputError, match=message):
        template_of(text).prompt(MESSAGES)


def test_loss_and_greedy_answers_are_those_of_transformers(run):
    torch, transformers = pytest.importorskip("torch"), pytest.importorskip("transformers")
    theirs = transformers.AutoModelForCausalLM.from_pretrained("model")
    tokenizer = transformers.AutoTokenizer.from_pretrained("model")

    def ids_of(messages, prompting):
        return tokenizer.apply_chat_template(messages, add_generation_prompt=prompting, return_dict=False)

    Path("talks.jsonl").write_text("".join(json.dumps({"messages": MESSAGES[at:]}) + "\n" for at in (0, 3)))
    losses = []
    for first, answer in [(0, 2), (0, 4), (3, 4)]:
        ids = torch.tensor(ids_of(MESSAGES[first : answer + 1], False)[:-1])  # less the new line after the end token
        each = torch.nn.functional.cross_entropy(theirs(ids[None]).logits[0, :-1], ids[1:], reduction="none")
        losses += each[len(ids_of(MESSAGES[first:answer], True)) - 1 :].tolist()
    scores = run(*CHAT, "task=evaluate", "input=talks.jsonl").result["metrics"]
    assert scores["test/loss"] == pytest.approx(np.mean(losses), abs=1e-4)

    prompts = [ids_of(MESSAGES[first:4], True) for first in (0, 3)]
    written = [theirs.generate(torch.tensor([ids]), max_new_tokens=9)[0, len(ids) :].tolist() for ids in prompts]
    Path("model/generation_config.json").write_text(json.dumps({"eos_token_id": [2, stop := written[0][5]]}))
    expected = [tokenizer.decode(ids[: ids.index(stop) if stop in ids else None], True) for ids in written]
    run(*CHAT, "task=predict", "input=talks.jsonl", "max_length=9", "output=out.jsonl")
    assert [json.loads(line)["answer"] for line in Path("out.jsonl").read_text().splitlines()] == expected


def test_it_learns_to_answer_and_to_stop(run):
    pd.DataFrame({"q": ["a film", "York"] * 4, "a": ["good", "bad film"] * 4}).to_csv("qa.csv", index=False)
    columns = ("data.train=qa.csv", "data.valid=qa.csv", "data.prompt=q", "data.answer=a")
    trained = run(*CHAT, *columns, "model.nodes.lm.adapter=null", "optimizer.lr=0.03", "trainer.max_steps=150")
    model = treadle.load(trained.folder)
    assert list(model.predict(["York", "a film"])["answer"]) == ["bad film", "good"]
    assert list(model.predict(pd.DataFrame({"q": ["York"]}))["answer"]) == ["bad film"]
    assert model.sample("York", temperature=0.1) == "bad film"
    for keys in (["temperature=0.1"], ["temperature=0", "beam=3"]):
        run("task=sample", f"checkpoint={trained.folder}", "prompt=York", "output=out.txt", *keys)
        assert Path("out.txt").read_text() == "bad film"


def test_a_conversation_whose_answer_is_past_the_limit_is_counted(run):
    pd.DataFrame({"prompt": ["a", "York " * 40], "answer": "good"}).to_csv("qa.csv", index=False)
    keys = ("data.train=qa.csv", "data.fields.chat.longest=30", "batching.size=1", "trainer.max_steps=2")
    assert "1 of 2 texts of 'chat' have more than 30 tokens" in run(*CHAT, *keys).output


@pytest.mark.parametrize(
    ("row", "message"),
    [
        ({"question": "a", "answer": "b"}, "Set data.prompt=COLUMN and data.answer=COLUMN"),
        ({"messages": [{"from": "human", "value": "a"}]}, "talks.jsonl:1: each message needs"),
        ({"messages": [{"role": "user", "content": [{"type": "image"}]}]}, "talks.jsonl:1: the content"),
        ({"messages": "a"}, "talks.jsonl:1: its messages are not a list"),
    ],
)
def test_a_file_that_holds_no_conversations_is_refused(run, row, message):
    Path("talks.jsonl").write_text(json.dumps(row))
    assert message in run(*CHAT, "data.train=talks.jsonl", status=2).output


def test_a_plain_language_model_stops_at_its_end_token(run):
    sample = ("+experiment=finetune_gpt2", "model.nodes.gpt.pretrained=model", "task=sample", "prompt=A", "length=9")
    size = json.loads(Path("model/config.json").read_text())["vocab_size"]
    assert run(*sample).output.split("\n")[-2] != "A"
    Path("model/generation_config.json").write_text(json.dumps({"eos_token_id": list(range(size))}))
    for keys in ([], ["temperature=0", "beam=2"]):
        run(*sample, *keys, "output=out.txt")
        assert Path("out.txt").read_text() == "A"
