"""Labels that look like numbers may be codes."""

import pytest

from decision_lab.errors import BadInputError
from tests.evaluation.reading import cases_in


@pytest.fixture
def read(tmp_path):
    def run(labels, *flags):
        rows = [f't{number},"{label}"\n' for number, label in enumerate(labels)]
        (table := tmp_path / "cases.csv").write_text("".join(["text,label\n", *rows]))
        found = cases_in(table, "--question=Which?", *flags)
        return [case.labels[0].expected for case in found.cases], list(found.notes)

    return run


@pytest.mark.parametrize(
    "codes", [["2.1", "2.10", "2.2"], ["0389", "389"], ["250.0", "250.00", "250.01"], [".5", "0.5"]]
)
def test_codes_stay_apart(read, codes):
    assert read(codes) == (codes, [])


def test_a_code_is_not_taken_for_another_option(read):
    with pytest.raises(BadInputError, match=r"'2\.10' is none of the options.*--map-label"):
        read(["2.1", "2.10"], "--option=2.1", "--option=2.2")


def test_a_code_is_mapped_by_itself(read):
    assert read(["2.1", "2.10"], "--map-label=2.1=refund")[0] == ["refund", "2.10"]


def test_spellings_of_one_label_are_merged_and_named(read):
    labels, [note] = read(["1", "1.0", "1,00", "2.0", "Spam", "spam", "spam"])
    assert labels == ["1", "1", "1", "2.0", "spam", "spam", "spam"]
    assert note == "Read as one label: '1', '1,00', '1.0'; 'Spam', 'spam'."
