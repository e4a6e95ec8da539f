import numpy as np
import pandas as pd
import pytest

from cwcf_ray.problem.loading import fingerprint, load_problem
from cwcf_ray.problem.prices import Feature, PriceList
from cwcf_ray.problem.states import States
from cwcf_ray.settings.problem import ProblemSettings
from tests.data.tables import HEADER, ROWS, as_csv, load, refusal, save

TABLE = pd.DataFrame(ROWS, columns=HEADER)


def costs(**requires):
    return {name: {"cost": 1, "requires": requires.get(name)} for name in HEADER[:4]}


def requires(costs, **options):
    features = load(TABLE, costs=costs, **options).spec.prices.features
    return {feature.name: feature.requires for feature in features if feature.requires}


@pytest.mark.parametrize("cell", ["age;interview", " Interview ; AGE;", "city, age", "age|smoker"])
@pytest.mark.parametrize("header", ["requires", "Prerequisites"])
def test_a_price_file_names_features_or_their_columns(tmp_path, header, cell):
    rows = [
        ["feature", "cost", "columns", header],
        ["dose", 3, None, cell],
        ["interview", 2, "smoker;city", "age"],
        ["age", 0, None, None],
    ]
    wanted = {"dose": ("age", "interview"), "interview": ("age",)}
    assert requires(save(tmp_path, as_csv(rows))) == wanted


def test_a_mapping_takes_text_or_a_list_and_the_rest_may_require():
    assert requires(costs(dose="city;age")) == requires(costs(dose=["age", "city"]))
    rest = {"age": 1, "*": {"cost": 2, "requires": "age"}}
    assert requires(rest) == dict.fromkeys(["dose", "smoker", "city"], ("age",))


@pytest.mark.parametrize(
    ("prices", "message"),
    [
        (costs(dose="dose"), "'dose' requires itself"),
        (
            costs(age="dose", dose="city", city="age"),
            "'age' requires 'dose', which requires 'city', which requires 'age', so",
        ),
        (costs(dose="age;citty"), "'dose' requires 'citty', which is no feature. Did you mean"),
        ({"*": 0, "dose": {"cost": 0, "requires": "age"}}, "Every feature has a price of zero"),
    ],
)
def test_refusals(prices, message):
    assert message in refusal(TABLE, costs=prices)


def test_a_word_for_a_blank_is_a_name_if_a_feature_has_it(tmp_path):
    text = "feature,cost,requires\nNa,1,-\ndose,2,Na\n*,1,n/a\n"
    prices = load(TABLE.rename(columns={"age": "Na"}), costs=save(tmp_path, text)).spec.prices
    assert {f.name: f.requires for f in prices.features if f.requires} == {"dose": ("Na",)}


def test_limits_that_a_path_cannot_keep_are_named():
    prices = costs(dose="age", city="dose")
    assert any(
        "never buy 'city'" in w for w in load(TABLE, costs=prices, hard_budget=2).data.warnings
    )
    assert any(
        "no time for 'city'" in w for w in load(TABLE, costs=prices, max_rounds=2).data.warnings
    )


def test_only_a_free_prerequisite_may_be_ignored():
    assert "'dose' requires 'age', which is" in refusal(
        TABLE, costs=costs(dose="age"), ignore="age"
    )
    assert requires(costs(dose="age") | {"age": 0}, ignore="age") == {}


STEP = {"dose": {"cost": 0, "requires": "age"}}


def test_a_step_at_a_price_of_0_is_a_purchase_that_earns_no_discount():
    lab = {"group": "lab", "cost": 5, "discounted_cost": 2}
    problem = load(TABLE, costs={"*": lab, "age": 3, "dose": STEP["dose"] | {"group": "lab"}})
    prices, states = problem.spec.prices, problem.spec.start(problem.data.train.values[:1])
    age, dose, city = map(prices.names.index, ["age", "dose", "city"])
    assert not states.known.any() and not states.legal()[0, dose]
    assert prices.first_rounds[dose] == 2 and prices.total([age, dose, city]) == 8
    assert problem.default_lambdas(fine=False)


def test_a_step_at_a_price_of_0_is_not_at_hand_once_it_is_ignored_or_gone():
    prices = costs(city="dose") | STEP
    assert "'city' requires 'dose', which is" in refusal(TABLE, costs=prices, ignore="dose")
    settings = ProblemSettings.parse({"costs": dict.fromkeys(["age", "smoker", "city"], 1)})
    earlier = load(TABLE, costs=prices).spec.prices
    now = load_problem(settings, data=TABLE, earlier=earlier).spec.prices
    assert now.gone[now.names.index("dose")] and not now.free.any()


def test_prerequisites_are_part_of_the_problem():
    ways = costs(), costs(dose="age"), costs(city="age"), costs(dose="city")
    assert len({fingerprint(load(TABLE, costs=each)) for each in ways}) == len(ways)


# A chain a, b, c, and d needs both a and e. b shares a's fee of 1.
CHAIN = PriceList(
    [
        Feature(name="a", columns=(0,), cost=2, group="g", discounted_cost=1),
        Feature(name="b", columns=(1,), cost=5, group="g", discounted_cost=4, requires=("a",)),
        Feature(name="c", columns=(2,), cost=10, requires=("b",)),
        Feature(name="d", columns=(3,), cost=20, requires=("a", "e")),
        Feature(name="e", columns=(4,), cost=40),
    ]
)


def marked(names):
    return np.isin([CHAIN.names], list(names))


@pytest.mark.parametrize(
    ("given", "unavailable", "budget", "legal", "goals"),
    [
        ("", "", None, "ae", "abcde"),
        ("a", "", None, "be", "bcde"),
        ("", "a", None, "e", "e"),
        ("", "b", None, "ae", "ade"),
        ("b", "a", None, "ce", "ce"),
        ("", "", 16, "a", "abc"),
        ("", "", 15.9, "a", "ab"),
    ],
)
def test_what_may_be_bought_now_and_later(given, unavailable, budget, legal, goals):
    states = States.start(CHAIN, marked(unavailable), budget, marked(given))
    assert (states.legal() == marked(legal)).all()
    assert (states.goals() == marked(goals)).all()


def test_a_path_has_what_is_still_lacking():
    assert CHAIN.of_paths(CHAIN.costs, marked("")).tolist() == [[2, 6, 16, 62, 40]]
    assert CHAIN.of_paths(CHAIN.costs, marked("a"))[0, 1:].tolist() == [5, 15, 60, 40]
    paths = [
        CHAIN.prerequisites.path(goal, marked(k)[0]) for goal, k in [(2, ""), (2, "b"), (3, "")]
    ]
    assert paths == [[0, 1, 2], [2], [0, 4, 3]]


def test_a_prerequisite_that_comes_back_empty_opens_nothing():
    states = States.start(CHAIN, marked(""), empty=marked("a"))
    states.buy(np.array([0]), np.array([0]))
    assert (states.goals() == marked("e")).all()
