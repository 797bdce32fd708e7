"""Keeps users' text from being run as a formula when a CSV file is opened."""

# The apostrophe is here so that `from_cell` can undo `to_cell` for every text.
_SPECIAL = ("=", "+", "-", "@", "\t", "\r", "'")


def to_cell(text: str) -> str:
    """With a leading apostrophe, if a spreadsheet would run it."""
    return f"'{text}" if text.startswith(_SPECIAL) else text


def from_cell(cell: str) -> str:
    """Undoes `to_cell`."""
    return cell[1:] if cell.startswith("'") and cell[1:].startswith(_SPECIAL) else cell
