import json
import re

import pytest

from decision_client import Choice, ConfigurationError, Score, YesNo, load_questions

WRITTEN = {
    "team": {"type": "choice", "instructions": "Qué?", "criteria": {"b": "bills", "a": None}},
    "bare": {"type": "choice", "instructions": "Which?", "criteria": ["b", "a"]},
    "anger": {"type": "score", "instructions": "How angry?", "criteria": ["calm", "furious"]},
    "spam": {"type": "yes_no", "instructions": "Spam?", "criteria": {"yes": "ads", "no": "talk"}},
    "plain": {"type": "noul", "instructions": "Plain?"},
}
MEANT = {
    "team": Choice("Qué?", {"b": "bills", "a": None}),
    "bare": Choice("Which?", ["b", "a"]),
    "anger": Score("How angry?", ["calm", "furious"]),
    "spam": YesNo("Spam?", yes="ads", no="talk"),
    "plain": YesNo("Plain?"),
}


def sent(questions):
    """As text, since the options' order is part of the question."""
    return json.dumps({name: question.to_json() for name, question in questions.items()})


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "utf-16-be"])
def test_a_file_asks_what_the_classes_ask_however_it_was_saved(tmp_path, encoding):
    text = json.dumps(WRITTEN, indent=2, ensure_ascii=False)
    (path := tmp_path / "q.json").write_text(text, encoding, newline="\r\n")
    assert sent(load_questions(path)) == sent(MEANT)


@pytest.mark.parametrize("form", ["%s", '{"questions": %s}'])
def test_the_questions_of_a_request_are_a_question_file(tmp_path, form):
    (path := tmp_path / "q.json").write_text(form % sent(MEANT))
    assert sent(load_questions(str(path))) == sent(MEANT)


def question(kind, rest):
    return f'{{"q": {{"type": "{kind}", "instructions": "x", {rest}}}}}'


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (question("choice", '"critera": []'), "q has the unknown key 'critera'; did you mean 'cri"),
        (question("choice", '"options": []'), "did you mean 'criteria'?"),
        (question("yes-no", '"criteria": {}'), "unknown type 'yes-no'; did you mean 'yes_no'?"),
        (question("noul", '"criteria": {"Yes": "a"}'), "q.criteria has the unknown key 'Yes'; did"),
        (question("noul", '"criteria": {"yes": "a", "true": "b"}'), "describes yes twice"),
        (question("choice", '"criteria": {"a": "", "a": ""}'), "q.criteria has the key 'a' twice"),
        (question("choice", '"criteria": ["a", "a"]'), "'a' more than once"),
        (question("choice", '"criteria": [1, 2]'), "has the option 1; a name is text"),
        (question("score", '"criteria": {"a": "b"}'), "q.criteria must be a list"),
        (question("score", '"criteria": [1]'), "holds 1; write text"),
        (question("score", ""), "is not valid JSON"),
        ('{"q": {}, "q": {}}', "the file has the key 'q' twice"),
        ('{"q": {"type": "noul"}}', 'q lacks "instructions"'),
        ('{"type": "noul", "instructions": "x"}', "must give its question a name"),
        ("[]", "must hold questions by name"),
        pytest.param("[" * 100_000, "is not valid JSON", id="deep"),
        ('{"é": 1}', "save it again as UTF-8"),
    ],
)
def test_a_fault_is_refused_with_its_place(tmp_path, text, message):
    (path := tmp_path / "q.json").write_text(text, "cp1252")
    with pytest.raises(ConfigurationError, match=re.escape(message)):
        load_questions(path)
