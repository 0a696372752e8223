"""Has an endpoint rank graded queries, in a run's folder that can be resumed."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from decision_client import ConfigurationError, DecisionClient
from decision_core.questions import as_text
from decision_lab.asking.answers import Failure
from decision_lab.asking.labeller import progress_file
from decision_lab.asking.ranking import Scores, score_queries
from decision_lab.cases.case import digest
from decision_lab.cases.graded import GradedQueries, GradedQuery
from decision_lab.evaluation.hosting import Hosting
from decision_lab.evaluation.limits import Limits
from decision_lab.evaluation.predictions import PREDICTIONS, STATE_CHARACTERS
from decision_lab.evaluation.ranking.report import RankingEvaluation, write_ranking_run
from decision_lab.evaluation.ranking.stored import (
    RankedQuery,
    holds_rankings,
    read_rankings,
    write_rankings,
)
from decision_lab.evaluation.results import check_folder, hides_cases
from decision_lab.evaluation.runner import working_folder


def evaluate_ranking(
    graded: GradedQueries,
    client: DecisionClient,
    folder: Path | None,
    *,
    criterion: str | None,
    concurrency: int,
    hide_cases: bool | None,
    hosting: Hosting,
    limits: Limits,
) -> RankingEvaluation:
    limits.check_for_ranking()
    earlier = check_folder(folder) if folder else {}
    source = (criterion, client.target, hosting.instance_types)
    blanks = [_unanswered(query, *source) for query in graded.queries]
    if folder and (other := _other_run(folder / PREDICTIONS, blanks)):
        raise ConfigurationError(
            f"{folder} holds a run {other}; choose another --out, or delete that folder"
        )
    hide_cases = hides_cases(folder, hide_cases)  # now, since the run may be interrupted
    with (
        working_folder(folder) as place,
        score_queries(
            client,
            graded.queries,
            criterion,
            out=place / PREDICTIONS,
            concurrency=concurrency,
            part_of=folder,
        ) as results,
    ):
        rankings = list(map(_answered, blanks, results))
        if folder:
            write_rankings(folder / PREDICTIONS, rankings)
        hosted = hosting.to_json(earlier.get("hosting"))
        facts = {"concurrency": concurrency, "hosting": hosted, "notes": graded.notes}
        run = write_ranking_run(folder, rankings, facts, hide_cases=hide_cases)
    return replace(run, missed_limits=limits.missed_by_ranking(run.metrics))


def _unanswered(
    graded: GradedQuery, criterion: str | None, target: str, instance_types: str | None
) -> RankedQuery:
    return RankedQuery(
        query=as_text(graded.query)[:STATE_CHARACTERS],
        query_hash=digest(graded.query),
        group=graded.group,
        family=graded.family,
        file=Path(graded.file).name,
        rows=graded.rows,
        candidates=[as_text(each)[:STATE_CHARACTERS] for each in graded.candidates],
        grades=graded.grades,
        criterion=criterion,
        target=target,
        instance_types=instance_types,
    )


def _answered(blank: RankedQuery, result: Scores | Failure) -> RankedQuery:
    if isinstance(result, Failure):
        return replace(blank, error=result.message, error_code=result.code)
    return replace(blank, **vars(result))


def _other_run(path: Path, blanks: Sequence[RankedQuery]) -> str | None:
    """What the stored answers belong to, if this run must not take their place."""
    if not (path.is_file() and path.stat().st_size):
        return None
    if not holds_rankings(path):
        return "that is no ranking"
    if not (stored := [each for each in read_rankings(path) if not each.failed]):
        return None
    old, new = stored[0], blanks[0]
    if old.target != new.target:
        return f"on {old.target}"
    if old.criterion != new.criterion:
        return "with another --criterion"
    # On other instances, the latency and the cost would be another machine's.
    if len({old.instance_types, new.instance_types} - {None}) > 1:
        return f"on {old.instance_types}"
    if not _pairs(stored) & _pairs(blanks):
        return "on other queries or candidates"
    # Only the journal can show that the endpoint still serves the same model.
    if not (progress := progress_file(path)).exists():
        return f"that cannot be resumed without its {progress.name}"
    return None


def _pairs(rankings: Sequence[RankedQuery]) -> set[tuple[str, str]]:
    return {(each.query_hash, candidate) for each in rankings for candidate in each.candidates}
