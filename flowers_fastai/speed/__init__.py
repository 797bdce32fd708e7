"""Shortcuts under the Learner's loop: the prefix cache and CUDA graphs."""
