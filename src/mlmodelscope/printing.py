"""Text from a manifest, a label file or a file's name must not steer the terminal that shows it."""

import re

# Controls, line breaks, and the marks that reorder a line. Joiners stay, since scripts and emoji need them.
_STEERING = re.compile("[\0-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069]")


def printable(line: str) -> str:
    return _STEERING.sub(" ", line)


def printable_lines(text: str) -> str:
    return "\n".join(map(printable, text.split("\n")))
