"""Sample calls, in a file for each family of `tdispatch.operators`."""
