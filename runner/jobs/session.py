"""One process's share of a training run: set up, train, score, and report."""

import math

from ops.base.errors import RunError
from ops.plan.structure import Batch
from runner.base.console import say, show_compiling, warn
from runner.base.interrupts import Stopped, deferred_signals
from runner.base.paths import shown
from runner.base.yaml_files import to_yaml
from runner.inference.evaluation import Evaluation
from runner.inference.heads import mean_losses
from runner.jobs import summary
from runner.jobs.job import Job
from runner.jobs.models import model_and_data
from runner.store.checkpoint import Checkpoint
from runner.store.folder import RunFolder
from runner.store.results import Result
from runner.tracking.tracker import Tracker
from runner.training.config import Recipe
from runner.training.curves import Curves
from runner.training.display import open_display
from runner.training.loop import Trainer
from runner.training.resuming import check_resumable

SAMPLE_LENGTH = 400


class Session:
    def __init__(
        self, job: Job, result: Result, folder: RunFolder, tracker: Tracker, saved: Checkpoint | None, start: str | None
    ) -> None:
        """`saved` gives the weights, and is continued if it has a training state. `start` is the run's checkpoint=."""
        self.job, self.config, self.result, self.folder, self.tracker = job, job.config, result, folder, tracker
        show_compiling()
        config = job.config
        self.model, self.dataset = model_and_data(config, saved)
        recipe = Recipe(config.trainer, config.optimizer, config.schedule, config.batching, config.seed)
        self.trainer = trainer = Trainer(recipe, self.model, self.dataset, folder)
        if saved and saved.training:
            check_resumable(saved, trainer.stored, trainer.dataset.fingerprints)
        folder.describe(trainer.stored, start)
        tracker.params(trainer.stored)
        tracker.text("config.yaml", to_yaml(trainer.stored))
        tracker.provenance(job.command, trainer.dataset.fingerprint)
        self._introduce()
        if saved and saved.training:
            trainer.restore(saved.training, saved.weights)
            say(f"Resuming after step {saved.step}.")
        if job.config.tracking.enabled:  # before the buffers exist, so that Graphviz's process is not in the peak
            summary.log_picture(tracker, self.model)
        trainer.prepare()

    def run(self) -> None:
        self.tracker.ready()
        try:
            self._train()
        except Stopped:
            self.result.status = "interrupted"
            command = summary.command_for(self.job, f"resume={shown(self.job.folder)}")
            say(f"Stopped, and saved after step {self.result.steps}. Continue with: {command}")
            self._log_artifacts(None)
        except RunError:
            self._log_artifacts(None)
            raise
        else:
            self.result.status = "finished"
            summary.print_next_commands(self.job, self.model, self.tracker.link, self._more_training())
            batch = next(self.trainer.batcher.epoch(0))
            del self.trainer
            self._log_artifacts(batch)

    def _train(self) -> None:
        trainer, progress, result = self.trainer, self.trainer.progress, self.result
        with deferred_signals() as stop:
            try:
                with open_display() as display:
                    curves = Curves(self.model, progress, self.tracker, display)
                    trainer.train(curves, stop)
            finally:
                result.steps, result.items_per_s = progress.step, progress.items_per_s
                result.metrics = mean_losses(trainer.evaluator.heads, progress.losses, "train")
            if trainer.out_of_patience():
                say(f"Stopped early: {progress.stale} validations in a row were no better (trainer.patience).")
            evaluations = [
                (split == "valid" and trainer.best_evaluation) or trainer.evaluator.evaluate(split, stop)
                for split in trainer.evaluator.splits
            ]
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
        # MLflow's table shows the value at the highest step, which should describe the weights that are kept.
        self.tracker.metrics(result.metrics | {"items_per_s": result.items_per_s}, result.steps + 1)
        if evaluations and self.config.tracking.enabled:
            summary.log_errors(self.tracker, self.model, self.dataset, evaluations[0])
        say(f"\nTrained for {result.steps:,} steps, at {result.items_per_s:,.0f} items/s.")
        summary.print_scores(result.metrics)

    def _introduce(self) -> None:
        config, trainer = self.config, self.trainer
        parameters = sum(math.prod(weight.shape) for weight in self.model.parameters.values())
        sizes = ", ".join(f"{examples.count:,} {split}" for split, examples in trainer.dataset.splits.items())
        data = config.data.train or config.data.name
        say(f"Training {parameters:,} parameters on {data} (examples: {sizes}), threads={config.threads}.")
        if not trainer.validates and config.trainer.patience:
            warn("there is no validation split, so trainer.patience has no effect.")
        targets = [self.model.schema.fields.get(head.target) for head in trainer.evaluator.heads]
        for labels in (field.vocabulary.entries for field in targets if field and field.vocabulary):
            if len(labels) == 1:
                warn(f"every training label is {labels[0]!r}, so there is nothing to learn. Is the column right?")
        is_text = any(field and field.next_of for field in targets)
        if is_text and trainer.dataset.splits["train"].count == 1 and trainer.batcher.strategy != "stateful":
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

    def _log_artifacts(self, batch: Batch | None) -> None:
        if self.config.tracking.enabled:
            summary.log_checkpoint(self.tracker, self.folder.path, self.folder.latest)
            summary.log_isolation_configs(self.tracker, self.model, batch, self.folder.path)
