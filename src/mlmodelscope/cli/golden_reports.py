"""Prints the outcome of golden cases for people."""

from collections.abc import Sequence

from mlmodelscope.api.goldens import CaseReport
from mlmodelscope.printing import printable


def print_cases(title: str, cases: Sequence[CaseReport]) -> None:
    print(title)
    for case in cases:
        remark = f"[{case.code}] {case.message}" if case.code else case.message
        first, *more = (remark or ("identical" if case.identical else "within tolerance")).splitlines()
        print(printable(f"  {case.status:8}  {case.name}: {first}"))
        for line in (*more, *case.drift):
            print(printable(f"{'':12}{line}"))
