# A bidirectional LSTM over a text's words.
nodes:
  embed:    {op: embedding, input: text, size: 64, init: {kind: normal, scale: 0.1}}
  drop_in:  {op: dropout, input: embed, rate: 0.3}
  rnn:      {op: recurrence, input: drop_in, cell: lstm, size: 64, direction: both}
  pool:     {op: pool, input: rnn, mode: max}
  drop_out: {op: dropout, input: pool, rate: 0.3}
  logits:   {op: dense, input: drop_out, size: label.size}
  loss:     {op: auto, input: logits, target: label}
