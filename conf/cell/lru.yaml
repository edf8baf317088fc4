# The linear recurrent unit (Orvieto et al. 2023, "Resurrecting Recurrent Neural Networks for Long Sequences"). Each
# complex state turns and fades by its own eigenvalue, which starts on a ring from 0.9 to 0.999. Unlike the paper's, gamma
# follows the eigenvalue instead of being learned, and D is a matrix, so that the input may have any width.
state: [re, im]
output: y
matrices:
  B_re: {value: normal() / sqrt(2 * fan_in), weight_decay: false}
  B_im: {value: normal() / sqrt(2 * fan_in), weight_decay: false}
  C_re: {value: normal() / sqrt(size)}
  C_im: {value: normal() / sqrt(size)}
  D: [size]
vectors:
  nu: {value: log(-log(0.9 ** 2 + (0.999 ** 2 - 0.9 ** 2) * uniform()) / 2), weight_decay: false}
  theta: {value: log(2 * pi * uniform()), weight_decay: false}
equations:
  radius: exp(-exp(nu))
  a: radius * cos(exp(theta))
  b: radius * sin(exp(theta))
  gamma: sqrt(1 - radius ** 2 + 1e-8)
  re: a * prev.re - b * prev.im + gamma * (B_re @ x)
  im: a * prev.im + b * prev.re + gamma * (B_im @ x)
  y: C_re @ re - C_im @ im + D @ x
