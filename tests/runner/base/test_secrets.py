import pytest

from runner.base.secrets import scrub


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("http://ann:hunter2@127.0.0.1:5000/a", "http://127.0.0.1:5000/a"),
        ("postgresql+psycopg://ann:p@ss/w:rd@127.0.0.1/runs", "postgresql+psycopg://127.0.0.1/runs"),
        ("tracking.uri=https://a-token@127.0.0.1 seed=1", "tracking.uri=https://127.0.0.1 seed=1"),
        ("mysql://127.0.0.1/runs?user=ann&password=hunter2&x=1", "mysql://127.0.0.1/runs?user=ann&password=***&x=1"),
        ("sqlite:////home/ann@lab/mlflow.db", "sqlite:////home/ann@lab/mlflow.db"),
        ("http://127.0.0.1:5000/team@lab", "http://127.0.0.1:5000/team@lab"),
        ("W_i @ x + U_i @ prev.h", "W_i @ x + U_i @ prev.h"),
    ],
)
def test_uris_lose_their_credentials_and_nothing_else(text, expected):
    assert scrub(text) == expected


def test_secret_variables_are_hidden_at_any_depth(monkeypatch):
    monkeypatch.setenv("LAB_API_KEY", "abcdef123")
    monkeypatch.setenv("TOKENIZERS_PARALLELISM", "disabled")
    data = {"a": [{"b": "x-abcdef123"}], "c": "disabled", "d": 3, "e": None}
    assert scrub(data) == {"a": [{"b": "x-***"}], "c": "disabled", "d": 3, "e": None}
