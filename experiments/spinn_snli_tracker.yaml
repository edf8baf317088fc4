# spinn_snli with a tracker. It learns to parse both sentences, so it takes raw pairs.
defaults: [spinn_snli]
model.blocks.encoder.nodes.rnn.tracker: lstm
model.nodes.parse_first:  {op: transition_loss, input: first.rnn.transitions, target: premise_tree, weight: 0.5}
model.nodes.parse_second: {op: transition_loss, input: second.rnn.transitions, target: hypothesis_tree, weight: 0.5}
batching.strategy: shift_reduce
