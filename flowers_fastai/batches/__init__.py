"""The DataBlock and its loaders."""
