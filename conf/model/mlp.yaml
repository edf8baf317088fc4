# Classifies an image with two hidden layers.
nodes:
  flat:   {op: flatten, input: image}
  fc1:    {op: dense, input: flat, size: 400, activation: sigmoid}
  fc2:    {op: dense, input: fc1, size: 30, activation: sigmoid}
  logits: {op: dense, input: fc2, size: label.classes}
  loss:   {op: cross_entropy, input: logits, target: label}
