"""The Learner, its callbacks, the stages and the search."""
