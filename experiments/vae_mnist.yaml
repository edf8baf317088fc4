# A variational autoencoder (Kingma and Welling 2014, "Auto-Encoding Variational Bayes"). Its output is each digit's
# code. valid/loss estimates the negative ELBO, from one draw for each digit.
model:
  nodes:
    pixels:  {op: flatten, input: image}
    encoder: {op: dense, input: pixels, size: 400, activation: relu}
    mean:    {op: dense, input: encoder, size: 20}
    log_var: {op: dense, input: encoder, size: 20}
    code:    {op: formula, input: {m: mean, s: log_var}, formula: m + exp(s / 2) * normal()}
    decoder: {op: dense, input: code, size: 400, activation: relu}
    logits:  {op: dense, input: decoder, size: pixels.size}
    rebuild: {op: loss, input: logits, target: pixels, formula: "sum(softplus(x) - target * x, size)", reconstructs: true}
    kl:
      op: loss
      input: {m: mean, s: log_var}
      formula: sum(exp(s) + m ** 2 - 1 - s, size) / 2
      weight: min(1, step / 500)
  outputs: [mean]
data: mnist
batching: {strategy: rows, size: 128}
optimizer: {name: adam, lr: 1e-3}
trainer: {epochs: 10}
