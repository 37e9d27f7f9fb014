"""The step of steps.cpp in plain JAX. usage: jax_steps.py LAYERS WIDTH BATCH LENGTH STEPS"""

import statistics
import sys
import time
from typing import Any

import jax
import jax.numpy as jnp

LAYERS, WIDTH, BATCH, LENGTH, STEPS = map(int, sys.argv[1:6])
HEADS = WIDTH // 64
RATE = 0.1


def make_weights() -> Any:
    keys = iter(jax.random.split(jax.random.key(0), 8 * LAYERS + 8))

    def matrix(rows: int, columns: int) -> Any:
        return 0.02 * jax.random.normal(next(keys), (rows, columns))

    def dense(inputs: int, outputs: int) -> Any:
        return matrix(inputs, outputs), jnp.zeros(outputs)

    def norm() -> Any:
        return jnp.ones(WIDTH), jnp.zeros(WIDTH)

    def layer() -> Any:
        squares = {name: dense(WIDTH, WIDTH) for name in ("query", "key", "value", "output")}
        return squares | {"up": dense(WIDTH, 4 * WIDTH), "down": dense(4 * WIDTH, WIDTH), "norms": (norm(), norm())}

    return {
        "tables": (matrix(30522, WIDTH), matrix(512, WIDTH), matrix(2, WIDTH)),
        "norm": norm(),
        "layers": [layer() for _ in range(LAYERS)],
        "pooler": dense(WIDTH, WIDTH),
        "output": dense(WIDTH, 2),
    }


def linear(x: Any, weights: Any) -> Any:
    return x @ weights[0] + weights[1]


def normalize(x: Any, weights: Any) -> Any:
    return jax.nn.standardize(x.astype(jnp.float32), epsilon=1e-12).astype(x.dtype) * weights[0] + weights[1]


def loss_of(masters: Any, ids: Any, labels: Any, key: Any) -> Any:
    weights = jax.tree.map(lambda w: w.astype(jnp.bfloat16), masters)
    keys = iter(jax.random.split(key, 3 * LAYERS + 1))

    def dropout(x: Any) -> Any:
        return jnp.where(jax.random.bernoulli(next(keys), 1 - RATE, x.shape), x / (1 - RATE), 0)

    words, places, types = weights["tables"]
    x = dropout(normalize(words[ids] + places[:LENGTH] + types[jnp.zeros_like(ids)], weights["norm"]))
    for layer in weights["layers"]:
        q, k, v = (linear(x, layer[name]).reshape(BATCH, LENGTH, HEADS, 64) for name in ("query", "key", "value"))
        scores = jnp.einsum("bqhd,bkhd->bhqk", q, k, preferred_element_type=jnp.float32) / 8
        shares = jax.nn.softmax(jnp.where(ids[:, None, None, :] > 0, scores, -jnp.inf))
        mixed = jnp.einsum("bhqk,bkhd->bqhd", dropout(shares).astype(x.dtype), v).reshape(x.shape)
        x = normalize(x + dropout(linear(mixed, layer["output"])), layer["norms"][0])
        hidden = jax.nn.gelu(linear(x, layer["up"]), approximate=False)
        x = normalize(x + dropout(linear(hidden, layer["down"])), layer["norms"][1])
    logits = linear(jnp.tanh(linear(x[:, 0], weights["pooler"])), weights["output"]).astype(jnp.float32)
    return -jnp.take_along_axis(jax.nn.log_softmax(logits), labels[:, None], 1).mean()


def train_step(state: Any, ids: Any, labels: Any, count: Any) -> Any:
    weights, first, second = state
    gradients = jax.grad(loss_of)(weights, ids, labels, jax.random.key(count))
    clip = jnp.minimum(1, 1 / jnp.sqrt(sum(jnp.sum(g * g) for g in jax.tree.leaves(gradients))))
    first = jax.tree.map(lambda m, g: 0.9 * m + 0.1 * clip * g, first, gradients)
    second = jax.tree.map(lambda v, g: 0.999 * v + 0.001 * (clip * g) ** 2, second, gradients)

    def update(w: Any, m: Any, v: Any) -> Any:
        return w - 1e-5 * (0.01 * w + m / (1 - 0.9**count) / (jnp.sqrt(v / (1 - 0.999**count)) + 1e-8))

    return jax.tree.map(update, weights, first, second), first, second


def main() -> None:
    step = jax.jit(train_step, donate_argnums=0)
    weights = jax.jit(make_weights)()
    state = (weights, jax.tree.map(jnp.zeros_like, weights), jax.tree.map(jnp.zeros_like, weights))
    times = []
    for count in range(1, STEPS + 3):
        ids = jnp.full((BATCH, LENGTH), 1000 + count)
        labels = jnp.full(BATCH, count % 2)
        start = time.perf_counter()
        state = jax.block_until_ready(step(state, ids, labels, count))
        times.append(1000 * (time.perf_counter() - start))
    print(f"jax {jax.__version__}: {statistics.median(times[2:]):.1f} ms a step")


if __name__ == "__main__":
    main()
