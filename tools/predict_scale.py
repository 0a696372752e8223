"""Measures the time and memory of `decisions predict` on 10,000 and 100,000 rows.

python -m tools.predict_scale

A server on this machine gives one fixed answer at once, so that the figures are our own code's.
"""

import csv
import sys
import tempfile
from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context
from pathlib import Path

from aiohttp import web

from decision_cli.serving.background import listen, serving
from decision_lab.text import aligned
from tools.command_cost import SIZES, cost_of

ANSWER = {"answers": {"decision": {"type": "noul", "noul": 0.75}}}


async def answer(request: web.Request) -> web.Response:
    await request.read()
    return web.json_response(ANSWER)


def write_input(path: Path, size: int) -> None:
    from openpyxl import Workbook

    rows = [["id", "text"], *([f"{n:07}", f"ticket {n} {'some words ' * 18}"] for n in range(size))]
    if path.suffix == ".csv":
        with path.open("w", newline="") as file:
            csv.writer(file).writerows(rows)
        return
    sheet = (book := Workbook(write_only=True)).create_sheet()
    for row in rows:
        sheet.append(row)
    book.save(path)


def measure(url: str, path: Path, size: int) -> tuple[float, float, float]:
    # Elsewhere, since a child's peak memory starts at that of its parent.
    with ProcessPoolExecutor(1, get_context("spawn")) as elsewhere:
        elsewhere.submit(write_input, path, size).result()
    flags = [f"--url={url}", f"--out={path.with_stem('out')}", "--question=Is it?", "--yes-no"]
    return cost_of("predict", path, *flags)


def main() -> None:
    app = web.Application()
    app.router.add_post("/invocations", answer)
    table = [["Input", "Rows", "Seconds", "CPU seconds", "MB"]]
    with listen(0) as port, serving(app, port) as url, tempfile.TemporaryDirectory() as folder:
        for kind in sys.argv[1:] or ("csv", "xlsx"):
            for size in SIZES:
                costs = measure(url, Path(folder, f"in.{kind}"), size)
                table.append([kind, f"{size:,}", *(f"{cost:.1f}" for cost in costs)])
    print(aligned(table))


if __name__ == "__main__":
    main()
