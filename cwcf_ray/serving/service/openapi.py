"""The OpenAPI document, from the policy's own features, and a page for it that fetches nothing.

The page renders a `description` as Markdown. So users' text goes only where it is shown as it is:
in the names of properties, in `enum` and in extensions.
"""

from importlib.metadata import version
from typing import Any

from fastapi import FastAPI
from fastapi.openapi.docs import get_swagger_ui_html
from fastapi.responses import HTMLResponse
from fastapi.staticfiles import StaticFiles
from pydantic import TypeAdapter

from cwcf_ray.core.text import in_words
from cwcf_ray.data.cells.values import takes_numbers
from cwcf_ray.data.schema import BOOLEAN, Column
from cwcf_ray.problem.prices import Feature
from cwcf_ray.serving.policy import Policy
from cwcf_ray.serving.service import messages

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
_ONLY_FROM_HERE = "default-src 'self' 'unsafe-inline'; img-src 'self' data:"


def add_openapi(app: FastAPI, policy: Policy) -> None:
    document = _document(policy)
    app.openapi = lambda: document  # type: ignore[method-assign]
    app.mount("/static", StaticFiles(packages=[("fastapi_offline", "static")]))

    @app.get("/")
    @app.get("/docs")
    async def page() -> HTMLResponse:
        # Relative addresses hold behind any prefix.
        response = get_swagger_ui_html(
            openapi_url="openapi.json",
            title="cwcf-ray",
            swagger_js_url="static/swagger-ui-bundle.js",
            swagger_css_url="static/swagger-ui.css",
            swagger_favicon_url="data:,",
            swagger_ui_parameters={"validatorUrl": None, "tryItOutEnabled": True},
        )
        response.headers["Content-Security-Policy"] = _ONLY_FROM_HERE
        return response


def _document(policy: Policy) -> Schema:
    kinds = [kind for _, *pair in _ROUTES.values() for kind in pair if kind] + [messages.Refusal]
    _, found = TypeAdapter.json_schemas(
        [(kind, "validation", TypeAdapter(kind)) for kind in kinds], ref_template=_REFERENCE
    )
    return {
        "openapi": "3.1.0",
        "info": {"title": "cwcf-ray", "version": version("cwcf-ray"), "description": _ABOUT},
        "paths": {
            **{f"/{name}": _operation(name, *route) for name, route in _ROUTES.items()},
            "/metrics": {"get": _METRICS},
        },
        "components": {"schemas": _for_policy(found["$defs"], policy)},
    }


def _operation(name: str, summary: str, question: type | None, answer: type) -> Schema:
    def content(kind: type, **more: Any) -> Schema:
        return {"content": {"application/json": {"schema": _reference(kind.__name__), **more}}}

    responses = {"200": {"description": "The answer.", **content(answer)}}
    operation = {"operationId": name, "summary": summary, "responses": responses}
    if question is None:
        return {"get": operation}
    responses["413"] = {"description": "The request is too large.", **content(messages.Refusal)}
    responses["422"] = {"description": "It can't be used.", **content(messages.Refusal)}
    start: Schema = {"values": {}}
    example = {"cases": [start]} if question is messages.Questions else start
    body = {"required": True, **content(question, example=example)}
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
