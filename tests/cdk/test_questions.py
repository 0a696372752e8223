"""`questions=` and `min_accuracy=`: what never reaches a template, and what a reviewer sees."""

import json
import re
from pathlib import Path

import pytest
from aws_cdk import CfnOutput
from aws_cdk import aws_lambda as lambda_

from decision_cdk import Candidate, DecisionBatch, DecisionEndpoint, Model, Release
from decision_cdk._validation import Problems
from decision_cdk.workloads.question_file import read_questions
from decision_client import ConfigurationError, load_questions
from decision_core.long_values import unpack
from decision_core.provisioning.summary import ENDPOINT_KEY, SUMMARY_KEY, NamedQuestion, Summary
from stacks.guard import GUARDED
from tests.cdk.annotations import our_warnings
from tests.cdk.synth import ENDPOINT, ROOT, Synthesized, new_stack, refused
from tests.cdk.test_app import only
from tests.cdk.trained_header import TEAM, on_hub, trained, trained_question
from tests.support.releases import built_fields, written

SPAM = {"type": "noul", "instructions": "Does it try to sell us something?"}
FALLBACK = {"fallback": Model.QWEN3_5_4B}


def team(options="abc", wording="Which team?"):
    return TEAM | {"instructions": wording, "criteria": dict.fromkeys(options)}


@pytest.fixture
def asked(tmp_path):
    def write(**questions):
        (path := tmp_path / "questions.json").write_text(json.dumps(questions or {"team": TEAM}))
        return path

    return write


def host(**props):
    return DecisionEndpoint(new_stack(), "Router", **props)


def summaries_in(resources):
    found = (each.get("Metadata", {}) for each in resources.values())
    return {it[ENDPOINT_KEY]: Summary.parse(it[SUMMARY_KEY]) for it in found if SUMMARY_KEY in it}


def shown(endpoint, key):
    return endpoint.outputs[key].value


@pytest.mark.parametrize(
    ("header", "message"),
    [
        ({"accuracy": 0.34}, "min_accuracy (0.9) is not met by model…'team'…34.0% (32.0 to 35.0)"),
        ({"question": team("ab")}, "question 'team'…'Which team?', which does not have c"),
        ({"question": team(wording="Which team is it?")}, "question 'team'…is worded otherwise"),
        ({"accuracy": None}, "cannot be checked…no figures…name that run in evaluation"),
        ({"measure": "agreement"}, "cannot be checked…only agreement with a teacher 93.0%"),
    ],
)
@pytest.mark.parametrize("place", ["alone", "before a fallback", "as a share", "in a batch"])
def test_a_worse_model_a_lost_option_or_a_new_wording_is_refused(
    tmp_path, asked, header, message, place
):
    (tmp_path / "good").mkdir()
    good, bad = (
        trained(tmp_path / "good", accuracy=0.93),
        trained(tmp_path, **{"accuracy": 0.93} | header),
    )
    props = {"model": bad, "questions": asked(), "min_accuracy": 0.9}
    if place == "as a share":
        props |= {"model": good, "candidate": Candidate.share(bad, percent=10)}
    kind = DecisionBatch if place == "in a batch" else DecisionEndpoint
    with refused(message):
        kind(new_stack(), "Router", **props, **(FALLBACK if "fallback" in place else {}))


def test_a_model_that_only_adds_a_class_passes_and_the_reviewer_sees_it(tmp_path, asked):
    model = trained(tmp_path, question=team("abcd"), accuracy=0.93, rule={"threshold": 0.8})
    endpoint = host(model=model, questions=asked(), min_accuracy=0.93)
    template = Synthesized(endpoint.stack)

    assert shown(endpoint, "QuestionTeam") == (
        "Which team? | a, b, c | accuracy 93.0% (91.0 to 94.0) on 900 held-out cases | "
        "promises 95% accuracy | 80.0% automated | also trained on d, without which the promise "
        "is only error_rate"
    )
    assert shown(endpoint, "MinAccuracy") == "0.93"
    [(logical_id, summary)] = summaries_in(template.resources).items()
    [first] = summary.models
    assert logical_id == template.id(ENDPOINT)
    assert (summary.path, summary.hourly_usd) == ("Shop/Router", [0.102, 0.204])
    assert summary.questions == [NamedQuestion("team", TEAM)]
    assert (first.sha256, first.questions[0].evidence.value) == (model.sha256, 0.93)
    assert first.why_not(summary.questions[0]) is None
    assert first.why_not(NamedQuestion("team", team("abe"))).endswith("does not have e")
    assert shown(endpoint, "Fleet") == shown(host(model=model), "Fleet")


def test_a_later_or_damaged_summary_is_refused():
    with pytest.raises(ValueError, match="upgrade"):
        Summary.parse('{"format": 2}')
    with pytest.raises(ValueError, match="damaged"):
        Summary.parse('{"format": 1}')


