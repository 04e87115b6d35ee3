"""A PointNet++ with residual blocks after its levels."""

from pcnets.layers import Ball, Level, ResidualBlock, SetAbstraction, Stage

_NEIGHBORS = 16


def deepened(level: Level, blocks: int) -> Level:
    """Returns a set abstraction followed by `blocks` residual blocks, or any other level as it is.

    The centers are sparser than the level's input, so the blocks look twice as far.
    """
    if not blocks or not isinstance(level, SetAbstraction):
        return level
    ball = level.scales[0].grouping
    assert isinstance(ball, Ball)
    wider = Ball(2 * ball.radius, _NEIGHBORS)
    return Stage((level, *(ResidualBlock(wider, wider.radius) for _ in range(blocks))))
