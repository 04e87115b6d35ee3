import flax.linen as nn


class Pooled(nn.Module):
    width: int
    classes: int

    @nn.compact
    def __call__(self, points, features=None, mask=None, *, train=False):
        x = nn.relu(nn.Dense(self.width, name="stem")(points))
        x = nn.relu(nn.Dense(self.width)(x))
        return nn.Dense(self.classes)(x.max(axis=1, where=mask[..., None], initial=0))


def build(sizes, width):
    return Pooled(width, sizes.classes)
