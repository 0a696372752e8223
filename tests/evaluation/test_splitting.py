from collections import Counter

from decision_lab.cases.splitting import Splitter

#: Pairs of rows in 100 groups, of which one in five has the rare label.
ROWS = [(f"group {n // 2}", "rare" if n < 40 else "common", n) for n in range(200)]


def splitter(rows=ROWS, *, stratified):
    return Splitter(rows, lambda row: row[0], (lambda row: row[1]) if stratified else None)


def groups(rows):
    return {group for group, *_ in rows}


def test_stratified_folds_and_samples_give_each_label_its_share():
    folds = list(splitter(stratified=True).folds())
    assert sorted(row for _, held in folds for row in held) == sorted(ROWS)
    for rest, held in folds:
        assert groups(rest) == groups(ROWS) - groups(held)
        assert Counter(label for _, label, _ in held) == {"rare": 8, "common": 32}
    sample = splitter(stratified=True).sample(10)
    assert Counter(label for _, label, _ in sample) == {"rare": 4, "common": 16}


def test_a_split_keeps_groups_whole_and_ignores_the_order_of_the_rows():
    parts = splitter(stratified=False).split(0.3, 0.75)
    assert [(len(groups(part)), len(part)) for part in parts] == [(30, 60), (45, 90), (25, 50)]
    backwards = splitter(ROWS[::-1], stratified=False).split(0.3, 0.75)
    assert list(map(groups, backwards)) == list(map(groups, parts))


def test_no_fold_is_empty():
    assert [len(held) for _, held in splitter(ROWS[:6], stratified=False).folds()] == [2, 2, 2]
