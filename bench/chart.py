"""Draws the results of `bench/run --json FILE` as SVG: python3 bench/chart.py FILE > docs/performance.svg"""

import json
import sys
from pathlib import Path

LEFT, WIDTH, ROW = 170, 520, 17


def main() -> None:
    shapes, y = [], 0
    for case, rows in json.loads(Path(sys.argv[1]).read_text())["cases"].items():
        diecast_rows = [row for row in rows if row["engine"] == "diecast"]
        baselines = sorted((row for row in rows if row not in diecast_rows), key=lambda row: row["median_ms"])
        fastest = {row["precision"]: row for row in reversed(baselines)}
        shown = sorted([*diecast_rows, *fastest.values()], key=lambda row: row["median_ms"])
        y += 2 * ROW
        shapes.append(f'<text x="4" y="{y}" font-weight="bold">{case}</text>')
        for row in shown:
            y += ROW
            length = WIDTH * row["median_ms"] / shown[-1]["median_ms"]
            color = "#2b6cb0" if row in diecast_rows else "#b8b8b8"
            shapes += [
                f'<text x="{LEFT - 8}" y="{y}" text-anchor="end">{row["engine"]} {row["precision"]}</text>',
                f'<rect x="{LEFT}" y="{y - 11}" width="{length:.0f}" height="13" fill="{color}"/>',
                f'<text x="{LEFT + length + 6:.0f}" y="{y}">{row["median_ms"]:.1f} ms</text>',
            ]
    size = f'width="{LEFT + WIDTH + 80}" height="{y + ROW}"'
    print(f'<svg xmlns="http://www.w3.org/2000/svg" {size} font-family="sans-serif" font-size="13">')
    print(f'<rect {size} fill="white"/>', *shapes, "</svg>", sep="\n")


if __name__ == "__main__":
    main()
