"""Keeping secrets out of what models, people and logs are shown.

`hide` and `hide_in` replace only secrets whose values are known, so they are safe on data. `redact` also
guesses, so it is only for logs and previews. The known secrets belong to the process, as its environment and
its logs do.
"""

from __future__ import annotations

import json
import os
import re
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass
from functools import cached_property, lru_cache
from typing import Any
from urllib.parse import unquote

from perdure.errors import DefinitionError

SHORTEST = 8  # a shorter value would turn up in ordinary data by chance

# Names of variables
_SECRET_NAME = re.compile(
    r"(PASSWORD|PASSWD|PASSPHRASE|SECRET|TOKEN|(^|_)PASS|_PWD|_PAT$|_AUTH$"
    r"|(API|ACCESS|PRIVATE|SIGNING|ENCRYPTION|MASTER|LICENSE|ADMIN|AUTH|APP)_?KEY)(_|\d|$)"
)
_AMBIGUOUS_NAME = re.compile(r"(^|_)(KEYS?|TOKENS|SECRETS|CREDENTIALS?|HEADERS)(_|\d|$)")
_SETTING_NAME = re.compile(
    r"_(FILE|PATH|DIR|URL|URI|ENDPOINT|NAME|ARN|TYPE|HEADER|PREFIX|FIELD|ALGORITHM|TTL|LIMIT|SECONDS)$"
    r"|(PUBLIC|PUBLISHABLE)_KEY$"
)
_ADDRESS_NAME = re.compile(r"URL|URI|DSN|CONN|PROXY|HOST|STORE|DATABASE|BROKER|ENDPOINT")

# Their values
_WORD = re.compile(r"[A-Z]?[a-z]{1,13}|[A-Z]{1,13}")
_NAME_PART = re.compile(r"([A-Z]?[a-z]{1,13}([A-Z][a-z]{1,12}){0,3}|[A-Z]{1,13})\d{0,2}|\d{0,8}")
_URL_PASSWORD = re.compile(
    r"""(://[^\s/:"'<>\[]{0,200}:)(?!\d+[/?#',;)\\])([^\s"@]{1,200}(?:@[^\s"'@/]{0,200}){0,5})@"""
)
_OWN_PASSWORD = re.compile(r"^[\w+.:-]+://[^/:]*:(?!\d+[/?])(.+)@|(?i:password|pwd)=([^;&\s]+)")
_GUESSED = ":[password]@"

_named: set[str] = set()
_exempt: set[str] = set()
_added: tuple[Secret, ...] = ()


@dataclass(frozen=True, repr=False)
class Secret:
    name: str
    value: str

    @property
    def placeholder(self) -> str:
        return f"[{self.name}]"

    def hide(self, text: str) -> str:
        return self._spellings.sub(lambda _: self.placeholder, text) if self._unescaped in text else text

    @cached_property
    def _unescaped(self) -> str:
        """The longest part that every spelling has, which is far quicker to look for than the pattern."""
        return max(re.split(r"[^A-Za-z0-9]", self.value), key=len)

    @cached_property
    def _spellings(self) -> re.Pattern[str]:
        """The value as it is, percent-encoded, or escaped once or twice by JSON or `repr`."""
        once = _escaped(self.value)
        escaped = once.union(*map(_escaped, once))
        in_url = "".join(map(_url_pattern, self.value))
        return re.compile("|".join([*map(re.escape, sorted(escaped, key=len, reverse=True)), in_url]))


def add_secret(name: str, value: str) -> None:
    """Hide a value that is in no environment variable, such as one from a vault. It is shown as `[name]`."""
    if not isinstance(value, str) or not value.strip():
        raise DefinitionError(f"The secret {name} must be a string that is not empty.")
    _add(_with_parts(name, value))


def add_variables(variables: Mapping[str, str]) -> None:
    """Hide the secrets among variables that are meant for another process."""
    _add(secret for name, value in variables.items() for secret in _secrets_in(name, value))


def declare(secrets: Iterable[str], not_secrets: Iterable[str]) -> None:
    """Name the environment variables that are secret, and those that are not, whatever they look like."""
    if isinstance(secrets, str | Mapping) or isinstance(not_secrets, str):
        raise DefinitionError(
            "`secrets` and `not_secrets` each take a list of names of environment variables. "
            "To hide a value, call add_secret(name, value)."
        )
    _named.update(secrets)
    _exempt.update(not_secrets)
    _watched.cache_clear()
    _known.cache_clear()


def known() -> tuple[Secret, ...]:
    """The secrets as they are now, longest first, since one may contain another."""
    names = _watched(tuple(os.environb))
    return _known(tuple((name, os.environ.get(name, "")) for name in names), _added)


def hide(text: str, secrets: Iterable[Secret] | None = None) -> str:
    """The text with a placeholder for each known secret."""
    for secret in known() if secrets is None else secrets:
        text = secret.hide(text)
    return text


