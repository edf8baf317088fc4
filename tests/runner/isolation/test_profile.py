def test_profile_reports_each_node_and_its_source_on_request(run_cli, classifier):
    arguments = ["task=profile", *classifier(op="recurrence", cell="gru", size=3), "profile.repeats=1"]
    outcome = run_cli(*arguments)
    assert outcome.status == 0 and "GFLOP/s" in outcome.output and "def " not in outcome.output
    names = [line.split()[0] for line in outcome.output.splitlines() if line.strip()]
    assert {"embed", "middle", "mean", "logits", "loss"} <= set(names)
    assert outcome.result["metrics"]["profile/middle/backward_s"] > 0
    one = run_cli(*arguments, "node=middle", "profile.source=true")
    assert "# middle: " in one.output and "def " in one.output and "\nlogits" not in one.output
