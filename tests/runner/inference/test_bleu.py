import pytest

from runner.inference.metrics.sequences import Bleu

sacrebleu = pytest.importorskip("sacrebleu")


def bleu(targets, outputs):
    return Bleu(None).score(targets, outputs)


@pytest.mark.parametrize(
    "text", ["我们明天去图书馆。", "あしたは図書館に行きます。", "พรุ่งนี้ไปห้องสมุด", "你好", "good day"]
)
def test_an_identical_sentence_scores_one_in_any_script(text):
    assert bleu([text], [text]) == pytest.approx(1)


def test_chinese_scores_as_with_sacrebleus_own_tokeniser_for_it():
    targets = ["我们明天去图书馆看书。", "他在2024年买了一台 MacBook 电脑"]
    outputs = ["我们今天去图书馆看书。", "他在2024年卖了一台 MacBook"]
    expected = sacrebleu.corpus_bleu(outputs, [targets], tokenize="zh").score / 100
    assert 0.3 < expected < 0.9
    assert bleu(targets, outputs) == pytest.approx(expected)