def hide_in(data: Any) -> Any:
    """JSON data with a placeholder for each known secret in its strings, keys and numbers."""
    secrets = known()

    def visit(item: Any) -> Any:
        if isinstance(item, str):
            return hide(item, secrets)
        if isinstance(item, dict):
            return {visit(key): visit(value) for key, value in item.items()}
        if isinstance(item, list | tuple):
            return [visit(each) for each in item]
        return numbers.get(item, item) if type(item) is int else item

    numbers = {int(s.value): s.placeholder for s in secrets if re.fullmatch(r"[1-9][0-9]{0,99}", s.value)}
    return visit(data) if secrets else data


def hide_url_passwords(text: str) -> str:
    """Hide whatever looks like a URL's password. This is a guess, which can damage data."""
    return _URL_PASSWORD.sub(r"\1[password]@", text)


def redact(text: str, secrets: Iterable[Secret] | None = None) -> str:
    """Text for a log or an error message: without known secrets, or what looks like a URL's password."""
    return hide_url_passwords(hide(text, secrets))


def added_placeholder(text: str, before: str = "") -> str | None:
    """A placeholder that `text` has more often than `before` has, if there is one."""
    placeholders = (*(secret.placeholder for secret in known()), _GUESSED)
    return next((each for each in placeholders if text.count(each) > before.count(each)), None)


def _add(secrets: Iterable[Secret]) -> None:
    global _added
    _added = tuple(dict.fromkeys((*_added, *secrets)))


@lru_cache(1)
def _watched(names: tuple[bytes, ...]) -> list[str]:
    """The variables that may hold a secret. Reading every value for each text would slow a turn."""
    kinds = (_SECRET_NAME, _AMBIGUOUS_NAME, _ADDRESS_NAME)
    return [
        name
        for name in map(os.fsdecode, names)
        if name in _named or "://" in os.environ.get(name, "") or any(k.search(name.upper()) for k in kinds)
    ]


@lru_cache(1)
def _known(variables: tuple[tuple[str, str], ...], added: tuple[Secret, ...]) -> tuple[Secret, ...]:
    found = (secret for name, value in variables for secret in _secrets_in(name, value))
    return tuple(sorted((*added, *found), key=lambda secret: -len(secret.value)))


def _secrets_in(name: str, value: str) -> Iterator[Secret]:
    value = value.strip()
    if not value or (name in _exempt and name not in _named):
        return
    if name in _named or _looks_secret(name.upper(), value):
        yield from _with_parts(name, value)
    if match := _OWN_PASSWORD.search(value):
        password = match[1] or match[2]
        if _is_distinctive(unquote(password)):
            yield from (Secret(f"{name}_PASSWORD", each) for each in {password, unquote(password)})
        else:
            yield Secret(name, value)


def _with_parts(name: str, value: str) -> Iterator[Secret]:
    """A secret, and the parts that may be shown alone: the lines of a PEM key, and the values of headers."""
    parts = re.findall(r"(?m)^[A-Za-z0-9+/=]{32,}(?=\r?$)", value)
    if name.upper().endswith("HEADERS"):
        values = re.findall(r"[^\s=,]+=*(?=,|$)", unquote(value))
        parts += [each for each in values if _is_distinctive(each) and not _is_identifier(each)]
    return (Secret(name, each) for each in dict.fromkeys([value.strip(), *parts]))


def _looks_secret(name: str, value: str) -> bool:
    if _SETTING_NAME.search(name) or not _is_distinctive(value):
        return False
    return bool(_SECRET_NAME.search(name) or (_AMBIGUOUS_NAME.search(name) and not _is_identifier(value)))


def _is_distinctive(value: str) -> bool:
    """Whether text that has this value is unlikely to have it by chance, as it may have `postgres`."""
    return len(value) >= SHORTEST and not _WORD.fullmatch(value)


def _is_identifier(value: str) -> bool:
    """Whether a value is made of words, like `created_at` or `reports/2026/q1.csv`. `sk-` begins API keys."""
    parts = re.split(r"[-_./:,#{} ]", value)
    return parts[0] != "sk" and all(map(_NAME_PART.fullmatch, parts))


def _escaped(text: str) -> set[str]:
    as_json = (json.dumps(text, ensure_ascii=only_ascii)[1:-1] for only_ascii in (True, False))
    # `repr` escapes an apostrophe only if the string around the secret has both kinds of quote.
    return {text, *as_json, repr(text)[1:-1], repr(text + '"')[1:-2], repr(_bytes(text))[2:-1]}


def _url_pattern(character: str) -> str:
    """Encoders disagree on which characters to encode, so each may be encoded or not."""
    if character.isascii() and character.isalnum():
        return character
    encoded = "".join(f"%{byte:02x}" for byte in _bytes(character))
    return f"(?:(?i:{encoded})|{'[ +]' if character == ' ' else re.escape(character)})"


def _bytes(text: str) -> bytes:
    return text.encode(errors="surrogatepass")
