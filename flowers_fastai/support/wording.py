"""Numbers in sentences. Apart from the terminal's module, whose imports would slow the first answer."""


def counted(number: int, thing: str) -> str:
    return f"{number:,} {thing}{'s' * (number != 1)}"
