"""Finds context keys that were probably meant for this app, and that it would ignore.

Context also holds the CDK's keys and the user's own. So only a near miss of a setting is refused.
Another name for one gets a warning, because an app with more stacks may really read `bucket_name`.
"""

import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from difflib import get_close_matches

from decision_cdk import InvalidProps
from decision_cdk.artifacts.model import catalogue_name, plain_name
from stacks.context import KEYS, SETTINGS

# These are too unlike their settings for difflib to match.
_SYNONYMS = {
    "alarm_topic_arn": "alarmtopic|snstopic(arn)?|topicarn",
    "asynchronous": "async(inference)?",
    "bucket": "bucketname|s3bucket",
    "encryption_key_arn": "encryptionkey|keyarn|kmskey(arn|id)?",
    "fallback": "fallbackmodel",
    "instance_type": "instance",
    "max_instances": "maxcapacity",
    "min_instances": "mincapacity",
    "model": "hfmodelid|model(id|name|path|uri|url)",
    "model_token_secret": "(hf|hub|model)token",
    "repository": "ecrrepository",
}
_SET_ELSEWHERE = {
    "choose where to deploy with AWS_REGION, and with --profile": (
        "(aws)?(region|account(id)?|profile)"
    ),
    "a network or a role needs the constructs in an app of your own": (
        "vpc(id)?|subnet(s|ids)|securitygroup(s|ids?)|(execution)?role(arn)?"
    ),
}


def refuse_misspelt_keys(values: Mapping[str, object], stacks: Sequence[str]) -> None:
    valid = [*SETTINGS, *(f"{stack}:{key}" for stack in stacks for key in KEYS)]
    for key, value in values.items():
        close = key not in valid and get_close_matches(key, valid, n=1, cutoff=0.85)
        if close and not _is_unrelated(key, str(value)):
            meant = _intended(key, stacks) or close[0]
            shown = "..." if meant.endswith("_token_secret") else value  # it may be the token
            raise InvalidProps(
                f"Context: {key} ({shown!r}) is not a setting; did you mean {meant}?"
            )


def ignored_keys(
    values: Mapping[str, object], stacks: Sequence[str], chosen: Sequence[str]
) -> Iterator[tuple[str, str]]:
    """Each key that has no effect, with what to do."""
    for key, value in values.items():
        stack, _, name = key.rpartition(":")
        if (meant := _intended(key, stacks)) not in (None, key) and not _is_unrelated(
            key, str(value)
        ):
            yield key, f"the setting is called {meant}"
        elif stack and stack not in stacks:
            continue
        elif fix := _first_match(_SET_ELSEWHERE, name):
            yield key, fix
        elif stack and name not in KEYS:
            yield key, "docs/reference/context.md lists the settings"
        elif stack and stack not in chosen:
            yield key, f"it is for another stack, which -c stacks={stack} deploys"


def _intended(key: str, stacks: Sequence[str]) -> str | None:
    prefix, _, name = key.rpartition(":")
    # A key that names one of our stacks is surely meant for us, so a looser match will do.
    meant = _first_match(_SYNONYMS, name) or _nearest(name, SETTINGS, 0.75 if prefix else 0.85)
    if meant and prefix:
        stack = _nearest(prefix, stacks, 0.85)
        return stack and (meant if meant == "stacks" else f"{stack}:{meant}")
    return meant


def _first_match(patterns: Mapping[str, str], name: str) -> str | None:
    return next((key for key in patterns if re.fullmatch(patterns[key], plain_name(name))), None)


def _nearest(name: str, known: Iterable[str], cutoff: float) -> str | None:
    spellings = {each.lower(): each for each in known}
    close = get_close_matches(name.lower(), spellings, n=1, cutoff=cutoff)
    return spellings[close[0]] if close else None


def _is_unrelated(key: str, value: str) -> bool:
    """Whether it is an ordinary word that happens to be close to a setting."""
    match plain_name(key):
        case "mode":
            return not (catalogue_name(value) or re.search(r"://|\.gguf$", value))
        case "tag":
            return "=" not in value
        case word:
            return word in ("deploymentid", "releases", "releaseid", "exports", "candidates")
