"""`tdispatch.linalg`."""
