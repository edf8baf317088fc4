def test_profile_reports_each_node_and_its_source_on_request(run_cli, classifier):
    arguments = ["task=profile", *classifier(op="recurrence", cell="gru", size=3), "profile.repeats=1"]
    outcome = run_cli(*arguments)
    assert outcome.status == 0 and "GFLOP/s" in outcome.output and "def " not in outcome.output
    names = [line.split()[0] for line in outcome.output.splitlines() if line.strip()]
    assert {"embed", "middle", "mean", "logits", "loss"} <= set(names)
    assert outcome.result["metrics"]["profile/middle/backward_s"] > 0
    one = run_cli(*arguments, "node=middle", "profile.source=true")
    assert "# middle: " in one.output and "def " in one.output and "\nlogits" not in one.output


def test_a_model_too_small_to_split_is_all_serial_and_a_large_one_is_not(run_cli, classifier):
    def shares(size):
        arguments = [*classifier(op="dense", size=size), "threads=2", "profile.repeats=1"]
        metrics = run_cli("task=profile", *arguments).result["metrics"]
        return metrics["profile/serial"], metrics["profile/waiting"]

    assert shares(2) == (1, 0)
    serial, waiting = shares(20_000)
    assert 0 < serial < 1 and 0 <= waiting <= 1 - serial
