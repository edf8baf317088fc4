# Search with Optuna: see docs/sweeps.md.
defaults: [sampler: tpe]
_target_: runner.sweeps.search.OptunaSweeper
n_trials: 20
n_jobs: 2  # trials proposed at a time
prune: false
seeds: 1
direction: null  # follows trainer.monitor
storage: null
study_name: null
custom_search_space: null
max_failure_rate: null  # has no effect: a failed trial counts as the worst