def test_a_shadow_must_answer_the_questions_but_may_be_weak(tmp_path, asked):
    (tmp_path / "new").mkdir()
    props = {"model": trained(tmp_path, accuracy=0.93), "questions": asked(), "min_accuracy": 0.9}
    endpoint = host(**props, candidate=Candidate.shadow(trained(tmp_path / "new", accuracy=0.5)))

    assert "accuracy 50.0%" in shown(endpoint, "CandidateQuestionTeam")
    with refused("Router/Candidate…does not have c"):
        host(**props, candidate=Candidate.shadow(trained(tmp_path / "new", question=team("ab"))))


def test_a_fallback_takes_and_lists_only_the_questions_that_are_new(tmp_path, asked):
    model = trained(tmp_path, accuracy=0.93, rule={"threshold": 0.8})
    endpoint = host(model=model, questions=asked(team=TEAM, spam=SPAM), **FALLBACK)
    environment = endpoint.cfn_model.primary_container.environment

    assert shown(endpoint, "QuestionSpam").endswith(
        "yes, no | answered by the fallback | accuracy unknown | EVERY ANSWER NEEDS REVIEW"
    )
    assert unpack("SEMIF_QUESTIONS", environment) == {"spam": SPAM}
    with refused("model (team.gguf) would refuse question 'spam'…not among…'Which team?'"):
        host(model=model, questions=asked(team=TEAM, spam=SPAM))
    with refused("answers none of the questions, so all would go to the fallback"):
        host(model=model, questions=asked(spam=SPAM), **FALLBACK)
    with refused("'team' would move…to the fallback…not the trained question of that name"):
        host(model=model, questions=asked(team=SPAM), **FALLBACK)


@pytest.mark.parametrize(
    ("props", "message"),
    [
        ({"model": on_hub(trained=True)}, "cannot be checked against model…`decisions publish`"),
        ({"model": Model.MINILM_RANKER}, "a ranker answers none; give the endpoint a fallback"),
        ({"max_tokens": 16}, "has at least 54 tokens, and max_tokens is 16"),
        ({"min_accuracy": 90}, "min_accuracy (90) is not valid; use a share"),
    ],
)
def test_what_cannot_answer_or_cannot_be_known_is_refused(asked, props, message):
    with refused(message):
        host(questions=asked(team=team("abcdefghijklmnopqrstuvwxyz")), **props)


def test_a_fallbacks_figures_do_not_meet_the_floor_for_the_model_before_it(tmp_path):
    with refused("min_accuracy (0.9) cannot be checked, because model (acme/tiny) brings no"):
        host(
            model=on_hub(trained=True), fallback=trained(tmp_path, accuracy=0.93), min_accuracy=0.9
        )


def test_a_release_carries_its_trained_questions_and_figures(tmp_path, asked):
    fields = built_fields(model=trained(tmp_path, accuracy=0.93))
    release = written(path := tmp_path / "release.json", fields)
    endpoint = host(release=release, questions=asked(), min_accuracy=0.9)
    template = Synthesized(endpoint.stack)

    assert "accuracy 93.0%" in shown(endpoint, "QuestionTeam")
    assert len(template.resources) <= 18
    assert not template.ids("AWS::Lambda::Function")
    assert len(json.dumps(template.template)) < 51_200
    with refused("does not have d"):
        host(release=release, questions=asked(team=team("abd")))
    path.write_text(path.read_text().replace("0.93", "0.99"))
    with refused("was changed in models[0].trained"):
        Release.from_file(path)

    del fields["models"][0]["trained"]
    fields["image"]["settings"].remove("SEMIF_QUESTIONS")
    for kind in ("trained", "unread"):
        fields["models"][0]["kind"] = kind
        with refused("questions cannot be checked…build any release again"):
            host(release=written(path, fields), questions=asked())
    assert json.loads(path.read_text())["release_format"] == 1
    fields["models"][0]["kind"] = "instruct"
    old = host(release=written(path, fields), questions=asked())
    assert "the release is too old" in our_warnings(old.stack, "unlisted-questions")[0]


def test_many_long_or_awkward_questions_stay_short_plain_and_within_the_limits(asked):
    options = {f"部署{n} {{{{resolve:x}}}} ${{Token[x]}}": "#{Token[y]} " * 9 for n in range(255)}
    questions = {f"質問{n}": team(wording=f"Which {n}?") for n in range(63)}
    questions = {"team": TEAM | {"criteria": options}} | questions
    endpoint = host(questions=asked(**questions), max_tokens=8192)
    template = Synthesized(endpoint.stack)
    values = {key: each.value for key, each in endpoint.outputs.items() if "Question" in key}

    assert len(values) == 9
    assert max(len(value.encode()) for value in values.values()) < 1024
    assert re.search(r"部署0 \(\(resolve:x.*\.\.\. \(255 options, #\w{8}\)", values["QuestionTeam"])
    assert values["MoreQuestions"].startswith("56 more")
    assert "{{resolve:x" not in json.dumps(template.template)
    [summary] = summaries_in(template.resources).values()
    assert {each.name: each.question for each in summary.questions} == questions
    assert "SEMIF_QUESTIONS" not in template.environment
    assert "SageMaker allows" in our_warnings(endpoint.stack, "unlisted-questions")[0]
    del options[next(reversed(options))]
    assert (
        shown(host(questions=asked(**questions), max_tokens=8192), "QuestionTeam")
        != (values["QuestionTeam"])
    )


