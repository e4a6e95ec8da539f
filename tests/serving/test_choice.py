import pytest
from pydantic import TypeAdapter

from cwcf_ray import CwcfError, Policy
from cwcf_ray.migrations.results import index_from_frontier_csv
from cwcf_ray.results.selection.choice import IndexEntry, write_index
from cwcf_ray.storage.folder import RunFolder

FRONTIER = """\
method,lambda,validation_error,validation_cost,test_error,largest_price,recommended,policy
nothing,,0.50,0,0.50,50,false,
fast,0.1,0.30,2,0.30,50,false,cheap
fast,0.01,0.12,10,0.01,50,false,seed-0
fast,0.01,0.11,11,0.40,50,true,seed-1
fast,0.001,0.10,40,0.10,50,false,dear
subset,,0.20,5,0.20,50,false,fixed
cegb,,0.01,3,0.01,50,false,
"""


@pytest.fixture(params=["policies.json", "frontier.csv alone, as in older folders"])
def sweep(request, policy, tmp_path):
    if request.param == "policies.json":
        rows = index_from_frontier_csv(FRONTIER.encode())
        write_index(RunFolder(tmp_path), TypeAdapter(list[IndexEntry]).validate_python(rows))
        # A spreadsheet has saved it again, which must not matter.
        (tmp_path / "frontier.csv").write_text(FRONTIER.replace(",", ";").replace(".", ","))
    else:
        (tmp_path / "frontier.csv").write_text(FRONTIER)
    for name in ("cheap", "seed-0", "seed-1", "dear", "fixed"):
        policy.save(tmp_path / name)
    return tmp_path


@pytest.mark.parametrize(
    ("options", "chosen"),
    [
        ({}, "seed-1"),
        ({"lam": 0.01}, "seed-1"),
        ({"lam": 0.1}, "cheap"),
        ({"lam": 1}, "fixed"),
        ({"lam": 0}, "dear"),
        ({"mean_budget": 2}, "cheap"),
        ({"mean_budget": 9.9}, "fixed"),
        ({"mean_budget": 10}, "seed-0"),
        ({"mean_budget": 1000}, "dear"),
    ],
)
def test_validation_rows_choose_and_the_policy_says_which_it_is(sweep, options, chosen):
    policy = Policy.load(sweep, **options)
    assert policy.source == str(sweep / chosen)
    assert str(policy).startswith(f"{sweep / chosen} (paper, λ 0.01, seed 0, validation accuracy")


def test_an_untrained_lambda_is_pointed_out(sweep, caplog):
    Policy.load(sweep, lam=0.01)
    assert not caplog.text
    Policy.load(sweep, lam=1)
    assert "No policy was trained for λ 1. The best for it is fixed." in caplog.text


@pytest.mark.parametrize(
    ("name", "options", "message"),
    [
        ("", {"mean_budget": 1.5}, "nearest is cheap, whose validation cost is 2"),
        ("", {"mean_budget": 5, "lam": 0.1}, "not both"),
        ("", {"lam": -1}, "at least 0"),
        ("cheap", {"lam": 0.1}, "is one policy"),
        ("absent", {}, "There is no policy file"),
    ],
)
def test_refusals(sweep, name, options, message):
    with pytest.raises(CwcfError, match=message):
        Policy.load(sweep / name, **options)


def test_a_folder_without_a_sound_list_of_policies_is_refused(sweep):
    lists = sorted([*sweep.glob("*.json"), *sweep.glob("*.csv")], reverse=True)
    lists[0].write_text(lists[0].read_text().replace("0.3", "0;3"))
    with pytest.raises(CwcfError, match=f"{lists[0].name} is damaged. `cwcf report`"):
        Policy.load(sweep)
    for path in lists:
        path.unlink()
    with pytest.raises(CwcfError, match="has no frontier.csv"):
        Policy.load(sweep)
