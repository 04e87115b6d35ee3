"""The sizes of the operator cases: those of the first level of PointNet++."""

CENTERS, RADIUS, BALL_K, NEAREST_K = 512, 0.2, 32, 16
