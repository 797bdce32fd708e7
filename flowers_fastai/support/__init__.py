"""Errors, atomic files, the terminal, seeds and threads."""
