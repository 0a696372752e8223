"""The playground in a real browser, on the local server and on the proxy."""

import asyncio
import json
import subprocess
import sys
import threading

import pytest

from decision_cli.main import main
from decision_client import DecisionClient, load_questions
from decision_lab.local.models import resolve_model
from tests.client.conftest import behind_a_gateway
from tests.client.proxies import proxy_to
from tests.client.scripted import BUSY, NOT_FOUND, model_error, reply, scripted_server
from tests.support.browser import running_browser
from tests.support.servers import Caller, eventually, words
from tests.support.trained_models import QUESTIONS, tickets, trained_model, write_table

A, B = ".wording:nth-child(1)", ".wording:nth-child(2)"
MARKUP = "</pre></textarea><img src=/x onerror=\"document.title='run'\"><script>1</script>&amp;"
AWKWARD = 'it\'s "$HOME" `id` \\n $& é 請求'
TEAM = {
    "type": "choice",
    "instructions": "Which team should handle this?",
    "criteria": {
        "billing": "charges and refunds",
        "shipping": "late or lost parcels",
        "account": "signing in",
    },
}
NO_QUESTIONS = reply({"data": [{"id": "m"}]})
# The wording of the page's sample, with names that a line of text or a JavaScript object spoils.
DESKS = {"Cards: lost": "a: b", "2": None, "1": None, '"x" ': "two\nlines", MARKUP: None}
DESKS |= {f"a desk with quite a long name, number {number}": None for number in range(72)}
DESK = TEAM | {"criteria": DESKS}


@pytest.fixture(scope="module")
def browser():
    with running_browser() as running:
        yield running


@pytest.fixture(params=["local", "proxy"])
def url(request, gateway):
    if request.param == "local":
        yield gateway
        return
    with proxy_to(gateway) as proxy:
        yield proxy


@pytest.fixture(scope="module")
def scripted(sagemaker_stand_in):
    with proxy_to(sagemaker_stand_in.url) as proxy:
        yield proxy


@pytest.fixture(scope="module")
def trained():
    yield from behind_a_gateway("recent", resolve_model(str(trained_model())))


@pytest.fixture(scope="module")
def trained_on_fields(tmp_path_factory):
    folder, names = tmp_path_factory.mktemp("fields"), list(DESKS)
    rows = [
        {"message": row["text"], "Cart Total": 10 + at % 7, "plan": "ab"[at % 2]}
        | {"desk": names[at % len(names)]}
        for at, row in enumerate(tickets())
    ]
    (questions := folder / "questions.json").write_text(json.dumps({"desk": DESK}))
    flags = [f"--questions={questions}", f"--out={folder / 'desks.gguf'}", "--other-columns"]
    assert main(["train", str(write_table(folder / "rows.csv", rows)), *flags]) == 0
    yield from behind_a_gateway("recent", resolve_model(str(folder / "desks.gguf")))


def type_in(browser, wording=A, type=None, **fields):
    if type:
        browser.on(f"{wording} [value={type}]", "check")
    for name, text in fields.items():
        browser.on(f"{wording} [name={name}]", "fill", text)


def ask(browser, last=A):
    browser.on("#ask", "click")
    browser.on(f"{last} .answer:not(.outdated)", "waitFor")


def bars(browser, wording=A):
    labels, figures = (browser.texts(f"{wording} .{part}") for part in ("label", "percent"))
    return {label: float(text[:-1]) / 100 for label, text in zip(labels, figures, strict=True)}


def answer_to(gateway, state, question):
    body = {"state": state, "questions": {"team": question}, "debug": True}
    return Caller(gateway).ok(body)["answers"]["team"]


def copied(browser, form):
    browser.on(f"#export [value={form}]", "check")
    browser.on("#copy", "click")
    browser.on("#copy:text('Copied')", "waitFor")
    return browser.page("evaluate", "navigator.clipboard.readText()")


