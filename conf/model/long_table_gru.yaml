# A GRU over the steps of a long table.
nodes:
  rnn:     {op: recurrence, input: steps, cell: gru, size: 64}
  last:    {op: pool, input: rnn, mode: last}
  mean:    {op: pool, input: rnn, mode: mean}
  summary: {op: concat, input: [last, mean]}
  drop:    {op: dropout, input: summary, rate: 0.1}
  scores:  {op: dense, input: drop, size: label.size}
  loss:    {op: auto, input: scores, target: label}
