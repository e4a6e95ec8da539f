from typing import NamedTuple

import numpy as np
import pytest
from scipy.optimize import linprog

from cwcf_ray.baselines.boosted.model import Inputs
from cwcf_ray.baselines.job import Job, run_baseline
from cwcf_ray.baselines.lazy.forest import Forest
from cwcf_ray.baselines.lazy.paths import Paths
from cwcf_ray.baselines.lazy.pruning import Pruner
from cwcf_ray.problem.prices import Feature, PriceList
from cwcf_ray.settings.baselines import BaselineSettings
from cwcf_ray.trees.conversion import from_nodes
from cwcf_ray.trees.trees import LEAF, ROOT
from tests.results.support import TRAINING, make_problem, priced, switch_table


class Nodes(NamedTuple):
    parents: np.ndarray
    features: np.ndarray
    errors: np.ndarray


def pruner_of(nodes, leaves, prices, for_sale):
    """From λ to the nodes that still split, in the order of `nodes`."""
    splits, children = nodes.features != LEAF, np.zeros((len(nodes.parents), 2), int)
    children[splits] = [np.flatnonzero(nodes.parents == node) for node in np.flatnonzero(splits)]
    roots = np.flatnonzero(nodes.parents == ROOT)
    trees, origins = from_nodes(roots, children, nodes.features, nodes.errors, splits)
    paths, places = Paths(trees, prices, np.arange(len(prices))), np.argsort(origins)
    pruner = Pruner(paths, nodes.errors[origins], trees.is_split, places[leaves], for_sale)
    return lambda lam: pruner.prune(lam)[places]


def path(nodes, leaf):
    """The nodes that split on the way to a leaf, from the root."""
    parent = nodes.parents[leaf]
    return [] if parent == ROOT else [*path(nodes, parent), parent]


def objective(nodes, kept, leaves, prices, for_sale, lam):
    """The trees' mean error and the rows' mean cost, counted one by one."""
    reached = [n for n in range(len(kept)) if all(kept[above] for above in path(nodes, n))]
    error = sum(nodes.errors[node] for node in reached if not kept[node])
    costs = []
    for row, ends in enumerate(leaves):
        read = {nodes.features[n] for leaf in ends for n in path(nodes, leaf) if kept[n]}
        costs.append(prices.total([feature for feature in read if for_sale[row, feature]]))
    return error + lam * np.mean(costs) / prices.largest


@pytest.mark.parametrize(
    ("lam", "splits", "least"), [(0.08, [0, 1, 5], 0.41), (0.12, [0, 1], 0.48), (0.15, [], 0.5)]
)
def test_a_split_is_kept_when_another_tree_has_paid_for_its_feature(lam, splits, least):
    # Two trees of ten rows. The first tests a and then, on the left, b. The second tests b.
    a, b = 0, 1
    nodes = Nodes(
        parents=np.array([ROOT, 0, 0, 1, 1, ROOT, 5, 5]),
        features=np.array([a, b, LEAF, LEAF, LEAF, b, LEAF, LEAF]),
        errors=np.array([5, 2, 1, 0, 0, 5, 3, 1]) / 20,
    )
    rest = (
        np.array([[3, 6], [4, 7], [2, 6], [2, 7]]),
        PriceList(priced(1, 1)),
        np.ones((4, 2), bool),
    )
    kept = pruner_of(nodes, *rest)(lam)
    assert np.flatnonzero(kept).tolist() == splits
    assert objective(nodes, kept, *rest, lam) == pytest.approx(least)


def random_forest(random, features, rows):
    """Three trees that test coin flips. A few splits add error, which no grown tree's does."""
    parents, tested, errors, leaves = [], [], [], np.zeros((rows, 3), int)

    def grow(tree, parent, here, error, depth):
        node, splits = len(parents), random.random() < 1 - depth / 5
        parents.append(parent)
        tested.append(random.integers(features) if splits else LEAF)
        errors.append(error)
        leaves[here, tree] = node
        if splits:
            left = random.random(len(here)) < 0.5
            for side in (left, ~left):
                grow(tree, node, here[side], error * random.uniform(0.1, 0.6), depth + 1)

    for tree in range(3):
        grow(tree, ROOT, np.arange(rows), 0.2, 0)
    return Nodes(*map(np.array, (parents, tested, errors))), leaves


