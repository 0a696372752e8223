"""Scores a model on labelled cases."""

from dataclasses import replace
from os import PathLike
from pathlib import Path

from decision_client import ConfigurationError, DecisionClient
from decision_lab.arguments import explains_arguments
from decision_lab.asking.ranking import check_settings
from decision_lab.cases.graded import GradedQueries
from decision_lab.cases.reading import read_cases_or_queries, sample
from decision_lab.evaluation.hosting import Hosting
from decision_lab.evaluation.limits import Limits
from decision_lab.evaluation.promises import promises_for_run, read_promises
from decision_lab.evaluation.ranking.runner import evaluate_ranking
from decision_lab.evaluation.results import Evaluation, check_folder, hides_cases, write_run
from decision_lab.evaluation.runner import ask_cases, working_folder
from decision_lab.tables.options import Data, Questions, TableOptions


@explains_arguments
def evaluate(
    data: Data,
    questions: Questions | None = None,
    *,
    client: DecisionClient,
    out: str | PathLike[str] | None = None,
    table: TableOptions = TableOptions(),
    concurrency: int = 4,
    orders: int | None = None,
    criterion: str | None = None,
    limit: int | None = None,
    promise: str | PathLike[str] | None = None,
    hide_cases: bool | None = None,
    hosting: Hosting = Hosting(),
    limits: Limits = Limits(),
) -> Evaluation:
    """Asks `client` about each labelled case, and scores the answers against the labels.

        run = evaluate("tickets.csv", Choice("Which team?", ["billing", "sales"]), client=client)
        print(run.accuracy)

    With no question, a table with the columns `query`, `candidate` and `grade` is a ranking:

        print(evaluate("graded.csv", client=client).ndcg)

    Args:
        data: A file, a list of files, rows or a data frame, with the columns `text` and `label`.
        questions: One question, several by name, or a wording whose options are the labels.
            Leave it out for a ranking, and for JSON cases and review sheets, which hold their own.
        out: A folder for the predictions, the metrics and the report. A run that is there is
            resumed. Without it nothing is kept, so an interrupted run starts again.
        table: Other names for the columns, and how to read them.
        concurrency: How many requests are sent at once.
        orders: Average each answer over this many orders of the options.
        criterion: What a language model ranks by, such as "Would this shopper buy it?".
        limit: Use only a fixed random sample of this many cases, or of whole queries.
        promise: The calibration or trained model that answers, to report if its promises held.
        hide_cases: Leave the cases' text, file names and hosts out of the report. `out` remembers
            the choice, and False undoes it.
        hosting: What serves the model, for the cost of 1,000 decisions.
        limits: What the run must reach. A miss is listed in `missed_limits`, and raises nothing.
    """
    for name, count in {"concurrency": concurrency, "orders": orders, "limit": limit}.items():
        if count is not None and count < 1:
            raise ConfigurationError(f"--{name} ({count}) must be 1 or more")
    found = read_cases_or_queries(data, questions, table, ranks=criterion is not None)
    folder = None if out is None else Path(out)
    if criterion is not None or isinstance(found, GradedQueries):
        check_settings(criterion, question=questions, orders=orders, promise=promise)
    if isinstance(found, GradedQueries):
        return evaluate_ranking(
            found.sample(limit) if limit else found,
            client,
            folder,
            criterion=criterion,
            concurrency=concurrency,
            hide_cases=hide_cases,
            hosting=hosting,
            limits=limits,
        )
    cases = sample(found.cases, limit) if limit else found.cases
    limits.check(label for case in cases for label in case.labels)
    promises = read_promises(Path(promise)) if promise else []
    earlier = check_folder(folder) if folder else {}
    hide_cases = hides_cases(folder, hide_cases)  # now, since the run may be interrupted
    with working_folder(folder) as place:
        predictions = ask_cases(
            client,
            cases,
            place,
            concurrency=concurrency,
            orders=orders,
            instance_types=hosting.instance_types,
        )
    facts = {
        "concurrency": concurrency,
        "unlabelled": found.unlabelled,
        "hosting": hosting.to_json(earlier.get("hosting")),
        **({"notes": found.notes} if found.notes else {}),
        **promises_for_run(predictions, promises, earlier),
    }
    run = write_run(folder, predictions, facts, hide_cases=hide_cases)
    return replace(run, missed_limits=limits.missed(predictions, run.metrics))
