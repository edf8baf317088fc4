"""What rank 0 does with a run that is set up: it trains, scores, shows and logs."""

from ops.base.errors import RunError
from runner.base.console import say, warn
from runner.base.process.interrupts import Stopped, deferred_signals
from runner.base.yaml_files import to_yaml
from runner.graph.ensemble import member_graph
from runner.graph.optimizers import DEFINITION
from runner.inference.evaluation import Evaluation
from runner.inference.importance import shuffled_field
from runner.inference.metrics import metric_named
from runner.jobs.job import Job
from runner.jobs.pruning import Pruner
from runner.jobs.reporting import artifacts, summary
from runner.jobs.reporting.callbacks import ProgressDisplay, RefitLogger, Samples, TrainLogger, Uploads
from runner.jobs.reporting.diagnostics import Diagnostics
from runner.jobs.reporting.display import open_display
from runner.jobs.reporting.importance import Importance
from runner.jobs.reporting.tracked import log_dataset
from runner.jobs.stages import DEFINITIONS
from runner.jobs.training_setup import Training
from runner.picture.labels import parameter_count
from runner.store.folder import RunFolder
from runner.store.results import Result, write_json
from runner.tracking.links import MONITOR_TAG, monitor_tag
from runner.tracking.tracker import Tracker
from runner.training.callback import Callback, EarlyStopping, named_callbacks
from runner.training.loop import Trainer

SAMPLE_LENGTH = 400
TRAFFIC = "traffic.json"


def prepare(job: Job, training: Training, folder: RunFolder, tracker: Tracker) -> None:
    """Say what is to be trained, choose the callbacks, and compile. Nothing is logged yet."""
    trainer = training.trainer
    trainer.callbacks += callbacks_for(job, trainer, folder, tracker)
    if trainer.evaluator and shuffled_field(trainer.model.graph, trainer.model.schema):
        trainer.callbacks.append(Importance(trainer.evaluator, job))
    if training.refit:
        training.refit.callbacks.extend([RefitLogger(tracker), Uploads(tracker, folder)])

    def run_id() -> str | None:
        tracker.ready()
        return tracker.run_id

    trainer.saver.run_id = run_id
    _introduce(job, training)
    trainer.prepare()


def callbacks_for(job: Job, trainer: Trainer, folder: RunFolder, tracker: Tracker) -> list[Callback]:
    samples = [Samples(trainer.model, tracker)] if trainer.model.can_sample else []
    own = [TrainLogger(tracker, folder), Diagnostics(tracker, folder.path), *samples, Uploads(tracker, folder)]
    return [*own, *job.callbacks, *named_callbacks(job.config.trainer.callbacks)]


def train(job: Job, result: Result, training: Training, folder: RunFolder, tracker: Tracker) -> None:
    trainer = training.trainer
    model = trainer.model
    _log_setup(job, training, folder, tracker)
    try:
        evaluations = _train_and_score(job, result, training, tracker)
    except Stopped:
        result.status = "interrupted"
        say(f"Stopped, and saved after step {result.steps}. Continue with: {summary.resume_command(job)}")
        return
    except RunError:  # blame may have written a config
        artifacts.log_isolation_configs(tracker, model, None, folder.path)
        raise
    if any(isinstance(each, Pruner) and each.has_pruned for each in job.callbacks):
        result.status = "pruned"
        result.error = trainer.progress.stop_reason
        return
    _report(job, result, training, evaluations, tracker)
    for samples in (each for each in trainer.callbacks if isinstance(each, Samples)):
        sample = samples.sampler.continue_text("", SAMPLE_LENGTH, temperature=0.8, seed=job.config.seed)
        tracker.text("samples/best.txt", sample)
        say(f"\nA sample:\n{sample.strip()}")
    result.status = "finished"
    summary.print_next_commands(job, model, tracker.link(), _more_training(trainer))
    if tracker.active:
        batch = next(trainer.members[0].batcher.epoch(0))
        held_out = training.evaluator.batchers.get("valid")
        shown = next(held_out.epoch(0), batch) if held_out else batch
        trainer.members.clear()  # and their memory
        if not job.sweep:
            artifacts.log_attention_maps(tracker, model.first_member(), shown)
        artifacts.log_isolation_configs(tracker, model.first_member(), batch, folder.path)


