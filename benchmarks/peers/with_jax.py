"""JAX: one jitted step, with the recurrence as a scan and the input projected once for each vocabulary entry."""

import functools

import jax
import numpy as np
import optax
from jax import numpy as jnp
from jax.nn import sigmoid

from benchmarks import workloads as w

RNG = np.random.default_rng(0)


def layer(inputs, outputs):
    return jnp.asarray(RNG.normal(0, inputs**-0.5, (inputs, outputs)), jnp.float32), jnp.zeros(outputs)


def stepper(scores_of, weights, optimizer, carried=()):
    def loss_of(weights, carried, x, labels):
        scores, carried = scores_of(weights, carried, x)
        return optax.softmax_cross_entropy_with_integer_labels(scores, labels).mean(), carried

    @functools.partial(jax.jit, donate_argnums=(0, 1))
    def advance(weights, moments, *rest):
        (loss, carried), gradients = jax.value_and_grad(loss_of, has_aux=True)(weights, *rest)
        changes, moments = optimizer.update(gradients, moments, weights)
        return optax.apply_updates(weights, changes), moments, carried, loss

    state = [weights, optimizer.init(weights), carried]

    def step(batch):
        *state[:], loss = advance(*state, *batch)
        return float(loss)

    return step


def char(workload, data):
    size, cell = workload.size, workload.cell
    gates = 3 if cell == "gru" else 4
    table = jnp.asarray(RNG.normal(size=(w.CHARACTERS, w.CHAR_EMBEDDING)), jnp.float32)
    recurrent, peep = layer(size, gates * size)[0], jnp.zeros((3, size))
    weights = table, layer(w.CHAR_EMBEDDING, gates * size), recurrent, peep, layer(size, w.CHARACTERS)

    def scores_of(weights, state, ids):
        table, project, recurrent, peep, head = weights

        def gru(state, x):
            (x_r, x_z, x_n), (h_r, h_z, h_n) = jnp.split(x, 3, 1), jnp.split(state[0] @ recurrent, 3, 1)
            z = sigmoid(x_z + h_z)
            h = (1 - z) * jnp.tanh(x_n + sigmoid(x_r + h_r) * h_n) + z * state[0]
            return (h,), h

        def lstm(state, x):
            def gate(value, index, c):
                return sigmoid(value + peep[index] * c if cell == "peephole" else value)

            i, f, o, u = jnp.split(x + state[0] @ recurrent, 4, 1)
            c = gate(f, 1, state[1]) * state[1] + gate(i, 0, state[1]) * jnp.tanh(u)
            h = gate(o, 2, c) * jnp.tanh(c)
            return (h, c), h

        state, hidden = jax.lax.scan(gru if cell == "gru" else lstm, state, (table @ project[0] + project[1])[ids])
        return hidden @ head[0] + head[1], state

    start = (jnp.zeros((workload.batch, size)),) * (1 if cell == "gru" else 2)
    return stepper(scores_of, weights, optax.chain(optax.clip_by_global_norm(5.0), optax.adam(2e-3)), start)


def mlp(workload, data):
    def scores_of(layers, state, x):
        for index, (weight, bias) in enumerate(layers):
            x = (sigmoid(x) if index else x) @ weight + bias
        return x, state

    return stepper(scores_of, [layer(*pair) for pair in zip(w.MLP_SIZES, w.MLP_SIZES[1:])], optax.adam(1e-3))


def transformer(workload, data):
    size = workload.size
    unit = lambda: (jnp.ones(size), jnp.zeros(size))  # noqa: E731
    shapes = {"project": (size, 3 * size), "join": (size, size), "grow": (size, 4 * size), "shrink": (4 * size, size)}
    layers = [({name: layer(*shape)[0] for name, shape in shapes.items()}, unit(), unit()) for _ in range(w.BLOCKS)]
    tables = [jnp.asarray(RNG.normal(0, 0.02, (rows, size)), jnp.float32) for rows in (w.CHARACTERS, workload.steps)]
    data.batches[:] = [[part.T.copy() for part in batch] for batch in data.batches]

    def normed(x, gain, bias):
        return jax.nn.standardize(x) * gain + bias

    def scores_of(weights, state, ids):
        (table, places), layers, last = weights
        x = table[ids] + places
        for matrices, attend_norm, feed_norm in layers:
            heads = (normed(x, *attend_norm) @ matrices["project"]).reshape(*ids.shape, 3, w.HEADS, -1)
            mixed = jax.nn.dot_product_attention(*jnp.unstack(heads, axis=2), is_causal=True)
            x += mixed.reshape(x.shape) @ matrices["join"]
            x += jax.nn.gelu(normed(x, *feed_norm) @ matrices["grow"]) @ matrices["shrink"]
        return normed(x, *last) @ table.T, state

    return stepper(scores_of, (tables, layers, unit()), optax.chain(optax.clip_by_global_norm(1.0), optax.adamw(1e-3)))


def scan(workload, data):
    size, state = workload.size, w.SCAN_STATE
    table = jnp.asarray(RNG.normal(size=(w.CHARACTERS, w.SCAN_EMBEDDING)), jnp.float32)
    rates = jnp.log(jnp.arange(1.0, state + 1))[:, None] + jnp.zeros(size)  # channels last, where the lanes are
    weights = table, layer(w.SCAN_EMBEDDING, size), layer(size, size + 2 * state), layer(size, w.CHARACTERS), rates

    def scores_of(weights, carried, ids):
        table, grow, select, head, rates = weights
        x = jax.nn.silu(table[ids] @ grow[0] + grow[1])
        step, write, read = jnp.split(x @ select[0] + select[1], (size, size + state), -1)
        step, decay = jax.nn.softplus(step - 3), -jnp.exp(rates)

        def advance(s, row):
            step, x, write, read = row
            s = s * jnp.exp(decay * step[:, None]) + write[:, :, None] * (step * x)[:, None]
            return s, (read[:, :, None] * s).sum(1)

        carried, y = jax.lax.scan(jax.checkpoint(advance), carried, (step, x, write, read))
        return (x + y) @ head[0] + head[1], carried

    optimizer = optax.chain(optax.clip_by_global_norm(5.0), optax.adam(2e-3))
    return stepper(scores_of, weights, optimizer, jnp.zeros((workload.batch, state, size)))
