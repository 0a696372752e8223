"""Pairs each stack with its earlier self, and gathers what there is to say."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

from decision_cli.app.account import Account
from decision_cli.app.assembly import LEFT_OUT, NESTED_STACK, Stack, matching
from decision_cli.plan.changes import Changes, Will
from decision_cli.plan.cost import cost
from decision_cli.plan.deployed import as_returned, deployed
from decision_cli.plan.endpoints import endpoints
from decision_cli.plan.findings import Finding, Level, Topic, in_words, quoted, some
from decision_cli.plan.losses import losses
from decision_cli.plan.resolving import resolve, text_of
from decision_cli.plan.rights import rights
from decision_cli.terminal import say
from decision_client import DecisionError

#: A stack before and after. None is before its first deploy.
Pair = tuple[Stack | None, Stack]
#: Up to this many changed resources are named, and more are counted.
_FEW = 4


def against_account(caller: Account, stacks: Sequence[Stack]) -> Iterator[Finding]:
    pairs: list[Pair] = []
    for stack in stacks:
        try:
            account = caller.of(stack)
            stack = replace(stack, account=account.id, region=account.region)
            before = deployed(account, stack)
        except DecisionError as error:
            yield Finding(Topic.DEPLOY, stack.id, quoted(str(error), 600), Level.UNKNOWN)
            continue
        after = as_returned(stack, before) if before else stack
        if after != stack:
            say(f"CloudFormation hides {stack.id}'s non-ASCII letters, so they are not compared.")
        pairs.append((before, after))
    yield from _findings(pairs)


def against_assembly(
    earlier: Sequence[Stack], stacks: Sequence[Stack], patterns: Sequence[str]
) -> Iterator[Finding]:
    chosen = matching([*stacks, *earlier], patterns)
    left, pairs = list(earlier), list[Pair]()
    for stack in stacks:
        if before := next((each for each in left if _is_same(each, stack)), None):
            left.remove(before)
        if stack in chosen or before in chosen:
            pairs.append(_as_if_deployed(before, stack) if before else (None, stack))
    for stack in (each for each in left if each in chosen):
        detail = "is no longer in the app, but runs and bills until you delete it"
        yield Finding(Topic.DEPLOY, stack.id, detail)
        stays = replace(stack, id=f"{stack.id} (removed)")
        pairs.append((stays, stays))
    yield from _findings(pairs)


def _as_if_deployed(before: Stack, after: Stack) -> Pair:
    account, region = after.account or before.account, after.region or before.region
    declared = before.templates[0].content.get("Parameters", {})
    values = {name: text_of(it["Default"]) for name, it in declared.items() if "Default" in it}
    before = replace(before, id=after.id, account=account, region=region, parameters=values)
    return before, replace(after, account=account, region=region)


def _is_same(one: Stack, other: Stack) -> bool:
    places = ((one.account, other.account), (one.region, other.region))
    return one.name == other.name and all(None in pair or pair[0] == pair[1] for pair in places)


def _findings(pairs: Sequence[Pair]) -> Iterator[Finding]:
    befores, afters = [], []
    for before, after in pairs:
        if before is None:
            yield Finding(Topic.DEPLOY, after.id, "is new, so this is its first deploy")
        else:
            yield from _left_out(before, after)
            unread = _unread(before) | _unread(after)
            before, after = _without(before, unread), _without(after, unread)
            # `cdk deploy` keeps the value of each parameter, whatever its new default.
            after = replace(after, parameters=before.parameters)
            befores.append(before)
        afters.append(after)
    changes = Changes(resolve(befores), resolve(afters))
    for describe in (_hidden, losses, endpoints, rights):
        yield from describe(changes)
    if totals := list(_totals(changes)):
        yield from cost(changes)
        yield from totals


def _left_out(before: Stack, after: Stack) -> Iterator[Finding]:
    recorded = before.templates[0].content.get("Outputs", {}).get("Settings", {}).get("Value")
    for name, lines in after.templates[0].left_out(recorded if isinstance(recorded, str) else None):
        detail = LEFT_OUT.format(quoted(lines, 600), quoted(f"-c {name}=none"))
        yield Finding(Topic.DEPLOY, f"{after.id}'s {name}", detail, Level.STOP)


def _unread(stack: Stack) -> set[tuple[str, ...]]:
    nested = {(*it.path, name) for it in stack.templates for name in it.resources(NESTED_STACK)}
    return nested - {template.path for template in stack.templates}


def _without(stack: Stack, paths: set[tuple[str, ...]]) -> Stack:
    """A nested stack that only one side can read would seem to lose or gain all that it has."""
    kept = [it for it in stack.templates if not any(it.path[: len(p)] == p for p in paths)]
    return replace(stack, templates=kept)


def _hidden(changes: Changes) -> Iterator[Finding]:
    for each in (*changes.added, *changes.updated):
        if each.type == NESTED_STACK and each.properties.get("TemplateURL"):
            detail = "this nested stack changes, and its template is not in the assembly"
            yield Finding(Topic.DATA, each.name, detail, Level.UNKNOWN)
    changed = {each.stack for each in (*changes.added, *changes.updated, *changes.removed)}
    for (stack, name), macros in changes.after.settings.items():
        if name == "Transform" and stack in changed:
            detail = f"the macro {quoted(str(macros))} rewrites its template during the deploy"
            yield Finding(Topic.DATA, stack, detail, Level.UNKNOWN)


def _totals(changes: Changes) -> Iterator[Finding]:
    replaced = [now for _, now in changes.pairs if changes.replaced[now.key] is Will.SURELY]
    groups = {"adds": changes.added, "updates": changes.updated}
    groups |= {"replaces": replaced, "removes": changes.removed}
    old, new = changes.before.settings, changes.after.settings
    for stack in dict.fromkeys(stack for stack, _ in new):
        own = {verb: [it.name for it in all if it.stack == stack] for verb, all in groups.items()}
        is_few = sum(map(len, own.values())) <= _FEW
        parts = [f"{verb} {some(it) if is_few else len(it)}" for verb, it in own.items() if it]
        if parts and not is_few:
            parts[-1] += " of its resources"
        # A template's own sections, such as Outputs, are news only if nothing else is.
        names = [
            name
            for owner, name in old | new
            if owner == stack
            and (stack, "tags") in old
            and old.get((stack, name)) != new.get((stack, name))
            and (name.islower() or not parts)
        ]
        if parts := parts + ([f"changes its {some(names)}"] if names else []):
            yield Finding(Topic.REST, stack, in_words(parts))
