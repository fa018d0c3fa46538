"""Holding a request or an object against its provider's own description of it."""

import functools
import json
import re
import sys
import typing

import jsonschema
import stripe
import typing_extensions
from shop import PROVIDERS


@functools.cache
def stripe_objects():
    objects = json.loads((PROVIDERS / "stripe-fixtures/openapi__fixtures3.json").read_text())["resources"]
    # Stripe does not always send these, so its fixtures lack them.
    objects["invoice"]["payments"] = objects["invoice_payment"]["payment"]["payment_intent"] = None
    assert "payments" in stripe.Invoice.__annotations__
    assert "payment_intent" in stripe.InvoicePayment.Payment.__annotations__
    return objects


def as_json_schema(node):
    """OpenAPI 3.0 has `nullable` where JSON Schema has a type. BTCPay also closes both halves of an `allOf`,
    which nothing could satisfy, so we close the whole instead."""
    if isinstance(node, list):
        return [as_json_schema(item) for item in node]
    if not isinstance(node, dict):
        return node
    node = {key: as_json_schema(value) for key, value in node.items() if key != "additionalProperties"}
    return {"anyOf": [{"type": "null"}, node]} if node.get("nullable") is True else node


def check_btcpay(schema, value):
    files = [json.loads(path.read_text()) for path in (PROVIDERS / "btcpay-openapi").glob("*.json")]
    schemas = {name: schema for file in files for name, schema in file["components"]["schemas"].items()}
    for reference in json.dumps(schemas).split('"#/components/schemas/')[1:]:
        schemas.setdefault(reference.split('"')[0], {})
    assert schemas[schema], schema
    document = {"$ref": f"#/components/schemas/{schema}", "components": {"schemas": as_json_schema(schemas)}}
    for item in value if isinstance(value, list) else [value]:
        jsonschema.Draft202012Validator(document | {"unevaluatedProperties": False}).validate(item)


def fits_stripe_parameter(kind, name, value):
    """Whether a form field such as `line_items[0][price]` has a place in one of the SDK's parameter types."""
    return fits(kind, re.findall(r"[^\[\]]+|(?<=\[)(?=\])", name), value, vars(sys.modules[kind.__module__]))


def fits(kind, path, value, names):
    if isinstance(kind, str | typing.ForwardRef):
        return fits(eval(getattr(kind, "__forward_arg__", kind), names), path, value, names)
    origin, arguments = typing.get_origin(kind), typing.get_args(kind)
    if origin is typing.Literal:
        return not path and value in arguments
    if origin in (list, dict):
        return bool(path) and fits(arguments[-1], path[1:], value, names)
    if origin:
        # The SDK leaves each list of choices open for new ones. We hold ourselves to the list.
        has_choices = any(typing.get_origin(it) is typing.Literal and any(typing.get_args(it)) for it in arguments)
        arguments = [argument for argument in arguments if not (has_choices and argument is str)]
        return any(fits(argument, path, value, names) for argument in arguments)
    if typing_extensions.is_typeddict(kind):
        fields = kind.__annotations__
        return bool(path) and path[0] in fields and fits(fields[path[0]], path[1:], value, names)
    return not path and {str: True, int: value.isdigit(), bool: value in ("true", "false")}.get(kind, False)


def differences_from_stripe(ours, theirs=None):
    """The fields of an object that its fixture lacks, or has with another type."""
    if isinstance(ours, list):
        return [found for item in ours for found in differences_from_stripe(item, (theirs or [None])[0])]
    if not isinstance(ours, dict):
        return [] if None in (ours, theirs) or type(ours) is type(theirs) else [f"{ours!r} against {theirs!r}"]
    theirs = stripe_objects().get(str(ours.get("object")), theirs)
    found = []
    for name, value in ours.items():
        # A fixture leaves out the details that its own `type` names.
        if isinstance(theirs, dict) and theirs and name not in theirs and name != theirs.get("type"):
            found.append(f"{ours.get('object')}.{name}")
        elif name != "metadata":
            found += differences_from_stripe(value, theirs.get(name) if isinstance(theirs, dict) else None)
    return found
