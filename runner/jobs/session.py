"""One process's share of a training run: set up, train, score, and report."""

import time

from ops.base.errors import RunError
from runner.base.console import say, show_compiling, warn
from runner.base.interrupts import Stopped, deferred_signals
from runner.base.yaml_files import to_yaml
from runner.inference.evaluation import Evaluation
from runner.inference.heads import mean_losses
from runner.inference.metrics import metric_named
from runner.jobs import artifacts, summary
from runner.jobs.curves import Curves, Points, write_curves
from runner.jobs.display import open_display
from runner.jobs.job import Job
from runner.jobs.tracked import log_dataset
from runner.jobs.trainers import make_trainer
from runner.picture.labels import parameter_count
from runner.store.checkpoint import Checkpoint
from runner.store.folder import RunFolder
from runner.store.results import Result, write_json
from runner.tracking.links import MONITOR_TAG, monitor_tag
from runner.tracking.tracker import Tracker

SAMPLE_LENGTH = 400
TRAFFIC = "traffic.json"
SECONDS_BETWEEN_ISOLATIONS = 300


class Session:
    def __init__(self, job: Job, result: Result, folder: RunFolder, tracker: Tracker, saved: Checkpoint | None) -> None:
        """Does all that could refuse the command, and logs nothing.

        `saved` gives the weights, and is continued if it has a training state.
        """
        self.job, self.config, self.result, self.folder, self.tracker = job, job.config, result, folder, tracker
        show_compiling()
        config = job.config
        self.trainer = trainer = make_trainer(job, folder, saved)
        self.model, self.dataset = trainer.model, trainer.dataset
        self._introduce()
        if saved and saved.training:
            say(f"Resuming after step {saved.step}.")
        self._picture = artifacts.graph_picture(self.model) if config.tracking.enabled else None
        trainer.prepare()
        self._next_isolation = 0.0

    def run(self) -> None:
        self._log_setup()
        try:
            self._train()
        except Stopped:
            self.result.status = "interrupted"
            say(f"Stopped, and saved after step {self.result.steps}. Continue with: {summary.resume_command(self.job)}")
        except RunError:  # blame may have written a config
            artifacts.log_isolation_configs(self.tracker, self.model, None, self.folder.path)
            raise
        else:
            self.result.status = "finished"
            summary.print_next_commands(self.job, self.model, self.tracker.link(), self._more_training())
            if self.tracker.active:
                batch = next(self.trainer.batcher.epoch(0))
                held_out = self.trainer.evaluator.batchers.get("valid")
                shown = next(held_out.epoch(0), batch) if held_out else batch
                del self.trainer  # and its memory
                if not self.job.sweep:
                    artifacts.log_insides(self.tracker, self.model, shown)
                artifacts.log_isolation_configs(self.tracker, self.model, batch, self.folder.path)

    def _log_setup(self) -> None:
        job, tracker, stored = self.job, self.tracker, self.trainer.stored
        if not tracker.active:
            return
        # A cell's equations would swamp any comparison of runs. They are in config.yaml and the picture.
        model = {key: part for key, part in stored["model"].items() if key != "cells"}
        tracker.params(stored | {"model": model}, typed=job.swept)
        if not (job.run_name or job.config.resume):
            tracker.name_by_differences(job.config.name, job.command[1:])
        tracker.provenance(job.command, self.dataset.fingerprint)
        self._tag_monitor()
        tracker.tags({"ranks": job.ranks.count if job.ranks.count > 1 else None})
        log_dataset(tracker, job.config.data, self.dataset.fingerprint, "train")
        tracker.text("config.yaml", to_yaml(stored))
        if self._picture:
            tracker.bytes("graph.svg", self._picture)
        artifacts.log_checkpoint(tracker, self.folder)

    def _tag_monitor(self) -> None:
        if self.trainer.validates:
            monitor = self.trainer.monitor
            self.tracker.tags({MONITOR_TAG: monitor_tag(f"valid/{monitor}", metric_named(monitor).higher_is_better)})

    def _saved(self, points: Points) -> None:
        """So that a run which is killed has left these already."""
        write_curves(self.folder.path, points)
        artifacts.log_checkpoint(self.tracker, self.folder)
        if self.tracker.active and time.monotonic() >= self._next_isolation:
            batch = next(self.trainer.batcher.epoch(0))
            artifacts.log_isolation_configs(self.tracker, self.model, batch, self.folder.path)
            self._next_isolation = time.monotonic() + SECONDS_BETWEEN_ISOLATIONS

    def _train(self) -> None:
        trainer, progress, result = self.trainer, self.trainer.progress, self.result
        with deferred_signals(self.job.ranks.any) as stop:
            try:
                with open_display() as display:
                    curves = Curves(trainer, self.tracker, display, self._saved)
                    trainer.train(curves, stop)
            finally:
                result.steps, result.items_per_s = progress.step, progress.items_per_s
                result.metrics = mean_losses(trainer.evaluator.heads, progress.losses, "train")
            if why := trainer.divergence():
                self.tracker.tags({"diverged": why})
                warn(why)
            if trainer.out_of_patience():
                say(f"Stopped early: {progress.stale} validations in a row were no better (trainer.patience).")
            evaluations = trainer.final_evaluations(stop)
        stop.check()  # a sweep must hear of a signal, however late it came
        self._report(evaluations)
        if curves.sampler:
            sample = curves.sampler.continue_text("", SAMPLE_LENGTH, temperature=0.8, seed=self.config.seed)
            self.tracker.text("samples/best.txt", sample)
            say(f"\nA sample:\n{sample.strip()}")

    def _report(self, evaluations: list[Evaluation]) -> None:
        result = self.result
        for evaluation in evaluations:
            result.metrics |= evaluation.checked_metrics()
        result.objective_name = f"valid/{self.trainer.monitor}"
        result.objective = result.metrics.get(result.objective_name or "")
        result.maximise = metric_named(self.trainer.monitor).higher_is_better
        if self.trainer.monitor != self.config.trainer.monitor:  # another stood in for it
            self._tag_monitor()
        # These describe the weights that are kept, so they stay off the curves of the same name.
        final = {key if key.startswith("test/") else f"final/{key}": value for key, value in result.metrics.items()}
        self.tracker.metrics(final | {"items_per_s": result.items_per_s}, result.steps)
        say(f"\nTrained for {result.steps:,} steps, at {result.items_per_s:,.0f} items/s.")
        self._report_traffic()
        summary.print_scores(result.metrics)
        if evaluations:
            artifacts.log_review(self.tracker, self.model, self.dataset, evaluations[0], brief=bool(self.job.sweep))

    def _report_traffic(self) -> None:
        if (sums := self.trainer.network.gradient_sum) is None or not (traffic := sums.traffic).steps:
            return
        write_json(self.folder.path / TRAFFIC, {"ranks": sums.ranks.count, **vars(traffic)})
        size, wait = (traffic.dense_bytes + traffic.row_bytes) / traffic.steps, traffic.seconds / traffic.steps
        say(f"In each step the ranks added up {size / 1e6:,.2f} MB, and rank 0 waited {1e3 * wait:,.1f} ms for it.")

    def _introduce(self) -> None:
        config, trainer = self.config, self.trainer
        nodes = trainer.network.nodes.values()
        parameters = parameter_count(node for node in nodes if not node.frozen)
        others = parameter_count(self.model.graph.nodes.values()) - parameters
        fixed = f" ({others:,} more stay fixed)" if others else ""
        sizes = ", ".join(f"{examples.count:,} {split}" for split, examples in trainer.dataset.splits.items())
        data = config.data.train or config.data.name
        each = f" on each of {count} ranks" if (count := self.job.ranks.count) > 1 else ""
        say(f"Training {parameters:,} parameters{fixed} on {data} (examples: {sizes}), threads={config.threads}{each}.")
        if not trainer.validates and config.trainer.patience:
            warn("there is no validation split, so trainer.patience has no effect.")
        targets = [self.model.schema.fields.get(head.target) for head in trainer.evaluator.heads]
        for labels in (field.vocabulary.entries for field in targets if field and field.vocabulary):
            if len(labels) == 1:
                warn(f"every training label is {labels[0]!r}, so there is nothing to learn. Is the column right?")
        is_text = any(field and field.next_of for field in targets)
        if (
            is_text
            and trainer.dataset.splits["train"].count == 1
            and trainer.batcher.strategy not in ("stateful", "windows")
        ):
            warn("the text is one example, so an epoch is one step. Use batching=stateful, or data.unit=line.")
        if config.batching.show:
            say(trainer.batcher.table(next(trainer.batcher.epoch(0))))

    def _more_training(self) -> str:
        options = self.config.trainer
        if self.trainer.out_of_patience():
            return f"trainer.patience={2 * self.trainer.progress.stale}"
        if options.max_steps:
            return f"trainer.max_steps={2 * self.result.steps}"
        return f"trainer.epochs={2 * self.trainer.progress.epoch}"
