"""Looking inside: modes, explanations, the profiler, opcheck, benchmarks and the command line."""
