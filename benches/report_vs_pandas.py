"""Times `exceed report` on a workbook beside pandas' `read_excel`, which only loads it.

    pip install pandas openpyxl
    cargo build --release
    python3 benches/report_vs_pandas.py [WORKBOOK]

Without a workbook it makes one up, in the shape of a year of GIOŚ's hourly PM2.5. `exceed` is
timed as a whole process, and pandas without its start-up. Both must find the same readings.
"""

import argparse
import csv
import os
import random
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from datetime import datetime, timedelta
from pathlib import Path

import openpyxl
import pandas

STATIONS = 46
HOURS = 8760
MISSING_SHARE = 0.08
THRESHOLD = 50
TARGET_RATIO = 5


def make_workbook(path: Path) -> None:
    """Six header rows, hour-ending stamps, and text cells with decimal commas."""
    rng = random.Random(2017)
    codes = [f"XxMadeUp{number:02}" for number in range(STATIONS)]
    workbook = openpyxl.Workbook(write_only=True)
    sheet = workbook.create_sheet("PM25_1g")
    sheet.append(["Nr", *range(1, STATIONS + 1)])
    sheet.append(["Kod stacji", *codes])
    for label, text in [("Wskaźnik", "PM2.5"), ("Czas uśredniania", "1g"), ("Jednostka", "ug/m3")]:
        sheet.append([label, *[text] * STATIONS])
    sheet.append(["Kod stanowiska", *(f"{code}-PM2.5-1g" for code in codes)])

    def cell() -> str | None:
        reading = f"{rng.lognormvariate(2.8, 0.8):.4f}".replace(".", ",")
        return None if rng.random() < MISSING_SHARE else reading

    new_year = datetime.fromisoformat("2017-01-01")
    for hour in range(1, HOURS + 1):
        sheet.append([new_year + timedelta(hours=hour), *(cell() for _ in codes)])
    workbook.save(path)


def run(*command: str | Path) -> str:
    return subprocess.run(command, check=True, stdout=subprocess.PIPE, encoding="utf-8").stdout


def counts_by_exceed(exceed: str, workbook: Path) -> tuple[int, int]:
    output = run(exceed, "count", workbook, "--above", str(THRESHOLD), "--format", "csv")
    rows = list(csv.DictReader(output.splitlines()))
    return sum(int(row["above"]) for row in rows), sum(int(row["valid"]) for row in rows)


def counts_by_pandas(workbook: Path) -> tuple[int, int]:
    """For a wide table with its stamps in the first column."""
    rows = pandas.read_excel(workbook).itertuples(index=False)
    cells = (cell for stamp, *row in rows if isinstance(stamp, datetime) for cell in row)
    readings = [float(str(cell).replace(",", ".")) for cell in cells if not pandas.isna(cell)]
    return sum(reading > THRESHOLD for reading in readings), len(readings)


def seconds(work: Callable[[], object]) -> float:
    started = time.perf_counter()
    work()
    return time.perf_counter() - started


def compare(exceed: str, workbook: Path, rounds: int) -> bool:
    ours, theirs = counts_by_exceed(exceed, workbook), counts_by_pandas(workbook)
    if ours != theirs:
        sys.exit(f"above {THRESHOLD} and in all, exceed finds {ours} and pandas {theirs}")
    report_times, load_times = [], []
    for _ in range(rounds):
        report_times.append(seconds(lambda: run(exceed, "report", workbook, "--norm", "eu-2008")))
        load_times.append(seconds(lambda: pandas.read_excel(workbook)))
    report, load = statistics.median(report_times), statistics.median(load_times)
    print(f"{workbook.name}: {ours[1]} readings, median of {rounds} rounds")
    print(f"exceed report: {report:.3f} s")
    print(f"pandas {pandas.__version__} read_excel: {load:.3f} s")
    print(f"{load / report:.1f} times as fast; the target is {TARGET_RATIO}")
    return load / report >= TARGET_RATIO


def main() -> int:
    built = Path(__file__).resolve().parents[1] / "target" / "release" / "exceed"
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("workbook", nargs="?", type=Path)
    parser.add_argument("--exceed", default=os.environ.get("EXCEED", str(built)), help="the binary")
    parser.add_argument("--rounds", type=int, default=5)
    args = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        workbook = args.workbook or Path(folder) / "made-up.xlsx"
        if not args.workbook:
            make_workbook(workbook)
        return 0 if compare(args.exceed, workbook, args.rounds) else 1


if __name__ == "__main__":
    sys.exit(main())
