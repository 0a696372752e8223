"""Saves a file and reads its cases, with the flags of `decisions evaluate`."""

import argparse
import shlex

from openpyxl import Workbook

from decision_cli.flags.tables import add_case_flags, questions_from, table_options
from decision_lab.cases.reading import read_cases


def workbook(**sheets):
    book = Workbook()
    for name, rows in sheets.items():
        sheet = book.create_sheet(name)
        for row in rows:
            sheet.append(row)
    return book


def save(file, content):
    if isinstance(content, Workbook):
        content.save(file)
    else:
        file.write_bytes(content.encode() if isinstance(content, str) else content)
    return str(file)


def parsed(*arguments):
    parser = argparse.ArgumentParser()
    add_case_flags(parser)
    return parser.parse_args(list(map(str, arguments)))


def cases_in(*arguments):
    flags = parsed(*arguments)
    return read_cases(flags.files, questions_from(flags), table_options(flags))


def reader(folder):
    """A file with "json" in its name holds its own questions."""

    def cases(content, name="cases.csv", flags=""):
        question = [] if "json" in name else ["--question", "Which?"]
        return cases_in(save(folder / name, content), *question, *shlex.split(flags)).cases

    return cases
