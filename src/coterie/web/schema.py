"""The OpenAPI document: FastAPI's, with the structs, errors and logins that it cannot see."""

from importlib.metadata import version
from typing import Any

import msgspec
from fastapi import FastAPI
from fastapi.openapi.utils import get_openapi
from fastapi.routing import APIRoute

from coterie.domain.callers import access_of
from coterie.domain.shapes import Shape
from coterie.web.errors import Failure

_JSON = "application/json"


def openapi_of(app: FastAPI) -> dict[str, Any]:
    document = get_openapi(title=app.title, version=version("coterie"), routes=app.routes)
    routes = [r for r in app.routes if isinstance(r, APIRoute) and r.include_in_schema]
    shapes = [getattr(route.endpoint, "shape", Shape(None, None, False)) for route in routes]
    kinds = [Failure, *(kind for shape in shapes for kind in (shape.takes, shape.gives) if kind)]
    # The prefix keeps a struct apart from a pydantic model of the same name.
    references, structs = msgspec.json.schema_components(
        kinds, ref_template="#/components/schemas/c.{name}"
    )
    schemas = {kind: {_JSON: {"schema": ref}} for kind, ref in zip(kinds, references, strict=True)}
    components = document.setdefault("components", {})
    models = components.setdefault("schemas", {})
    for unused in ("HTTPValidationError", "ValidationError"):
        models.pop(unused, None)
    models |= {f"c.{name}": schema for name, schema in structs.items()}
    components["securitySchemes"] = {"token": {"type": "http", "scheme": "bearer"}}
    for route, shape in zip(routes, shapes, strict=True):
        for method in route.methods or ():
            operation = document["paths"][route.path_format][method.lower()]
            _describe(operation, shape, schemas)
            operation["x-access"] = access = access_of(route.endpoint)
            operation["security"] = [] if access == "public" else [{"token": []}]
    return document


def _describe(operation: dict[str, Any], shape: Shape, schemas: dict[object, Any]) -> None:
    responses = operation["responses"]
    responses.pop("422", None)
    responses["default"] = {"description": "A failure.", "content": schemas[Failure]}
    if shape.takes:
        operation["requestBody"] = {"required": True, "content": schemas[shape.takes]}
    if shape.gives or shape.streams:
        events: dict[str, Any] = {"text/event-stream": {}} if shape.streams else {}
        responses["200"]["content"] = schemas.get(shape.gives, {}) | events
