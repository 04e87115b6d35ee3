"""`jit` and the operators, compiled without LLVM's optimiser, which halves the time to compile.

Optimised code rounds differently, so tests of exact ties between rounded values, and tests on large
inputs, call `jax.jit` and `pcnets.ops` themselves.
"""

import functools

import jax

from pcnets import ops

jit = functools.partial(jax.jit, compiler_options={"xla_backend_optimization_level": 0})

ball_query = jit(ops.ball_query, static_argnames="k")
build_kdtree = jit(ops.build_kdtree)
canonical_order = jit(ops.canonical_order, static_argnames="num_samples")
farthest_point_sample = jit(ops.farthest_point_sample, static_argnames="num_samples")
interpolate = jit(ops.interpolate, static_argnames="k")
nearest_neighbors = jit(ops.nearest_neighbors, static_argnames="k")
