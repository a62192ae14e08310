"""Where this copy of Perdure came from. It is not on PyPI, so its bare name must never be installed."""

import json
from importlib import metadata
from pathlib import Path
from urllib.parse import urlsplit
from urllib.request import url2pathname

PACKAGE = Path(__file__).parents[1]


def origin() -> str | None:
    """A URL that pip can install it from, if one is known."""
    if not (PACKAGE / "template").is_dir():  # only a wheel has that, so this is a checkout
        return PACKAGE.parent.as_uri()
    try:
        return recorded_origin(metadata.distribution("perdure").read_text("direct_url.json"))
    except metadata.PackageNotFoundError:
        return None


def recorded_origin(record: str | None) -> str | None:
    """Reads the record that installers keep of a package which came from no index (PEP 610)."""
    if not record:
        return None
    data = json.loads(record)
    url: str = data["url"]
    if url.startswith("file:") and not Path(url2pathname(urlsplit(url).path)).exists():
        return None
    if vcs := data.get("vcs_info"):
        url = f"{vcs['vcs']}+{url}@{vcs['commit_id']}"
    return f"{url}#subdirectory={data['subdirectory']}" if "subdirectory" in data else url