def test_it_shows_the_endpoints_answer_and_prompt_and_fetches_nothing_else(browser, url, gateway):
    browser.open(url)
    if url != gateway:
        assert browser.seen()["requests"] == [f"{url}/"], "a call could wake a deployed endpoint"
    browser.on("#state", "fill", "My parcel is late.")
    browser.on("#state", "press", "Control+Enter")
    browser.on(".bars", "waitFor")

    expected = answer_to(gateway, "My parcel is late.", TEAM)
    assert bars(browser) == pytest.approx(expected["probabilities"], abs=1e-3)
    assert browser.texts("h3") == browser.texts(".top .label") == [expected["choice"]]
    assert browser.texts(".prompt") == [expected["prompt"]]
    assert browser.texts(".flags li") == ["Not flagged for review", "Not calibrated"]
    track, fill = (browser.on(f".top .{part}", "boundingBox") for part in ("track", "fill"))
    assert fill["width"] / track["width"] == pytest.approx(max(bars(browser).values()), abs=0.01)
    fetched = [f"{url}/{path}" for path in ("", "v1/models", "v1/systemone")]
    assert browser.seen() == {"requests": fetched, "errors": []}


def test_a_trained_model_lists_its_questions_as_a_question_file_has_them(trained, tmp_path):
    listing = Caller(trained).send("GET", "/v1/models").json
    assert listing == Caller(trained).ok({"list_models": True})
    [model] = listing["data"]
    assert (model["questions"], model["fields"]) == (QUESTIONS, [{"name": None, "kind": "text"}])
    (file := tmp_path / "questions.json").write_text(json.dumps(model["questions"]))
    with DecisionClient(url=trained) as client:
        assert client.ask("My parcel is late.", load_questions(file))["team"].top == "shipping"


def test_a_trained_models_page_opens_on_its_questions(browser, trained):
    browser.open(trained)
    browser.on("#trained", "waitFor", {"timeout": 30_000})
    assert json.loads(copied(browser, "file")) == {"team": QUESTIONS["team"]}
    ask(browser)
    assert browser.texts("h3") == ["billing"]
    browser.on("#state", "fill", tickets()[0]["text"])
    ask(browser)
    assert "Backed by a promise" in browser.texts(".flags li")

    assert browser.texts("#trained button") == [each["instructions"] for each in QUESTIONS.values()]
    browser.on("#state", "fill", "I am furious! My parcel is late. It cannot wait.")
    for wording, expected in (("Is it urgent?", "yes"), ("How upset?", "angry")):
        browser.on(f"#trained :text('{wording}')", "click")
        ask(browser)
        assert browser.texts("h3") == [expected]
        assert browser.texts("#trained [aria-pressed=true]") == [wording]
    assert json.loads(copied(browser, "file")) == {"mood": QUESTIONS["mood"]}

    for fields, fault in (
        ({"levels": "calm\nlivid"}, "was trained on this question, but with other levels"),
        ({"instructions": "Is it raining?"}, "answers only the questions that it was trained on"),
    ):
        type_in(browser, **fields)
        ask(browser)
        assert fault in browser.texts("[role=alert]")[0]


def test_a_deployed_trained_model_answers_the_first_ask_and_is_not_called_before(browser, trained):
    with proxy_to(trained) as url:
        browser.open(url)
        browser.on("#state", "fill", "My parcel is late.")
        assert browser.seen()["requests"] == [f"{url}/"]
        ask(browser)
        assert browser.texts("h3") == ["shipping"]

        browser.open(url)
        type_in(browser, instructions="My own?")
        browser.on("#list", "click")
        browser.on("#trained", "waitFor")
        assert browser.on("[name=instructions]", "inputValue") == "My own?"


def test_a_rankers_page_says_what_it_is_and_invites_no_question(browser, ranker, gateway):
    with proxy_to(ranker) as url:
        browser.open(url)
        browser.on("#list", "click")
        browser.on("#ranker", "waitFor", {"timeout": 30_000})
        assert browser.texts("#summary") == [""]
        ask(browser)
        [problem] = browser.texts(".answer .problem")
        assert "rank" in problem
    browser.open(gateway)
    ask(browser)
    assert browser.on("#ranker", "isHidden")


