from tests.models.kit import no_ambient_providers  # noqa: F401
