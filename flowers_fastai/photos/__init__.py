"""From a file to pixels, and the caches on disk."""
