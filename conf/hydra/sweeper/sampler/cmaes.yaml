_target_: optuna.samplers.CmaEsSampler
seed: null
x0: null
sigma0: null
consider_pruned_trials: true
use_separable_cma: null
warn_independent_sampling: false
