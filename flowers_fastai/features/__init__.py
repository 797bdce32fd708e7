"""What can be learned from arrays of frozen features."""
