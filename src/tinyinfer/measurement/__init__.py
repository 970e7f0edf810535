"""Benchmarks, their statistics and baselines, and the profiler."""
