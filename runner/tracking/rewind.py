"""Takes back the steps that a run abandons when it resumes from an earlier save with other settings."""

from runner.tracking import database, store
from runner.tracking.journal import Event
from runner.tracking.record import KEY_TAG, SUCCESSOR_TAG, TABLES_TAG, RunRecord

REWOUND_TAG = "mlflow.treadle.rewound"  # when it last happened, so that sending a journal again doesn't repeat it
STEPPED = "train/lr"  # only a step that ran has it: version 1 put its final figures one step further on


def rewind(record: RunRecord, address: str, event: Event) -> RunRecord:
    """The run to go on with. Its curves end at the event's step."""
    if int(record.read().data.tags.get(REWOUND_TAG, 0)) >= event["time"]:
        return record
    if not store.is_server(address):
        database.erase_points(address, record.run_id, event["step"])
    elif record.last_steps().get(STEPPED, 0) > event["step"]:
        record = _successor(record, event["step"])
    record.set_tags({REWOUND_TAG: str(event["time"])})
    return record


def _successor(old: RunRecord, step: int) -> RunRecord:
    """A server deletes no point, so a copy of the run up to `step` takes its place."""
    from mlflow.entities import Param

    client, run = old.client, old.read()
    info, tags = run.info, {key: value for key, value in run.data.tags.items() if key not in (KEY_TAG, TABLES_TAG)}
    new = RunRecord(client, client.create_run(info.experiment_id, info.start_time, tags, info.run_name).info.run_id)
    history = (point for key in run.data.metrics for point in client.get_metric_history(old.run_id, key))
    params = [Param(*pair) for pair in run.data.params.items()]
    client.log_batch(new.run_id, [point for point in history if point.step <= step], params)
    new.set_tags({KEY_TAG: run.data.tags.get(KEY_TAG, "")})
    old.set_tags({SUCCESSOR_TAG: new.run_id, KEY_TAG: "", "group": ""})
    old.describe(f"Its steps after {step} were abandoned. It goes on as the run {new.run_id}.")
    client.update_run(old.run_id, name=f"abandoned {info.run_name}"[:240])
    old.set_status("abandoned", info.end_time)
    return new
