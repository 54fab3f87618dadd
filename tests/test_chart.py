import runpy

from support.models import ROOT


def test_the_chart_shows_the_tables_figures():
    draw = runpy.run_path(str(ROOT / "benchmarks/chart.py"))["draw"]
    assert (ROOT / "docs/performance.svg").read_text() == draw((ROOT / "docs/performance.md").read_text())
