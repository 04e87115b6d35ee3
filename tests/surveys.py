"""Generated aerial surveys in map coordinates: hills, buildings, trees and stray high points."""

import numpy as np

from pcnets import Cloud

UNCLASSIFIED, GROUND, TREE, BUILDING, NOISE = 0, 2, 5, 6, 18
CORNER = np.array([612_000.0, 5_400_000.0, 350.0])


def survey(seed, side=60.0, density=4.0):
    """A square of `side` metres, whose fields say little about its classes."""
    rng, count = np.random.default_rng(seed), int(side**2 * density)
    xy, phases = rng.uniform(0, side, (count, 2)), rng.uniform(0, 7, 3)

    def hills(xy):
        x, y = np.transpose(xy)
        waves = np.sin(x / 35 + phases[0]) * np.cos(y / 28 + phases[1])
        return 9 * waves + 1.5 * np.sin((x + y) / 9 + phases[2]) + 0.1 * x

    z, labels = hills(xy) + rng.normal(0, 0.03, count), np.full(count, GROUND)
    for center in rng.uniform(0, side, (max(int(side**2 / 900), 1), 2)):
        offsets = np.abs(xy - center)
        inside = (offsets < rng.uniform(3, 7, 2)).all(axis=1)
        roof = hills(center) + rng.uniform(7, 12) - rng.choice([0, 0.5]) * offsets[inside, 0]
        z[inside], labels[inside] = roof, BUILDING
    for center in rng.uniform(0, side, (int(side**2 / 250), 2)):
        radius, reach = rng.uniform(1.5, 3.5), np.linalg.norm(xy - center, axis=1)
        hit = (reach < radius) & (labels == GROUND) & (rng.random(count) < 0.75)
        crown = np.sqrt(radius**2 - reach[hit] ** 2) * rng.uniform(-0.5, 1.5, hit.sum())
        z[hit], labels[hit] = hills(center) + rng.uniform(4, 10) + crown, TREE
    strays = rng.random(count) < 0.002
    z[strays], labels[strays] = z[strays] + rng.uniform(30, 600, strays.sum()), NOISE
    labels[rng.random(count) < 0.02] = UNCLASSIFIED

    fields = {
        "classification": labels.astype(np.uint8),
        "intensity": rng.integers(0, 4000, count).astype(np.uint16),
        "gps_time": labels + 0.5,  # A model that read it would be cheating.
    }
    return Cloud(np.round(np.column_stack([xy, z]) + CORNER + [100 * seed, 0, 0], 2), fields)
