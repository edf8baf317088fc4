doc: >-
  The KL divergence from a teacher's softened scores, which are its `target`, times the squared temperature (Hinton,
  Vinyals and Dean 2015, "Distilling the Knowledge in a Neural Network"). No gradient reaches the teacher.
inputs: {x: [size], target: [size]}
options:
  temperature: {value: 2, min: 1.0e-6, doc: Both sets of scores are divided by it.}
equations:
  teacher: log_softmax(stop_gradient(target) / temperature, size)
  student: log_softmax(x / temperature, size)
loss: sum(exp(teacher) * (teacher - student), size) * temperature ** 2
