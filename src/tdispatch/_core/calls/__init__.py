"""The steps of a call: bind the arguments, extract the keys, look up, run, check the results."""
