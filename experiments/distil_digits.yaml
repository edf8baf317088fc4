# A wide teacher learns the digits, and then a small student learns from its scores as well as from the labels.
# For a teacher that is already trained, use a cut: {checkpoint: FOLDER, end: logits, weights: freeze}.
model:
  nodes:
    flat:         {op: flatten, input: pixels}
    wide:         {op: dense, input: flat, size: 256, activation: relu}
    teacher:      {op: dense, input: wide, size: label.classes}
    hidden:       {op: dense, input: flat, size: 16, activation: relu}
    logits:       {op: dense, input: hidden, size: label.classes}
    student:      {op: cross_entropy, input: logits, target: label, weight: 0.1}
    imitation:    {op: distillation, input: logits, target: teacher, temperature: 4, weight: 0.9}
    teacher_loss: {op: cross_entropy, input: teacher, target: label}
  outputs: [logits]
data: digits
batching: {strategy: rows, size: 32}
optimizer: {name: adam, lr: 1e-2}
schedule: cosine
trainer: {epochs: 30}
stages:
  teach: {model.nodes.student.weight: 0, model.nodes.imitation.weight: 0, trainer.monitor: teacher_loss/loss}
  distil: {model.nodes.wide.frozen: true, model.nodes.teacher.frozen: true, model.nodes.teacher_loss.weight: 0}