def solve_by_linear_program(nodes, leaves, prices, for_sale, lam):
    """The paper's own form: a variable for stopping at each node, and one for each purchase."""
    count, (rows, features) = len(nodes.parents), for_sale.shape
    fee = 2
    each = [*np.where(prices.grouped, prices.costs - fee, prices.costs), fee]
    weights = np.append(nodes.errors, lam / prices.largest / rows * np.tile(each, rows))
    variables = np.eye(len(weights))
    # A row stops exactly once on the way to any leaf.
    ends = np.flatnonzero(nodes.features == LEAF)
    once = [variables[[*path(nodes, leaf), leaf]].sum(axis=0) for leaf in ends]
    # It has stopped by the time it reaches a test, or else it pays. The last purchase is the fee.
    covered = [np.ones(len(weights))]
    for row, leaf in ((at, leaf) for at in range(rows) for leaf in leaves[at]):
        for node in path(nodes, leaf):
            if for_sale[row, feature := nodes.features[node]]:
                for purchase in [feature, features][: 1 + prices.grouped[feature]]:
                    paid = count + row * (features + 1) + purchase
                    covered.append(variables[[*path(nodes, node), node, paid]].sum(axis=0))
    solution = linprog(
        weights, -np.array(covered), -np.ones(len(covered)), once, np.ones(len(once)), (0, 1)
    )
    return solution.fun


@pytest.mark.parametrize("seed", range(20))
def test_the_cut_agrees_with_a_general_solver(seed):
    random = np.random.default_rng(seed)
    nodes, leaves = random_forest(random, features=6, rows=12)
    grouped = [
        Feature(name=f"x{i}", columns=(i,), cost=i, group="blood", discounted_cost=i - 2)
        for i in (3, 4, 5)
    ]
    prices = PriceList([*priced(0, 1, 7), *grouped])
    rest = leaves, prices, (random.random((12, 6)) < 0.8) & ~prices.free
    prune, sizes = pruner_of(nodes, *rest), set()
    # In any order, as each answer narrows those that follow.
    for lam in random.permutation([0, *np.geomspace(0.01, 3, 7)]):
        kept = prune(lam)
        assert all(kept[path(nodes, node)].all() for node in np.flatnonzero(kept))
        least = solve_by_linear_program(nodes, *rest, lam)
        assert objective(nodes, kept, *rest, lam) == pytest.approx(least, abs=1e-7)
        sizes.add(kept.sum())
    assert len(sizes) > 1


def test_a_pruned_forest_votes_and_charges_as_its_trees_walked_by_hand():
    random = np.random.default_rng(0)
    values = random.normal(size=(600, 12)) * np.linspace(2, 0.2, 12)
    features = [Feature(name="panel", columns=(0, 1), cost=7), *priced(1, 1, 0, *[3] * 9)[2:]]
    problem = make_problem(values, np.digitize(values.sum(axis=1), [-2, 2]), features=features)
    job = Job(problem, BaselineSettings(), TRAINING)
    inputs = Inputs.learn(problem.spec.schema, problem.data.train, 0)
    forest = Forest(problem.spec, job.rows(), inputs, 0, job.cap, 60)
    kept = forest.splitting & (random.random(len(forest.splitting)) < 0.35)
    rows = problem.data.test.values[:15]
    outcomes, kept = forest.play(kept, rows), kept[forest._places]
    assert len(set(outcomes.costs)) > 1

    for row, cost, beliefs in zip(rows, outcomes.costs, outcomes.probabilities, strict=True):
        read, votes, root = set(), [], 0
        for tree in (tree.tree_ for tree in forest._trees):
            node = 0
            while kept[root + node]:
                read.add(tree.feature[node])
                left = row[tree.feature[node]] <= tree.threshold[node]
                node = (tree.children_left if left else tree.children_right)[node]
            votes.append(tree.value[node, 0])
            root += tree.node_count
        assert cost == 7 * bool(read & {0, 1}) + 3 * len(read - {0, 1, 2})
        np.testing.assert_allclose(beliefs, np.mean(votes, axis=0), atol=1e-6)


def test_a_pruned_forest_reads_only_the_feature_that_the_switch_points_to(folder):
    values = switch_table(2000)[0]
    # The switch says a little of the label, so that a greedy tree asks for it first.
    labels = np.where(values[:, 0] > 0, values[:, 1] > -1, values[:, 2] > 1)
    job = Job(make_problem(values, labels), BaselineSettings(), TRAINING)
    points = run_baseline(folder, "key", "budget-prune", job).points
    assert any(p.test.accuracy.value > 0.98 and p.test.cost.value < 2.1 for p in points)
