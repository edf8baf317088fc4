data:
  horizon: null
  target: null
  layout: time_per_row
  context: null
  season: null
  patch: null
  stride: null
  past: []
  known: []
  static: []
  split_steps:
    train: null
    valid: null
    test: null
  format: auto
  unit: file
  binarize: false
  collapse: false
  header: true
  sheet: null
  encoding: null
  delimiter: null
  quoting: null
  decimal: null
  date_order: null
  labelled: null
  types: {}
  ignore: []
  group: null
  time: null
  series: null
  name: tabular
  fields:
    features:
      type: features
      column: '*'
      of: null
      vocabulary: null
      lower: null
      min_count: 1
      word_dropout: 0.0
      split: null
      missing: null
      optional: false
      standardize: null
      scale: null
      shape: null
      heads: null
      transitions: null
      size: null
    codes:
      type: codes
      column: null
      of: features
      vocabulary: null
      lower: null
      min_count: 1
      word_dropout: 0.0
      split: null
      missing: null
      optional: false
      standardize: null
      scale: null
      shape: null
      heads: null
      transitions: null
      size: null
    label:
      type: target
      column: null
      of: null
      vocabulary: null
      lower: null
      min_count: 1
      word_dropout: 0.0
      split: null
      missing: null
      optional: false
      standardize: null
      scale: null
      shape: null
      heads: null
      transitions: null
      size: null
  text: null
  label: price
  train: table.csv
  valid: null
  test: null
  source: null
  mirror: null
  listops: null
  valid_fraction: null
  test_fraction: 0.2
  folds: null
  fold: 0
  seed: 0
batching:
  strategy: bucketed
  size: 128
  steps: 64
  tokens: null
  noise: 1.0
  show: false
optimizer:
  name: adamw
  lr: 0.01
  momentum: 0.0
  nesterov: false
  beta1: 0.9
  beta2: 0.999
  alpha: 0.99
  eps: 1.0e-08
  weight_decay: 1.0
  groups: []
schedule:
  name: plateau
  warmup: 0
  floor: 0.0
  factor: 0.5
  every: 1
  patience: 4
name: tabular
model:
  nodes:
    numbers:
      op: dense
      input: features
      size: 6
    embed:
      op: embedding
      input: codes
      size: numbers.size
      init:
        kind: normal
        scale: 0.01
    thin:
      op: dropout
      input: embed
      rate: 0.2
    classes:
      op: pool
      input: thin
      mode: sum
    row:
      op: add
      input:
      - numbers
      - classes
    active:
      op: silu
      input: row
    drop:
      op: dropout
      input: active
      rate: 0.1
    hidden:
      op: dense
      input: drop
      size: 6
      activation: silu
    scores:
      op: dense
      input: hidden
      size: label.size
    loss:
      op: auto
      input: scores
      target: label
trainer:
  epochs: 100
  max_steps: 5
  min_steps: null
  clip_norm: null
  accumulate: 1
  validate_every: null
  validate_first: false
  patience: 14
  monitor: loss
  checkpoint_every: null
threads: 1
tracking:
  uri: null
  experiment: null
  enabled: false
seed: 0
beam: 1
length_penalty: 0.0
n_best: 1
max_length: null
parses: auto
task: train
precision: float32
plugins: []
data_root: null
checkpoint: null
resume: null
input: null
output: null
prompt: null
node: null
hydra:
  run:
    dir: outputs/${now:%Y-%m-%d}/${now:%H-%M-%S}
  sweep:
    dir: /project/sweep
    subdir: ${hydra.job.num}
  launcher:
    _target_: hydra_plugins.treadle.Relay
    _recursive_: false
  sweeper:
    _target_: hydra._internal.core_plugins.basic_sweeper.BasicSweeper
    max_batch_size: null
    params: null
  help:
    app_name: ${hydra.job.name}
    header: '${hydra.help.app_name} is powered by Hydra.

      '
    footer: 'Powered by Hydra (https://hydra.cc)

      Use --hydra-help to view Hydra specific help

      '
    template: '${hydra.help.header}

      == Configuration groups ==

      Compose your configuration from those groups (group=option)


      $APP_CONFIG_GROUPS


      == Config ==

      Override anything in the config (foo.bar=value)


      $CONFIG


      ${hydra.help.footer}

      '
  hydra_help:
    template: 'Hydra (${hydra.runtime.version})

      See https://hydra.cc for more info.


      == Flags ==

      $FLAGS_HELP


      == Configuration groups ==

      Compose your configuration from those groups (For example, append hydra/job_logging=disabled
      to command line)


      $HYDRA_CONFIG_GROUPS


      Use ''--cfg hydra'' to Show the Hydra config.

      '
    hydra_help: ???
  hydra_logging:
    version: 1
    root: null
  job_logging:
    version: 1
    root: null
  env: {}
  mode: MULTIRUN
  searchpath: []
  callbacks: {}
  output_subdir: null
  overrides:
    hydra:
    - hydra.sweep.dir=sweep
    task:
    - threads=1
    - tracking.enabled=false
    - +experiment=tabular
    - data.train=table.csv
    - data.test_fraction=0.2
    - model.nodes.numbers.size=6
    - model.nodes.hidden.size=6
    - data.label=price
    - trainer.max_steps=5
  job:
    name: treadle
    chdir: null
    override_dirname: +experiment=tabular,data.label=price,data.test_fraction=0.2,data.train=table.csv,model.nodes.hidden.size=6,model.nodes.numbers.size=6,seed=0,threads=1,tracking.enabled=false,trainer.max_steps=5
    id: '0'
    num: 0
    config_name: config
    env_set: {}
    env_copy: []
    config:
      override_dirname:
        kv_sep: '='
        item_sep: ','
        exclude_keys: []
  runtime:
    version: 1.3.8
    version_base: '1.3'
    cwd: /project
    config_sources:
    - path: hydra.conf
      schema: pkg
      provider: hydra
    - path: /project/conf:/project/conf
      schema: treadle
      provider: main
    - path: ''
      schema: structured
      provider: schema
    output_dir: /project/sweep
    choices:
      experiment: tabular
      isolation: null
      schedule: plateau
      optimizer: adamw
      batching: bucketed
      data: tabular
      model: char_rnn
      hydra/env: default
      hydra/callbacks: null
      hydra/job_logging: default
      hydra/hydra_logging: default
      hydra/hydra_help: default
      hydra/help: default
      hydra/sweeper: basic
      hydra/launcher: basic
      hydra/output: default
  verbose: false
