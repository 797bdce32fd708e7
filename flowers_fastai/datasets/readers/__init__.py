"""Finds the labels of what users have: in tables, in folders or in file names. `choosing` is the way in."""
