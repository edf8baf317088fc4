doc: Cross-entropy that counts easy examples less (Lin et al. 2017, "Focal Loss for Dense Object Detection").
inputs: {x: [size], target: [size]}
options:
  gamma: {value: 2, min: 0, doc: "How much less. With 0, it is the plain cross-entropy."}
predicts: classes
equations:
  log_p: sum(target * log_softmax(x, size), size)
loss: -max(1 - exp(log_p), 1e-12) ** gamma * log_p  # the floor keeps the slope finite for a gamma below 1
prediction: softmax(x, size)
