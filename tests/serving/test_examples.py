"""The examples on the service's page are what the service takes and gives."""

import json
from dataclasses import replace

import numpy as np
import pytest

from cwcf_ray import Policy, make_app
from cwcf_ray.data.schema import Column
from tests.serving import clinic
from tests.serving.kinds import KINDS, policy_of
from tests.serving.served import serving


def shown(part):
    examples = part["content"]["application/json"]["examples"]
    return {name: example["value"] for name, example in examples.items()}


@pytest.mark.parametrize("kind", KINDS)
def test_each_example_gets_the_answer_that_is_shown(kind):
    with serving(make_app(policy_of(kind), unavailable=["iron"])) as client:
        paths = client.send("/openapi.json")[1]["paths"]
        for path in ("/decide", "/explain", "/batch"):
            route = paths[path]["post"]
            replies = {
                name: client.ask(path, **q) for name, q in shown(route["requestBody"]).items()
            }
            assert replies == shown(route["responses"]["200"])
            assert all(shown(reply) for reply in route["responses"].values())
        decided = shown(paths["/decide"]["post"]["responses"]["200"])["end"]
        assert decided["next"] == [] and "iron" not in decided["bought"]
        assert client.send("/health")[1] == shown(paths["/health"]["get"]["responses"]["200"])["up"]


def test_the_page_holds_no_path_and_no_row_and_logs_nothing(tmp_path):
    (file := tmp_path / "secret.safetensors").write_bytes(policy_of("subset").content)
    document = make_app(Policy.load(file), log=tmp_path / "log").openapi()
    assert tmp_path.name not in json.dumps(document) and "secret" not in json.dumps(document)
    assert not [path for path in tmp_path.glob("log/**/*.jsonl") if path.stat().st_size]
    values = shown(document["paths"]["/decide"]["post"]["requestBody"])["end"]["values"]
    numbers = [value for value in values.values() if type(value) in (int, float)]
    # Ages are uniform from 20 to 80, to one decimal.
    assert values["age"] == pytest.approx(50, abs=6)
    assert all(number == float(f"{number:.2g}") for number in numbers)


@pytest.mark.parametrize(
    ("how", "value"),
    [
        ({"date_format": "%d/%m/%Y", "clock": "days"}, "1970-02-19"),
        ({"date_format": "iso", "clock": "zoned"}, "1970-02-19T00:00Z"),
        ({"quantity": "duration"}, "0:01:00"),
        ({"offset": 1e6}, 1_000_050),
    ],
)
def test_a_date_or_a_duration_is_written_as_the_service_reads_it(how, value):
    problem = clinic.make_problem(rows=10)
    problem.data.validation.values[:, 0] = np.float32(49.25)
    schema = problem.spec.schema
    columns = Column(name="age", low=20, high=80, **how), *schema.columns[1:]
    spec = replace(problem.spec, schema=schema.model_copy(update={"columns": columns}))
    agent = replace(clinic.make_policy(rows=10).agent, spec=spec)
    document = make_app(clinic.as_policy(agent, replace(problem, spec=spec))).openapi()
    assert shown(document["paths"]["/decide"]["post"]["requestBody"])["next"]["values"] == {
        "age": value
    }
