"""Untrusted text, made safe to print."""


def printable(text: str) -> str:
    """One line. Control and invisible characters become escapes, which JSON also reads."""
    if text.isprintable():
        return text
    return "".join(each if each.isprintable() else _escape(each) for each in text)


def _escape(character: str) -> str:
    units = character.encode("utf-16-be", "surrogatepass").hex(" ", 2)
    return "".join(f"\\u{unit}" for unit in units.split())