def test_a_model_with_fields_and_77_awkward_options_is_asked_in_full(browser, trained_on_fields):
    browser.open(trained_on_fields, viewport={"width": 390, "height": 800})
    browser.on("#trained", "waitFor", {"timeout": 30_000})
    ask(browser)
    assert sorted(browser.texts(".label")) == sorted(DESKS)
    assert browser.texts("#fields .note") == ["message", "Cart Total", "plan"]

    state = {"message": "My parcel is late.", "Cart Total": 12, "plan": "a"}
    for at, value in enumerate(state.values(), 1):
        browser.on(f"#fields label:nth-child({at}) textarea", "fill", str(value))
    ask(browser)
    expected = answer_to(trained_on_fields, state, DESK)
    assert browser.texts("h3") == [expected["choice"]]
    assert json.dumps(json.loads(copied(browser, "file"))) == json.dumps({"desk": DESK})
    sent = subprocess.check_output(["sh", "-c", copied(browser, "curl")], timeout=120)
    from_curl = json.loads(sent)["answers"]["desk"]
    assert from_curl["question_hash"] == expected["question_hash"]
    assert from_curl["probabilities"] == pytest.approx(expected["probabilities"], abs=1e-4)
    assert '"Cart Total": 12,' in browser.texts("#code")[0]
    assert browser.on("main :is(img, script)", "count") == 0
    assert browser.page("evaluate", "document.documentElement.scrollWidth") == 390


def test_the_page_shows_how_a_state_was_read_and_which_field_is_unfamiliar(
    browser, trained_on_fields
):
    browser.open(trained_on_fields)
    browser.on("#trained", "waitFor", {"timeout": 30_000})
    browser.on("#fields .number textarea", "fill", "lots")
    ask(browser)
    assert any("(number): nothing" in line for line in browser.texts(".read li"))
    assert any(line.endswith("is not a number.") for line in browser.texts(".read .warning"))


def test_an_option_in_quotes_can_have_any_name(browser, gateway):
    browser.open(gateway)
    type_in(browser, options="Cards: lost\nCards: stolen")
    assert "double quotes" in browser.texts("#code")[0]
    type_in(browser, options='"Cards: lost"\n"Cards: stolen": by a thief\n"big" box: 5" wide')
    ask(browser)
    criteria = {"Cards: lost": None, "Cards: stolen": "by a thief", '"big" box': '5" wide'}
    assert list(bars(browser)) == list(criteria)
    assert json.loads(copied(browser, "file"))["team"]["criteria"] == criteria


def test_after_back_the_copy_is_what_the_form_shows(browser, gateway):
    browser.open(gateway)
    type_in(browser, type="score", instructions="How bad?", levels="fine\nawful")
    browser.page("goto", f"{gateway}/ping")
    browser.page("goBack")
    assert browser.on("[name=instructions]", "inputValue") == "How bad?"
    shown = {"team": {"type": "score", "instructions": "How bad?", "criteria": ["fine", "awful"]}}
    assert json.loads(browser.texts("#code")[0]) == shown
    assert browser.on("[name=levels]", "isVisible")
    assert json.loads(copied(browser, "file")) == shown


def scored(*probabilities):
    answer = {"type": "score", "score": 1, "probabilities": dict(enumerate(probabilities))}
    return reply({"answers": {"team": answer}})


def test_reworded_levels_are_compared_by_position(browser, scripted, sagemaker_stand_in):
    first = scored(0.2, 0.7, 0.1)
    sagemaker_stand_in.play(NO_QUESTIONS, first, scored(0.1, 0.6, 0.3), first, scored(0.6, 0.4, 0))
    browser.open(scripted)
    type_in(browser, type="score")
    browser.on("#compare", "click")
    type_in(browser, B, levels="mild\nmoderate\nsevere")
    ask(browser, B)
    assert browser.texts(".change") == ["\N{MINUS SIGN}10.0", "\N{MINUS SIGN}10.0", "+20.0"]
    assert browser.texts("#summary") == [
        "Both wordings pick the same level: “medium” and “moderate”."
    ]

    type_in(browser, B, levels="medium\nhigh\nextreme")
    ask(browser, B)
    assert browser.texts("#summary")[0].startswith("The wordings differ")


def test_the_copied_python_prints_a_levels_text(browser, gateway):
    browser.open(gateway)
    type_in(browser, type="score")
    ask(browser)
    printed = subprocess.check_output([sys.executable, "-c", copied(browser, "python")], text=True)
    assert printed.split()[:1] == browser.texts("h3")


def test_markup_stays_text_and_a_long_word_fits_a_phone(browser, gateway):
    browser.open(gateway, viewport={"width": 360, "height": 700})
    browser.on("#state", "fill", MARKUP)
    browser.on("#name", "fill", MARKUP)
    type_in(browser, instructions=MARKUP, options=f"{MARKUP}\n<b>{'w' * 200}</b>: {MARKUP}")
    browser.on("#compare", "click")
    ask(browser, B)

    assert browser.texts(f"{A} .prompt")[0].count(MARKUP) == 4
    assert list(bars(browser)) == [MARKUP, f"<b>{'w' * 200}</b>"]
    assert "<" in browser.texts("#summary")[0]
    assert browser.on("main :is(img, script, b)", "count") == 0
    assert (browser.page("title"), browser.seen()["errors"]) == ("Decision playground", [])
    assert browser.page("evaluate", "document.documentElement.scrollWidth") == 360


