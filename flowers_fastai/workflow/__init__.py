"""The three stages as one job, over a run folder."""
