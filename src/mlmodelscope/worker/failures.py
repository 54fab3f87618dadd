"""Failures inside a worker, on their way to the predictor."""

import traceback
from pathlib import Path

_OWN_FOLDER = str(Path(__file__).parent)


class Failure(Exception):
    def __init__(self, code: str, message: str) -> None:
        super().__init__(message)
        self.code = code


def summarize(error: BaseException) -> str:
    return "".join(traceback.format_exception_only(type(error), error)).strip()


def summarize_with_lines(error: BaseException) -> str:
    """The error, then the lines of the user's code and libraries that led to it."""
    frames = traceback.extract_tb(error.__traceback__)
    foreign = [frame for frame in frames if not frame.filename.startswith(_OWN_FOLDER)]
    return "\n".join([summarize(error), "".join(traceback.format_list(foreign))]).strip()