def _train_and_score(job: Job, result: Result, training: Training, tracker: Tracker) -> list[Evaluation]:
    trainer = training.trainer
    with deferred_signals(job.ranks.any) as stop, open_display() as display:
        trainer.callbacks.insert(0, ProgressDisplay(display))
        if training.refit:
            training.refit.callbacks.append(ProgressDisplay(display))
        try:
            trainer.train(stop)
        finally:
            result.steps = trainer.step
            result.items_per_s = trainer.progress.items_per_s
            result.metrics = trainer.train_losses()
        if why := trainer.divergence():
            tracker.tags({"diverged": why})
            warn(why)
        if why := _why_early(trainer):
            say(f"Stopped early: {why}.")
        evaluations = training.finish(stop)
    stop.check()  # a sweep must hear of a signal, however late it came
    return evaluations


def _why_early(trainer: Trainer) -> str | None:
    progress = trainer.progress
    if progress.end_reason == EarlyStopping.REASON and not progress.stop_reason:
        return f"{progress.stale} {EarlyStopping.REASON}"
    out_of_time = "the time is up (trainer.max_seconds)" if trainer.pacing.is_out_of_time() else None
    return progress.stop_reason or progress.end_reason or out_of_time


def _log_setup(job: Job, training: Training, folder: RunFolder, tracker: Tracker) -> None:
    if not tracker.active:
        return
    model = training.trainer.model
    stored = model.config or {}
    # Equations would swamp any comparison of runs. They are in config.yaml and the picture.
    nodes = {key: part for key, part in stored["model"].items() if key != "cells"}
    optimizer = {key: part for key, part in stored["optimizer"].items() if key not in DEFINITION}
    shown = stored | {"model": nodes, "optimizer": optimizer | stored["optimizer"]["options"]}
    if stored.get("stages"):
        shown["stages"] = {
            name: stage and {key: value for key, value in stage.items() if key != DEFINITIONS}
            for name, stage in stored["stages"].items()
        }
    tracker.params(shown, typed=job.swept)
    if not (job.run_name or job.config.resume):
        tracker.name_by_differences(job.config.name, job.command[1:])
    tracker.provenance(job.command, training.dataset.fingerprint)
    _tag_monitor(training.trainer, tracker)
    tracker.tags({"ranks": job.ranks.count if job.ranks.count > 1 else None})
    log_dataset(tracker, job.config.data, training.dataset.fingerprint, "train")
    tracker.text("config.yaml", to_yaml(stored))
    if picture := artifacts.graph_picture(model.first_member()):
        tracker.bytes("graph.svg", picture)
    artifacts.log_checkpoint(tracker, folder)


def _tag_monitor(trainer: Trainer, tracker: Tracker) -> None:
    if trainer.evaluator:
        monitor = trainer.monitor
        tracker.tags({MONITOR_TAG: monitor_tag(f"valid/{monitor}", metric_named(monitor).higher_is_better)})


def _report(job: Job, result: Result, training: Training, evaluations: list[Evaluation], tracker: Tracker) -> None:
    trainer = training.trainer
    for evaluation in evaluations:
        result.metrics |= evaluation.checked_metrics()
    result.objective_name = f"valid/{trainer.monitor}"
    result.objective = result.metrics.get(result.objective_name)
    result.maximise = metric_named(trainer.monitor).higher_is_better
    if trainer.monitor != job.config.trainer.monitor or len(trainer.stages) > 1:
        _tag_monitor(trainer, tracker)
    tracker.final_scores(result.metrics, result.steps)
    tracker.metrics({"items_per_s": result.items_per_s}, result.steps)
    say(f"\nTrained for {result.steps:,} steps, at {result.items_per_s:,.0f} items/s.")
    _report_traffic(job, trainer)
    summary.print_scores(result.metrics, trainer.model)
    for importance in (each for each in trainer.callbacks if isinstance(each, Importance)):
        importance.print()
        importance.log(tracker)
    if evaluations:
        artifacts.log_review(tracker, trainer.model, training.dataset, evaluations[0], brief=bool(job.sweep))


