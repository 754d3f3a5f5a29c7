"""`make bench`: saltgate beside two baselines, on a real master. docs/performance.md has the method."""
