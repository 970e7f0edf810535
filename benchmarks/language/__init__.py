"""The parts of `benchmarks.language_models`."""
