"""The OpenAPI document, from the policy's own features, and a page for it that fetches nothing.

The page renders a `description` as Markdown. So users' text goes only where it is shown as it is:
in the title, in examples, in the names of properties, in `enum` and in extensions.
"""

import html
from collections.abc import Iterator
from functools import cache, partial
from importlib.metadata import version
from typing import Any

from fastapi import FastAPI
from fastapi.openapi.docs import get_swagger_ui_html
from fastapi.responses import HTMLResponse
from fastapi.staticfiles import StaticFiles
from pydantic import TypeAdapter

from cwcf_ray.core.text import counted, in_words, percent, rounded
from cwcf_ray.data.cells.values import takes_numbers
from cwcf_ray.data.schema import BOOLEAN, Column
from cwcf_ray.problem.prices import Feature
from cwcf_ray.serving.cases.limits import Limits
from cwcf_ray.serving.policy import Policy
from cwcf_ray.serving.service import messages
from cwcf_ray.serving.service.examples import examples

Schema = dict[str, Any]
_REFERENCE = "#/components/schemas/{model}"
_ABOUT = """Send `/decide` the values bought so far, starting with none. Get the features in `next`,
add them to `values`, and ask again, until `next` is empty. `Values`, below, lists the features."""
_VALUES = """Null is a purchase that came back empty. A value may also be text, as training's table
spelt it. A category that is not listed, or a number far out of range, is used and flagged."""
_ROUTES = {
    "decide": ("What to get next, or the decision", messages.Question, messages.Answer),
    "batch": ("The same for many cases", messages.Questions, messages.Answers),
    "explain": ("The same, with the reasons for each step", messages.Question, messages.Explained),
    "health": ("Whether the service is up, and with which policy", None, messages.Health),
}
_METRICS = {
    "operationId": "metrics",
    "summary": "Counts, cost and latency, for Prometheus",
    "responses": {"200": {"description": "The metrics.", "content": {"text/plain": {}}}},
}
_KINDS = {
    "subset": "buys a fixed set of features",
    "waterfall": "buys features in a fixed order",
    "protocol": "follows a one-page protocol",
}
# On a phone, the table of replies would leave an example a third of the screen.
_NARROW = b"""<style>@media (max-width: 40rem) {
.responses-table :is(tbody, tr, td) { display: block; max-width: none !important; }
.responses-table { display: block; }
.responses-table :is(thead, td.response-col_links) { display: none; }
}</style></head>"""
_ONLY_FROM_HERE = "default-src 'self' 'unsafe-inline'; img-src 'self' data:"


def add_openapi(app: FastAPI, policy: Policy, limits: Limits, max_bytes: int) -> None:
    # Its examples play a case, which a service that nobody browses needn't wait for.
    app.openapi = cache(partial(_document, policy, limits, max_bytes))  # type: ignore[method-assign]
    app.mount("/static", StaticFiles(packages=[("fastapi_offline", "static")]))

    @app.get("/")
    @app.get("/docs")
    async def page() -> HTMLResponse:
        # Relative addresses hold behind any prefix.
        response = get_swagger_ui_html(
            openapi_url="openapi.json",
            title=html.escape(_title(policy)),
            swagger_js_url="static/swagger-ui-bundle.js",
            swagger_css_url="static/swagger-ui.css",
            swagger_favicon_url="data:,",
            swagger_ui_parameters={"validatorUrl": None, "tryItOutEnabled": True},
        )
        content = bytes(response.body).replace(b"</head>", _NARROW)
        return HTMLResponse(content, headers={"Content-Security-Policy": _ONLY_FROM_HERE})


def _title(policy: Policy) -> str:
    """It has no path, as that is the server's own business."""
    return f"Policy {policy.fingerprint} for “{policy.agent.spec.schema.label}”"


def _about(policy: Policy, limits: Limits) -> Iterator[str]:
    facts, spec = policy.facts, policy.agent.spec
    made_for = "" if facts.lam is None else f", and was made for λ = {facts.lam:g}"
    if facts.mean_budget is not None:
        made_for = f", and was made for a mean budget of {facts.mean_budget:g}"
    yield (
        f"This policy {_KINDS.get(facts.method, 'chooses what to buy case by case')}{made_for}. "
        f"It has {counted(len(spec.prices), 'feature')} and {spec.task.subject}."
    )
    if scores := facts.validation:
        name = spec.task.usual_score
        score = {"accuracy": percent(scores.accuracy), "error": rounded(scores.error)}[name]
        yield (
            f"On {counted(scores.rows, 'validation row')}, its {name} was {score} at a mean cost "
            f"of {rounded(scores.cost)}."
        )
    if floor := spec.rule.floor:
        yield f"It keeps a floor of {100 * floor.recall:g}% on one class's recall."
    if spec.rule.may_refer:
        yield "It may refer a case to a person."
    if limits.hard_budget is not None:
        yield f"No case may cost more than {limits.hard_budget:g}."
    if limits.unavailable:
        yield f"This service withholds {counted(len(limits.unavailable), 'feature')}."
    yield "Every answer has its fingerprint, as in the title, under `policy`."


