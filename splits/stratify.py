"""Cuts a suite into search, validation and test tasks, keeping each domain's share."""

import random
from collections.abc import Mapping
from dataclasses import dataclass
from itertools import cycle

from harvest_core.errors import InputError
from splits.suite import Suite, check_split_parts


@dataclass(frozen=True)
class Sizes:
    """How many tasks each part of a split gets."""

    search: int
    validation: int
    test: int

    def __post_init__(self) -> None:
        if any(type(size) is not int or size < 1 for size in (self.search, self.validation, self.test)):
            raise InputError(f"the sizes {self} are not usable. Give three whole numbers of at least 1.")

    @property
    def total(self) -> int:
        return self.search + self.validation + self.test

    def __str__(self) -> str:
        return f"{self.search},{self.validation},{self.test}"


@dataclass(frozen=True)
class Split:
    """Three suites, none empty, with no task in common."""

    search: Suite
    validation: Suite
    test: Suite

    def __post_init__(self) -> None:
        check_split_parts(search=self.search, validation=self.validation, test=self.test)


def stratified_split(suite: Suite, sizes: Sizes, seed: int, groups: Mapping[str, str] | None = None) -> Split:
    """Split by the paper's rule. The seed decides which tasks go where, never how many.

    `groups` gives the group of each task id that has one; any other task is a group named by its id. If
    tasks share a group, whole groups are shared out instead, and the sizes are met only roughly.
    """
    if sizes.total != len(suite):
        raise InputError(
            f"the sizes {sizes} sum to {sizes.total}, but the suite has {len(suite)} tasks. "
            f"Give sizes that sum to {len(suite)}."
        )
    members: dict[str, list[tuple[str, str]]] = {}
    for domain, task in suite:
        members.setdefault((groups or {}).get(task, task), []).append((domain, task))
    if len(members) < len(suite):
        return _split_groups(list(members.values()), sizes, seed)
    domains = suite.to_json()
    counts = {domain: len(ids) for domain, ids in domains.items()}
    search_quotas = _domain_quotas(counts, sizes.search, available=counts)
    left = {domain: count - search_quotas[domain] for domain, count in counts.items()}
    validation_quotas = _domain_quotas(counts, sizes.validation, available=left)

    search, validation, test = {}, {}, {}
    for domain, ids in domains.items():
        random.Random(f"{seed}:{domain}").shuffle(ids)
        first = search_quotas[domain]
        second = first + validation_quotas[domain]
        search[domain], validation[domain], test[domain] = ids[:first], ids[first:second], ids[second:]
    return Split(Suite.of(search), Suite.of(validation), Suite.of(test))


def _split_groups(groups: list[list[tuple[str, str]]], sizes: Sizes, seed: int) -> Split:
    """Go through the groups domain by domain, and give each to the part that is furthest below its share."""
    wanted = (sizes.search, sizes.validation, sizes.test)
    if len(groups) < len(wanted):
        raise InputError(
            f"a split needs three groups of tasks, as it never divides one, and there are {len(groups)}. "
            "Add tasks of other kinds, or remove `group` from their files."
        )
    random.Random(seed).shuffle(groups)
    groups.sort(key=lambda group: group[0][0])
    parts: list[list[tuple[str, str]]] = [[], [], []]
    placed = 0
    for number, group in enumerate(groups):
        placed += len(group)
        empty = [index for index, part in enumerate(parts) if not part]
        allowed = empty if len(empty) == len(groups) - number else range(len(parts))
        shortfalls = [
            size * placed - len(part) * sizes.total for size, part in zip(wanted, parts, strict=True)
        ]
        parts[max(allowed, key=shortfalls.__getitem__)] += group
    return Split(*(Suite(tuple(part)) for part in parts))


def _domain_quotas(counts: Mapping[str, int], size: int, available: Mapping[str, int]) -> dict[str, int]:
    """Share out `size` places by largest remainder, ties going to the first name.

    A full domain is passed over, where the paper's rule fails; otherwise the two agree. The rounded-down
    shares always fit, because the test part is never empty.
    """
    total = sum(counts.values())
    quotas = {domain: count * size // total for domain, count in counts.items()}
    queue = cycle(sorted(counts, key=lambda domain: (-(counts[domain] * size % total), domain)))
    for _ in range(size - sum(quotas.values())):
        quotas[next(domain for domain in queue if quotas[domain] < available[domain])] += 1
    return quotas
