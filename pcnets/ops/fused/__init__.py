"""The heavy functions of `pcnets.layers`, each in a plain JAX form and a fused CPU form."""
