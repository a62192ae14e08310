"""The operations of an OpenAPI 3 document, as durable tools."""

from perdure.toolkits.openapi.toolkit import OpenAPI

__all__ = ["OpenAPI"]