def _report_traffic(job: Job, trainer: Trainer) -> None:
    sums = trainer.members[0].network.gradient_sum
    if sums is None or not sums.traffic.steps:
        return
    traffic = sums.traffic
    write_json(job.folder / TRAFFIC, {"ranks": sums.ranks.count, **vars(traffic)})
    size = (traffic.dense_bytes + traffic.row_bytes) / traffic.steps
    wait = traffic.seconds / traffic.steps
    say(f"In each step the ranks added up {size / 1e6:,.2f} MB, and rank 0 waited {1e3 * wait:,.1f} ms for it.")


def _introduce(job: Job, training: Training) -> None:
    config = job.config
    trainer = training.trainer
    member = trainer.members[0]
    parameters = parameter_count(member.network.nodes.values(), trained_only=True)
    others = parameter_count(member_graph(trainer.model.graph).nodes.values()) - parameters
    members = f"{len(trainer.members)} members of " if len(trainer.members) > 1 else ""
    fixed = f" ({others:,} more stay fixed)" if others else ""
    counts = {split: f"{examples.count:,} {split}" for split, examples in training.dataset.splits.items()}
    if trainer.progress.folds:
        counts["valid"] = f"validated in {len(trainer.members)} folds"
    source = f"{config.data.train or config.data.name} (examples: {', '.join(counts.values())})"
    each = f" on each of {job.ranks.count} ranks" if job.ranks.count > 1 else ""
    say(f"Training {members}{parameters:,} parameters{fixed} on {source}, threads={config.threads}{each}.")
    for key in ("patience", "refit"):
        if getattr(config.trainer, key) and "valid" not in counts:
            warn(f"there is no validation split, so trainer.{key} has no effect.")
    targets = [trainer.model.schema.fields.get(head.target) for head in training.evaluator.heads]
    for labels in (field.vocabulary.entries for field in targets if field and field.vocabulary):
        if len(labels) == 1:
            warn(f"every training label is {labels[0]!r}, so there is nothing to learn. Is the column right?")
    is_text = any(field and field.next_of for field in targets)
    if is_text and member.batcher.examples.count == 1 and not member.batcher.strategy.cuts_sequences:
        warn("the text is one example, so an epoch is one step. Use batching=stateful, or data.unit=line.")
    if config.batching.show:
        say(member.batcher.table(next(member.batcher.epoch(0))))
    if config.resume and trainer.step:
        say(f"Resuming after step {trainer.step}.")


def _more_training(trainer: Trainer) -> str | None:
    """Return the override that lets the run's last stage go on, or None if its second half brought no gain."""
    progress = trainer.progress
    stage = trainer.stage
    prefix = f"stages.{stage.name}.trainer" if stage.name else "trainer"
    if trainer.patience_left is not None and trainer.patience_left <= 0:
        return f"{prefix}.patience={2 * progress.stale}"
    if trainer.best and 0 < (progress.best_step or 0) - progress.stage_step < (progress.step - progress.stage_step) / 2:
        return None
    if trainer.pacing.is_out_of_time():
        spent = progress.elapsed - progress.stage_elapsed
        if stage.max_seconds and spent > 0.9 * stage.max_seconds:
            return f"{prefix}.max_seconds={2 * max(spent, stage.max_seconds):.3g}"
        return f"trainer.max_seconds={4 * progress.elapsed:.3g}"
    if stage.trainer.max_steps or progress.step - progress.stage_step == stage.step_limit:
        return f"{prefix}.max_steps={2 * max(stage.trainer.max_steps or 1, progress.step - progress.stage_step)}"
    return f"{prefix}.epochs={2 * max(1, progress.epoch - progress.stage_epoch)}"
