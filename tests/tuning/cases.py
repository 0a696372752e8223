import json

from tests.evaluation.reading import cases_in


def read_files(*arguments):
    return cases_in(*arguments).cases


def read_records(folder, records):
    (path := folder / "cases.jsonl").write_text("".join(json.dumps(r) + "\n" for r in records))
    return read_files(path)