def test_two_wordings_are_compared_and_an_edit_outdates_its_answer(browser, gateway):
    browser.open(gateway)
    browser.on("#state", "fill", "Late.")
    browser.on("#compare", "click")
    type_in(browser, B, instructions="Who?", options="shipping\nbilling\nother")
    ask(browser, B)

    menu = dict.fromkeys(["shipping", "billing", "other"])
    reworded = TEAM | {"instructions": "Who?", "criteria": menu}
    a, b = (answer_to(gateway, "Late.", each) for each in (TEAM, reworded))
    assert bars(browser, B) == pytest.approx(b["probabilities"], abs=1e-3)
    *moved, new = (text.replace("\N{MINUS SIGN}", "-") for text in browser.texts(".change"))
    points = [100 * (b["probabilities"][k] - a["probabilities"][k]) for k in list(menu)[:2]]
    assert ([*map(float, moved)], new) == (pytest.approx(points, abs=0.1), "new")
    [summary] = browser.texts("#summary")
    assert a["choice"] in summary
    assert b["choice"] in summary
    assert summary.startswith("Both") == (a["choice"] == b["choice"])
    browser.on("#export-wording [value='1']", "check")
    assert json.loads(copied(browser, "file")) == {"team": reworded}

    type_in(browser, B, instructions="Who else?")
    assert [browser.on(f"{each} .outdated", "count") for each in (A, B)] == [0, 1]
    browser.on("#compare", "click")
    assert json.loads(copied(browser, "file")) == {"team": TEAM}


@pytest.mark.parametrize(
    ("fields", "criteria", "state"),
    [
        (
            {"type": "choice", "options": f"2: {AWKWARD}\n\n 1 \n10:30: a: b\n__proto__:"},
            {"2": AWKWARD, "1": None, "10:30": "a: b", "__proto__": None},
            f"{AWKWARD}\nEOF",
        ),
        ({"type": "score", "levels": f"low\n{AWKWARD}"}, ["low", AWKWARD], "0"),
        ({"type": "noul", "no": AWKWARD}, {"false": AWKWARD}, {"2": 2**70 + 1, "1": [None, 1.0]}),
    ],
    ids=["choice", "score", "yes or no"],
)
def test_each_copy_asks_what_the_page_asked(browser, gateway, tmp_path, fields, criteria, state):
    def printed(*command):
        return subprocess.check_output(command, text=True, timeout=120)

    browser.open(gateway)
    browser.on("#is-json", "setChecked", is_json := isinstance(state, dict))
    browser.on("#state", "fill", json.dumps(state) if is_json else state)
    type_in(browser, instructions=AWKWARD, **fields)
    ask(browser)
    question = {"type": fields["type"], "instructions": AWKWARD, "criteria": criteria}
    expected = answer_to(gateway, state, question)
    assert browser.texts(".prompt") == [expected["prompt"]]
    top = pytest.approx(max(bars(browser).values()), abs=1e-3)

    (file := tmp_path / "questions.json").write_text(copied(browser, "file"), encoding="utf-8")
    with DecisionClient(url=gateway) as client:
        from_file = client.decide(state, load_questions(file)["team"])
    assert from_file.raw["question_hash"] == expected["question_hash"]
    assert from_file.top_probability == top
    ours = f"{copied(browser, 'python')}print(answer.raw['question_hash'])"
    *_, probability, _, identity = printed(sys.executable, "-c", ours).split()
    assert (float(probability), identity) == (top, expected["question_hash"])
    from_curl = json.loads(printed("sh", "-c", copied(browser, "curl")))["answers"]["team"]
    for field in expected.keys() & {"question_hash", "probabilities", "noul"}:
        assert from_curl[field] == pytest.approx(expected[field], abs=1e-4)