def _document(policy: Policy, limits: Limits, max_bytes: int) -> Schema:
    kinds = [kind for _, *pair in _ROUTES.values() for kind in pair if kind] + [messages.Refusal]
    _, found = TypeAdapter.json_schemas(
        [(kind, "validation", TypeAdapter(kind)) for kind in kinds], ref_template=_REFERENCE
    )
    about, shown = f"{' '.join(_about(policy, limits))}\n\n{_ABOUT}", examples(limits, max_bytes)
    return {
        "openapi": "3.1.0",
        "info": {"title": _title(policy), "version": version("cwcf-ray"), "description": about},
        "paths": {
            **{
                f"/{name}": _operation(name, *route, shown[name]) for name, route in _ROUTES.items()
            },
            "/metrics": {"get": _METRICS},
        },
        "components": {"schemas": _for_policy(found["$defs"], policy)},
    }


def _operation(
    name: str, summary: str, question: type | None, answer: type, shown: dict[str, Schema]
) -> Schema:
    def content(kind: type, part: str) -> Schema:
        schema = _reference(kind.__name__)
        return {"content": {"application/json": {"schema": schema, "examples": shown[part]}}}

    responses = {"200": {"description": "The answer.", **content(answer, "200")}}
    operation = {"operationId": name, "summary": summary, "responses": responses}
    if question is None:
        return {"get": operation}
    for status, cause in (("413", "The request is too large."), ("422", "It can't be used.")):
        responses[status] = {"description": cause, **content(messages.Refusal, status)}
    body = {"required": True, **content(question, "request")}
    return {"post": {**operation, "requestBody": body}}


def _for_policy(schemas: Schema, policy: Policy) -> Schema:
    """Narrow the general messages to this policy's features and classes."""
    spec = policy.agent.spec
    features = {
        feature.name: _feature(feature, [spec.schema.columns[at] for at in feature.columns])
        for feature in spec.prices.features
    }
    charges = {
        f.cost_column: {
            "type": ["number", "null"],
            "minimum": 0,
            "description": f"What {f.name} really cost. Without it, the expected charge counts.",
        }
        for f in spec.prices.features
        if f.cost_column
    }
    own = {
        "Values": {**_object(charges | features), "description": _VALUES},
        "Prices": _object({f.name: _price(f) for f in spec.prices.features}),
        "Feature": {"type": "string", "enum": list(features)},
    }
    names = {"type": "array", "items": _reference("Feature")}
    narrower = {
        **dict.fromkeys(("values", "known"), _reference("Values")),
        **dict.fromkeys(("unavailable", "failed", "next", "bought"), names),
        "prices": _reference("Prices"),
        "label": spec.task.label_schema,
    }
    if not policy.agent.heeds_terms:
        del own["Prices"]
        del schemas["Question"]["properties"]["prices"], schemas["Question"]["properties"]["weight"]
    for name in ("Question", "Answer", "Explained"):
        fields = schemas[name]["properties"]
        for field in fields.keys() & narrower.keys():
            fields[field] = {**narrower[field], "description": fields[field]["description"]}
    return own | schemas


def _feature(feature: Feature, columns: list[Column]) -> Schema:
    parts = {column.name: _column(column) for column in columns}
    schema = parts[columns[0].name]
    if len(columns) > 1:
        schema = {**_object(parts), "type": ["object", "null"], "required": list(parts)}
    price = "Free" if feature.is_free else f"Costs {feature.cost:g}"
    if feature.group is not None and feature.discounted_cost is not None:
        price += f", or {feature.discounted_cost:g} after another of its group"
        schema["x-group"] = feature.group
    notes = [
        "It can no longer be bought." if feature.gone else f"{price}.",
        f"It requires {in_words(feature.requires)}." if feature.requires else "",
        f"Its latency is {feature.latency:g}." if feature.latency else "",
        schema.get("description", ""),
    ]
    return {**schema, "description": " ".join(filter(None, notes))}


def _price(feature: Feature) -> Schema:
    schema: Schema = {"type": ["number", "null"], "minimum": 0, "default": feature.cost}
    return schema | {"maximum": 0} if feature.is_free else schema


def _column(column: Column) -> Schema:
    if column.categories == BOOLEAN:
        return {"type": ["boolean", "null"]}
    if column.kind == "categorical":
        return {"type": ["string", "null"], "enum": [*column.categories, None]}
    if not takes_numbers(column):
        written = {"duration": "A duration, such as 1:30:00.", "period": "A pandas period."}
        time = {"zoned": "T09:30+01:00", "local": "T09:30"}.get(column.clock or "", "")
        about = written.get(column.quantity or "", f"A date, such as 2024-12-31{time}.")
        return {"type": ["string", "null"], "description": about}
    schema: Schema = {"type": ["number", "null"]}
    if column.low is not None and column.high is not None:
        low, high = column.low + column.offset, column.high + column.offset
        schema["description"] = f"Training saw {low:.6g} to {high:.6g}."
    return schema | ({"x-unit": column.unit} if column.unit else {})


def _object(properties: Schema) -> Schema:
    return {"type": "object", "properties": properties, "additionalProperties": False}


def _reference(name: str) -> Schema:
    return {"$ref": _REFERENCE.format(model=name)}
