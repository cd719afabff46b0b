"""The built-ins on any library that has an Array API namespace."""
