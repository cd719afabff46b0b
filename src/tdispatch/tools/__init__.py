"""Looking inside: modes, explanations, the profiler, opcheck and the command line."""
