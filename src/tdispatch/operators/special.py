"""`tdispatch.special`."""
