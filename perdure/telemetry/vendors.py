"""Hosted trace viewers, each set up by its own variables."""

from base64 import b64encode
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field

from perdure.telemetry.logs import log


@dataclass(frozen=True)
class Vendor:
    url: str
    headers: dict[str, str] = field(repr=False)


def vendors(env: Mapping[str, str]) -> Iterator[Vendor]:
    if (public := env.get("LANGFUSE_PUBLIC_KEY")) and (secret := env.get("LANGFUSE_SECRET_KEY")):
        base = env.get("LANGFUSE_BASE_URL") or env.get("LANGFUSE_HOST") or "https://cloud.langfuse.com"
        login = b64encode(f"{public}:{secret}".encode()).decode()
        headers = {"authorization": f"Basic {login}", "x-langfuse-ingestion-version": "4"}
        yield Vendor(f"{base.rstrip('/')}/api/public/otel/v1/traces", headers)
    if (key := env.get("WANDB_API_KEY")) and (entity := env.get("WANDB_ENTITY")):
        base = env.get("WF_TRACE_SERVER_URL") or "https://trace.wandb.ai"
        headers = {"wandb-api-key": key, "project_id": f"{entity}/{env.get('WANDB_PROJECT') or 'perdure'}"}
        yield Vendor(f"{base.rstrip('/')}/agents/otel/v1/traces", headers)
    elif key:
        log.info("no traces go to Weave until WANDB_ENTITY names your team")
    if key := env.get("DD_API_KEY"):
        site = env.get("DD_SITE") or "datadoghq.com"
        yield Vendor(f"https://otlp.{site}/v1/traces", {"dd-api-key": key, "dd-otlp-source": "llmobs"})
