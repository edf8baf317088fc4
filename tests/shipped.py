"""The shipped experiments, each with the data that it needs."""

from pathlib import Path

import numpy as np
import pandas as pd

from runner.base.paths import list_configs

# Variants of others, and those that need a pretrained model, for which tests/runner/graph/pretrained has tiny ones.
LEFT_OUT = ("bench_", "search_", "sweep_", "finetune_", "embed_", "transformer_char_large")
NAMES = [name for name in list_configs("experiment") if not name.startswith(LEFT_OUT)]
SERIES = ["data.train=own.csv", "data.series=shop", "data.time=day"]
OWN_DATA = {
    "lstm_char": [],
    "mlp_digits": [],
    "tabular": ["data.train=own.csv"],
    "classify_text": ["data.train=own.csv"],
    "lstm_sentences": ["data.train=own.txt"],
    "long_table": [*SERIES, "data.ignore=[text]"],
    **dict.fromkeys(["forecast", "forecast_intervals"], [*SERIES, "data.target=sold", "data.horizon=3"]),
    **dict.fromkeys(
        ["lstm_listops", "treelstm_listops", "childsum_listops"], ["data.listops={train:200,valid:9,test:9}"]
    ),
}


def words_for(name, request):
    """Writes its files to the working directory, or skips if it needs the public data and there is none."""
    rows = np.arange(400)
    own = {"shop": rows // 40, "day": rows % 40, "sold": rows % 7 * 1.5, "label": np.where(rows % 80 < 40, "a", "b")}
    pd.DataFrame(own | {"text": np.where(rows % 3, "a fine day", "dull")}).to_csv("own.csv", index=False)
    Path("own.txt").write_text("a fine day\na dull day\n" * 20)
    data = OWN_DATA[name] if name in OWN_DATA else [f"data_root={request.getfixturevalue('data_root')}"]
    return [f"+experiment={name}", *data]
