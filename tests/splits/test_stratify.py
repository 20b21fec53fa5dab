import os
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from harvest import InputError
from splits import Sizes, Split, Suite, read_suite, stratified_split

quick = settings(derandomize=True, max_examples=100, deadline=None, database=None)

# Each domain's tasks, and its places in search and in validation, in the paper's OSWorld split.
PAPER = {
    "chrome": (46, 10),
    "gimp": (26, 6),
    "libreoffice_calc": (47, 11),
    "libreoffice_impress": (47, 10),
    "libreoffice_writer": (23, 5),
    "multi_apps": (93, 21),
    "os": (24, 5),
    "thunderbird": (15, 3),
    "vlc": (17, 4),
    "vs_code": (23, 5),
}


def read_web_suite(counts):
    return Suite.of({domain: [f"{domain}-{n}" for n in range(count)] for domain, count in counts.items()})


def counts_of(suite):
    return {domain: len(ids) for domain, ids in suite.domains.items()}


def assert_paper_quotas(suite):
    split = stratified_split(suite, Sizes(80, 80, 201), seed=0)
    quotas = {domain: quota for domain, (_, quota) in PAPER.items()}
    assert counts_of(split.search) == counts_of(split.validation) == quotas
    assert counts_of(split.test) == {domain: total - 2 * quota for domain, (total, quota) in PAPER.items()}


@st.composite
def problems(draw):
    counts = draw(st.lists(st.integers(1, 12), min_size=1, max_size=10).filter(lambda c: sum(c) >= 3))
    search = draw(st.integers(1, sum(counts) - 2))
    validation = draw(st.integers(1, sum(counts) - search - 1))
    suite = read_web_suite({f"d{index}": count for index, count in enumerate(counts)})
    return suite, Sizes(search, validation, sum(counts) - search - validation)


@quick
@given(problems(), st.integers())
def test_the_parts_have_the_sizes_asked_for_and_make_up_the_suite(problem, seed):
    suite, sizes = problem
    split = stratified_split(suite, sizes, seed)
    assert Sizes(len(split.search), len(split.validation), len(split.test)) == sizes
    assert sorted([*split.search, *split.validation, *split.test]) == list(suite)


@quick
@given(problems())
def test_each_domain_gets_its_share(problem):
    suite, sizes = problem
    split = stratified_split(suite, sizes, seed=0)
    for domain, count in counts_of(suite).items():
        assert abs(counts_of(split.search).get(domain, 0) - count * sizes.search / len(suite)) < 1
        assert counts_of(split.validation).get(domain, 0) >= count * sizes.validation // len(suite)


@quick
@given(problems(), st.randoms(use_true_random=False))
def test_the_order_of_the_input_does_not_matter(problem, random):
    suite, sizes = problem
    shuffled = Suite(tuple(random.sample(suite.tasks, len(suite))))
    assert stratified_split(shuffled, sizes, 7) == stratified_split(suite, sizes, 7)


def test_the_seed_chooses_tasks_but_not_quotas():
    suite = read_web_suite({"a": 20, "b": 10})
    first, second = (stratified_split(suite, Sizes(9, 9, 12), seed) for seed in (1, 2))
    assert first.test != second.test
    assert counts_of(first.test) == counts_of(second.test) == {"a": 8, "b": 4}


def test_a_seed_gives_the_same_split_in_every_release():
    split = stratified_split(read_web_suite({"a": 6}), Sizes(2, 2, 2), seed=0)
    assert split.search.to_json() == {"a": ["a-4", "a-5"]}
    assert split.test.to_json() == {"a": ["a-0", "a-3"]}


def test_a_full_domain_passes_its_place_on():
    split = stratified_split(read_web_suite({"a": 1, "b": 1, "c": 1}), Sizes(1, 1, 1), seed=0)
    assert split == Split(read_web_suite({"a": 1}), read_web_suite({"b": 1}), read_web_suite({"c": 1}))


def test_the_papers_domain_sizes_give_its_quotas():
    assert_paper_quotas(read_web_suite({domain: total for domain, (total, _) in PAPER.items()}))


@pytest.mark.skipif(not os.environ.get("HARVEST_TEST_DATA"), reason="HARVEST_TEST_DATA is not set")
def test_osworlds_own_suite_gives_the_papers_quotas():
    examples = Path(os.environ["HARVEST_TEST_DATA"], "osworld-tasks", "evaluation_examples")
    assert_paper_quotas(read_suite(examples / "test_nogdrive.json"))


def test_sizes_must_sum_to_the_suite():
    with pytest.raises(InputError, match="2,2,2 sum to 6, but the suite has 5 tasks"):
        stratified_split(read_web_suite({"a": 5}), Sizes(2, 2, 2), seed=0)


@pytest.mark.parametrize("sizes", [(0, 1, 1), (1, -1, 3), (1, 1, 0.5)])
def test_sizes_are_positive_whole_numbers(sizes):
    with pytest.raises(InputError, match="whole numbers of at least 1"):
        Sizes(*sizes)


def test_a_split_built_directly_cannot_overlap():
    with pytest.raises(InputError, match="'a-0' is in both search and test"):
        Split(read_web_suite({"a": 1}), read_web_suite({"b": 1}), read_web_suite({"a": 2}))


@quick
@given(st.lists(st.tuples(st.sampled_from("abc"), st.integers(2, 5)), min_size=3, max_size=25), st.data())
def test_a_group_stays_in_one_part_and_the_sizes_are_nearly_met(kinds, data):
    tasks = [(domain, f"k{k}-{row}") for k, (domain, rows) in enumerate(kinds) for row in range(rows)]
    # A group is named after its first task, which needs no entry.
    groups = {task: f"{task[:-1]}0" for _, task in tasks if not task.endswith("0")}
    search = data.draw(st.integers(1, len(tasks) - 2))
    validation = data.draw(st.integers(1, len(tasks) - search - 1))
    wanted = (search, validation, len(tasks) - search - validation)
    split = stratified_split(Suite(tuple(tasks)), Sizes(*wanted), seed := data.draw(st.integers()), groups)
    parts = (split.search, split.validation, split.test)
    assert sorted(task for part in parts for task in part) == sorted(tasks)
    assert sum(len({task[:-2] for _, task in part}) for part in parts) == len(kinds)
    assert all(abs(len(part) - size) <= 2 * 5 for part, size in zip(parts, wanted, strict=True))
    assert split == stratified_split(Suite(tuple(reversed(tasks))), Sizes(*wanted), seed, groups)


def test_two_groups_cannot_be_split():
    with pytest.raises(InputError, match="three groups"):
        stratified_split(Suite.of({"a": ["x", "y", "z"]}), Sizes(1, 1, 1), 0, {"y": "x"})
