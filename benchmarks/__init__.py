"""Times pcnets beside baselines and peers: `python -m benchmarks --help`."""