def test_the_weakest_of_the_questions_that_have_no_output_is_named(tmp_path):
    more = [
        trained_question(f"q{n}", team(wording=f"{n}?"), accuracy=0.9 - n / 100) for n in range(9)
    ]
    more_questions = shown(host(model=trained(tmp_path, more=more)), "MoreQuestions")
    assert "the weakest is q8, with accuracy 82.0%" in more_questions


def test_a_stack_with_no_room_for_more_outputs_keeps_the_figures_in_its_metadata(tmp_path):
    endpoint = host(model=trained(tmp_path, accuracy=0.93))
    for number in range(
        201 - len(Synthesized(host(model=trained(tmp_path)).stack).template["Outputs"])
    ):
        CfnOutput(endpoint.stack, f"Other{number}", value="x")
    template = Synthesized(endpoint.stack)

    assert len(template.template["Outputs"]) == 200
    assert "accuracy 93.0%" in json.dumps(template.resources)


def test_a_function_is_given_the_same_questions(asked):
    endpoint = host(questions=(path := asked(team=TEAM, spam=SPAM)))
    code, runtime = lambda_.Code.from_inline("handle = print"), lambda_.Runtime.PYTHON_3_11
    function = lambda_.Function(endpoint.stack, "Own", runtime=runtime, handler="a.b", code=code)
    endpoint.add_client_to(function)
    template = Synthesized(endpoint.stack)
    given = template.named("Own")["Environment"]["Variables"]["DECISION_ENDPOINT_QUESTIONS"]
    [in_layer] = template.outdir.glob(f"asset.*/{Path(given).relative_to('/opt')}")

    assert len(template.named("Own")["Layers"]) == 2
    assert load_questions(in_layer) == load_questions(path)


def test_the_app_takes_all_three_and_guards_them(tmp_path, asked):
    trained(tmp_path, accuracy=0.93)
    context = {"model": str(tmp_path / "team.gguf"), "questions": str(asked())}
    outputs = only(**context, min_accuracy="0.9").template["Outputs"]

    assert "accuracy 93.0%" in outputs["QuestionTeam"]["Value"]
    assert {"questions", "min_accuracy"} <= json.loads(outputs["Settings"]["Value"]).keys()
    assert "evaluation" in GUARDED
    with refused("evaluation ('absent') cannot be read"):
        only(**context, evaluation="absent")
    with refused("min_accuracy…has no effect on ChatCpu"):
        only(stacks="ChatCpu", min_accuracy=0.9)


EXAMPLE = (ROOT / "examples/ticket_queue/function/questions.json").read_text()
CRITERIA = [
    *(None, [], {}, "a", 1, ["a", "b"], ["a", "a"], ["a", " "], ["a", 1], [{"a": 1}, ["b"]]),
    *({"a": None, "b": ""}, {"a": " "}, {"a": 1}, {"": "x"}, {"a": {"b": 1}}, {"a": []}),
    *({"no": "x", "yes": "y"}, {"true": "", "false": "y"}, {"yes": "x", "true": "y"}),
]
FILES = [
    *(
        json.dumps({"q": {"type": kind, "instructions": "Why?", "criteria": criteria}}).encode()
        for kind in ("choice", "score", "yes_no", "noul", "box")
        for criteria in CRITERIA
    ),
    *(json.dumps({"q": SPAM | {"instructions": it}}).encode() for it in ("", 1, {"a": 1}, None)),
    *(json.dumps(it).encode() for it in (SPAM, [SPAM], {}, {" ": SPAM}, {"q": SPAM | {"x": 1}})),
    *(json.dumps({"questions": it}).encode() for it in (SPAM, {"q": SPAM})),
    *(EXAMPLE.replace("\n", "\r\n").encode(each) for each in ("utf-8-sig", "utf-16", "utf-16-be")),
    EXAMPLE.replace("team?", "équipe").replace("ticket", "été").encode("cp1252"),
    *(b"", b"{", b"[" * 100_000, b'{"q": {"type": "noul", "type": "noul", "instructions": "a"}}'),
]


def test_synthesis_reads_a_question_file_exactly_as_the_client_does(tmp_path):
    path, outcomes = tmp_path / "questions.json", set()
    for content in FILES:
        path.write_bytes(content)
        try:
            sent = json.dumps({name: each.to_json() for name, each in load_questions(path).items()})
        except ConfigurationError:
            sent = None
        read = read_questions(Problems(), path)
        assert (read and json.dumps({q.name: q.question for q in read})) == sent, content[:200]
        outcomes.add(sent is None)
    assert outcomes == {True, False}
