"""Trains a Flax NNX model that uses pcnets' operators and one of its layers, in a plain loop.

    python examples/nnx_loop.py

The model learns to tell balls, boxes and tubes apart. The shapes are generated as it trains.
"""

import jax
import numpy as np
import optax

from pcnets import ops
from pcnets.layers import GroupAll

# Flax 0.12.12's NNX imports a private table that jax 0.12.2 has dropped, and only asks it whether a
# type is a pytree. Nothing in pcnets needs this workaround.
if not hasattr(jax._src.tree_util, "_registry"):

    class PytreeTypes:
        __contains__ = staticmethod(jax.tree_util.is_tree_node)

    jax._src.tree_util._registry = PytreeTypes()

from flax import nnx

CLASSES = "ball", "box", "tube"


def random_batch(rng, size=32, num_points=128):
    """Returns points on the surfaces of randomly stretched shapes, and each shape's class."""
    labels = rng.integers(len(CLASSES), size=size)
    rays = rng.normal(size=(size, num_points, 3))
    ball = np.linalg.norm(rays, axis=-1)
    box = np.abs(rays).max(axis=-1)
    tube = np.maximum(np.linalg.norm(rays[..., :2], axis=-1), np.abs(rays[..., 2]))
    points = rays / np.choose(labels[:, None], [ball, box, tube])[..., None]
    return (points * rng.uniform(0.9, 1.1, (size, 1, 3))).astype(np.float32), labels


class ShapeNetwork(nnx.Module):
    """Describes local patches with pcnets' operators, and pools them with its `GroupAll` layer."""

    def __init__(self, rngs):
        self.patch = nnx.Linear(3, 16, rngs=rngs)
        # A Linen layer takes the shapes of its variables from an example of its input.
        self.pool = nnx.bridge.ToNNX(GroupAll(widths=(32, 64)), rngs=rngs)
        self.pool.lazy_init(np.zeros((1, 1, 3)), np.zeros((1, 1, 16)))
        self.logits = nnx.Linear(64, len(CLASSES), rngs=rngs)

    def __call__(self, points, *, train=False):
        centers = ops.gather(points, ops.farthest_point_sample(points, 32))
        indices, _ = ops.ball_query(points, centers, radius=0.6, k=8)
        offsets = ops.gather(points, indices) - centers[:, :, None]
        # Empty slots repeat a neighbor, so the maximum needs no mask.
        features = nnx.relu(self.patch(offsets)).max(axis=2)

        # With `mutable`, the layer updates the running statistics of its batch norms.
        shape = self.pool(centers, features, train=train, mutable="batch_stats" if train else False)
        return self.logits(shape.features[:, 0])


@nnx.jit
def train_step(model, optimizer, points, labels):
    def loss_of(model):
        logits = model(points, train=True)
        return optax.softmax_cross_entropy_with_integer_labels(logits, labels).mean()

    loss, gradients = nnx.value_and_grad(loss_of)(model)
    optimizer.update(model, gradients)
    return loss


@nnx.jit
def accuracy(model, points, labels):
    return (model(points).argmax(axis=-1) == labels).mean()


def main(steps=200):
    """Trains a model, and returns its accuracy on new shapes."""
    rng = np.random.default_rng(0)
    # Under `jit`, initialisation is one compiled program in place of many small ones.
    model = nnx.jit(ShapeNetwork)(nnx.Rngs(0))
    optimizer = nnx.Optimizer(model, optax.adam(3e-3), wrt=nnx.Param)
    for step in range(steps):
        loss = train_step(model, optimizer, *random_batch(rng))
        if step % 50 == 0:
            print(f"step {step:3}  loss {loss:.3f}")

    score = float(accuracy(model, *random_batch(rng, size=256)))
    print(f"accuracy on new shapes: {score:.1%}")
    return score


if __name__ == "__main__":
    main()
