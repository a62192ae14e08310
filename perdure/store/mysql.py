"""Translates the options of a MySQL URL, as hosting providers write them, for PyMySQL."""

import inspect
import ssl
from enum import IntEnum

from sqlalchemy import URL

from perdure.errors import SetupError


class TlsMode(IntEnum):
    """MySQL's own modes, from the weakest to the strictest."""

    DISABLED = 0
    PREFERRED = 1
    REQUIRED = 2
    VERIFY_CA = 3
    VERIFY_IDENTITY = 4


# Names and values are compared in lower case, without `-` and `_`.
MODE_OPTIONS = ("sslmode", "ssl", "sslaccept", "tls", "usessl")
MODE_VALUES = {
    TlsMode.DISABLED: ("disabled", "disable", "false", "0"),
    TlsMode.PREFERRED: ("preferred", "prefer"),
    TlsMode.REQUIRED: ("required", "require", "acceptinvalidcerts", "skipverify"),
    TlsMode.VERIFY_CA: ("verifyca",),
    TlsMode.VERIFY_IDENTITY: ("verifyidentity", "verifyfull", "strict", "true", "1"),
}
FILE_OPTIONS = ("sslca", "sslcert", "sslkey")
SQLALCHEMY_OPTIONS = ("ssl_capath", "ssl_cipher", "ssl_check_hostname")


def driver_options(url: URL) -> tuple[URL, dict[str, object]]:
    """The URL without the options that PyMySQL does not know, and the arguments that replace them."""
    import pymysql  # type: ignore[import-untyped]

    options = {name: values[-1] for name, values in url.normalized_query.items()}
    modes = [_mode(name, options.pop(name)) for name in list(options) if _plain(name) in MODE_OPTIONS]
    arguments: dict[str, object] = {}
    if modes:
        files = {_plain(name): options.pop(name) for name in list(options) if _plain(name) in FILE_OPTIONS}
        if max(modes) >= TlsMode.REQUIRED:
            arguments["ssl"] = _context(max(modes), files)
        arguments["ssl_disabled"] = max(modes) == TlsMode.DISABLED
    if unknown := options.keys() - {*inspect.signature(pymysql.connect).parameters, *SQLALCHEMY_OPTIONS}:
        raise SetupError(
            f"PERDURE_DATABASE_URL has options that PyMySQL lacks: {', '.join(sorted(unknown))}."
        )
    return url.set(query=options), arguments


def _plain(word: str) -> str:
    return word.lower().replace("-", "").replace("_", "")


def _mode(name: str, value: str) -> TlsMode:
    for mode, spellings in MODE_VALUES.items():
        if _plain(value) in spellings:
            return mode
    raise SetupError(
        f"PERDURE_DATABASE_URL has an unknown value for {name}. "
        f"Write ssl-mode= and one of {', '.join(TlsMode.__members__)}."
    )


def _context(mode: TlsMode, files: dict[str, str]) -> ssl.SSLContext:
    try:
        context = ssl.create_default_context(cafile=files.get("sslca"))
        if "sslcert" in files:
            context.load_cert_chain(files["sslcert"], files.get("sslkey"))
    except OSError as error:
        names = ", ".join(files.values())
        raise SetupError(f"The TLS files in PERDURE_DATABASE_URL ({names}) cannot be used: {error}") from None
    context.verify_flags &= ~ssl.VERIFY_X509_STRICT  # which the certificates that MySQL generates fail
    context.check_hostname = mode == TlsMode.VERIFY_IDENTITY
    if mode == TlsMode.REQUIRED and "sslca" not in files:
        context.verify_mode = ssl.CERT_NONE
    return context
