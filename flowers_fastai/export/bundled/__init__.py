"""The code that goes into a bundle."""
