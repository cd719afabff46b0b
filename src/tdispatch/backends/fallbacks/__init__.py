"""For a backend that runs what has no kernel through one function."""
