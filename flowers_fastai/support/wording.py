"""Numbers in sentences."""


def counted(number: int, thing: str) -> str:
    """Such as "1 photo" and "1,020 photos"."""
    return f"1 {thing}" if number == 1 else f"{number:,} {thing}s"


def visible(text: object) -> str:
    """Spells out control characters, which a terminal would obey."""
    return "".join(c if c.isprintable() else c.encode("unicode_escape").decode() for c in str(text))