def test_a_long_menu_starts_with_its_likeliest_option(browser, gateway):
    browser.open(gateway)
    type_in(browser, options="\n".join(f"desk {number}" for number in range(30)))
    ask(browser)
    shown = bars(browser)
    assert (len(shown), [next(iter(shown))]) == (30, browser.texts("h3"))
    assert [*shown.values()] == sorted(shown.values(), reverse=True)


def test_a_mistake_is_explained_and_nothing_typed_is_lost(browser, gateway):
    def problem(**fields):
        type_in(browser, **fields)
        ask(browser)
        return browser.texts("[role=alert]")[0]

    browser.open(gateway)
    assert "at least two options" in problem(options="one")
    assert browser.on("#copy", "isDisabled")
    assert '"one" is there twice' in problem(options="one\none: again")
    many = "\n".join(map(str, range(256)))
    assert problem(type="score", levels="\n".join("abcdefghijk")) == (
        "A question can have at most 10 levels, and this one has 11."
    )
    assert problem(type="choice", options=many) == (
        "A question can have at most 255 options, and this one has 256."
    )
    type_in(browser, options="one\none: again")
    browser.on("#state", "fill", words(5000, 0))
    assert "shorten the state" in problem(type="noul")
    browser.on("#is-json", "check")
    assert "not JSON" in problem()
    assert browser.on("[name=options]", "inputValue") == "one\none: again"


def answered(**fields):
    probabilities = {"billing": 0.9998, "shipping": 0.0002, "account": 0}
    answer = {"type": "choice", "probabilities": probabilities, **fields}
    return {"model": MARKUP, "answers": {"team": answer}}


def test_the_endpoints_flags_warnings_and_errors_are_shown_as_text(
    browser, scripted, sagemaker_stand_in
):
    flags = dict.fromkeys(("needs_review", "calibrated", "unfamiliar"), True)
    flagged = answered(**flags, answered_by="fallback", prompt=None) | {"warnings": [MARKUP]}
    sagemaker_stand_in.play(NO_QUESTIONS, reply(flagged), BUSY, NOT_FOUND, model_error(500, MARKUP))
    browser.open(scripted)
    ask(browser)
    assert browser.texts(".flags li") == [
        "Needs review",
        "Calibrated",
        "Unlike the training data",
        "Answered by the fallback",
    ]
    assert browser.texts(".percent") == [">99.9%", "<0.1%", "0.0%"]
    assert browser.texts(".warning:not([hidden])") == [MARKUP]
    assert MARKUP in browser.texts(".facts")[0]
    assert "Only an instruct model" in browser.texts(".answer")[0]
    assert 'DecisionClient(endpoint="router")' in copied(browser, "python")
    for message in ("the queue is full", "Endpoint router of account", MARKUP):
        ask(browser)
        assert message in browser.texts("[role=alert]")[0]


def test_a_late_answer_to_an_earlier_question_is_never_shown(browser, scripted, sagemaker_stand_in):
    released = threading.Event()

    async def late(request):
        await asyncio.to_thread(released.wait, 120)
        return await reply(answered(prompt="earlier"))(request)

    sagemaker_stand_in.play(NO_QUESTIONS, late, reply(answered(prompt="later")))
    browser.open(scripted)
    browser.on("#ask", "click")
    eventually(lambda: sagemaker_stand_in.bodies[1:])
    type_in(browser, instructions="Which desk?")
    assert browser.texts("#summary") == [""]
    released.set()
    ask(browser)
    assert browser.texts(".prompt") == ["later"]


def test_another_sites_page_can_neither_ask_nor_frame_it(browser, scripted, sagemaker_stand_in):
    """Another port of this machine is another site too."""
    tries = """async (url) => {
        await Promise.allSettled([
            fetch(`${url}/v1/systemone`, {method: "POST", mode: "no-cors", body: "{}"}),
            fetch(`${url}/v1/models`, {mode: "no-cors"}),
        ]);
        const frame = Object.assign(document.createElement("iframe"), {src: url});
        await new Promise((loaded) => document.body.append(Object.assign(frame, {onload: loaded})));
    }"""
    sagemaker_stand_in.play(reply())
    with scripted_server() as other:
        other.play(reply("{}"))
        browser.open(other.url)
        browser.page("evaluate", f"({tries})({json.dumps(scripted)})")
        assert f"{scripted}/v1/systemone" in browser.seen()["requests"]
        assert browser.on("iframe >> internal:control=enter-frame >> #ask", "count") == 0
    assert sagemaker_stand_in.bodies == []
