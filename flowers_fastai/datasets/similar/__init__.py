"""Finds near-duplicates: re-encodings, frames of a clip, and mirrored or turned copies."""
