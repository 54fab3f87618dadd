"""Draws docs/performance.svg from the table of servers in docs/performance.md.

python benchmarks/chart.py
"""

from html import escape
from itertools import dropwhile, takewhile
from pathlib import Path

DOCS = Path(__file__).parents[1] / "docs"
PANEL_WIDTH, NAME_WIDTH, BAR_WIDTH, ROW_HEIGHT, COLUMNS = 300, 100, 130, 19, 3


def read_table(page):
    """Each column's title, and its cells by server."""
    lines = dropwhile(lambda line: not line.startswith("| Server |"), page.splitlines())
    titles, _, *rows = ([cell.strip() for cell in line.split("|")[1:-1]] for line in takewhile(bool, lines))
    servers = [row for row in rows if all(row)]
    return {title: {row[0]: row[at] for row in servers} for at, title in enumerate(titles) if at}


def panel(title, cells):
    values = {name: float(cell.split()[0].replace(",", "")) for name, cell in cells.items()}
    is_cost = any(" " in cell for cell in cells.values())
    yield f'<text y="14" font-weight="bold">{escape(title)}</text>'
    yield f'<text y="30" fill="#666">{"less is better" if is_cost else "requests a second"}</text>'
    for row, name in enumerate(sorted(values, key=values.get, reverse=not is_cost), 2):
        top, width = row * ROW_HEIGHT, round(BAR_WIDTH * values[name] / max(values.values()))
        color = "#1463d6" if name == "mlmodelscope" else "#b4bac3"
        yield f'<text y="{top + 11}">{escape(name)}</text>'
        yield f'<rect x="{NAME_WIDTH}" y="{top}" width="{width}" height="14" fill="{color}"/>'
        yield f'<text x="{NAME_WIDTH + width + 5}" y="{top + 11}">{cells[name]}</text>'


def draw(page):
    table = read_table(page)
    height = ROW_HEIGHT * (3 + len(next(iter(table.values()))))
    size = f'width="{COLUMNS * PANEL_WIDTH + 10}" height="{-(-len(table) // COLUMNS) * height + 10}"'
    parts = [
        f'<svg xmlns="http://www.w3.org/2000/svg" {size} font-family="sans-serif" font-size="12">',
        f'<rect {size} fill="white"/>',
    ]
    for position, column in enumerate(table.items()):
        row, place = divmod(position, COLUMNS)
        parts += [
            f'<g transform="translate({10 + place * PANEL_WIDTH} {10 + row * height})">',
            *panel(*column),
            "</g>",
        ]
    return "\n".join([*parts, "</svg>\n"])


if __name__ == "__main__":
    (DOCS / "performance.svg").write_text(draw((DOCS / "performance.md").read_text()))
