"""From what users have to labelled, checked and split photos."""
