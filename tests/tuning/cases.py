import argparse
import json

from decision_cli.flags.tables import add_case_flags
from decision_lab.cases.reading import read_cases


def read_files(*arguments):
    add_case_flags(parser := argparse.ArgumentParser())
    return read_cases(parser.parse_args(list(map(str, arguments)))).cases


def read_records(folder, records):
    (path := folder / "cases.jsonl").write_text("".join(json.dumps(r) + "\n" for r in records))
    return read_files(path)
