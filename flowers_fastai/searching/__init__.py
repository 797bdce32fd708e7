"""Optuna studies, their trials and their storage."""
