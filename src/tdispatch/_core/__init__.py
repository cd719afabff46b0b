"""The compiled core. It knows no operator by name, and no array library but NumPy."""
