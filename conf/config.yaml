# What a run uses where neither its experiment nor the command line chooses.
# Every other default stands beside its key, in runner/config/schema.py or in its task's file.
defaults:
  - model: char_rnn
  - data: pydoc
  - batching: null
  - optimizer: adam
  - schedule: null
  - isolation: null
  - _self_
