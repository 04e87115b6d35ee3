"""The priorities that every form of farthest point sampling gives to padding and to its samples."""

MASKED, TAKEN = -1.0, -2.0  # Below every squared distance.
