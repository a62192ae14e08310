"""Perdure's own settings. Temporal and the model providers read their usual variables themselves."""

from pathlib import Path
from typing import Annotated, Self

from dotenv import load_dotenv
from pydantic import AfterValidator, Field, ValidationError
from pydantic_settings import BaseSettings, SettingsConfigDict

from perdure.errors import SetupError
from perdure.text import explain


def load_env_file() -> None:
    """Add the variables of `.env` in the current folder to those that are set."""
    try:
        load_dotenv(".env", encoding="utf-8-sig")
    except UnicodeEncodeError:
        raise SetupError(
            ".env has letters that this locale lacks. Use a UTF-8 locale, or set PYTHONUTF8=1."
        ) from None
    except (OSError, ValueError) as error:
        raise SetupError(f".env cannot be read as UTF-8 text ({error}). Save it so, or move it.") from None


class Variables(BaseSettings):
    """Fields that are also environment variables. One that is empty counts as unset."""

    model_config = SettingsConfigDict(env_ignore_empty=True, frozen=True)

    @classmethod
    def load(cls) -> Self:
        try:
            return cls()
        except ValidationError as error:
            raise SetupError(
                f"A {cls.model_config['env_prefix']} variable is wrong: {explain(error)}"
            ) from None


class Settings(Variables):
    """Each field is also an environment variable: `home` is `PERDURE_HOME`."""

    model_config = SettingsConfigDict(env_prefix="PERDURE_")

    home: Annotated[Path, AfterValidator(Path.expanduser)] = Path(".perdure")  # no shell reads `.env`
    database_url: str | None = Field(default=None, repr=False)
    task_queue: str = "perdure"
    model: str | None = None
    shutdown_grace: float = Field(default=30, ge=0)
    history_events: int = Field(default=2000, ge=10, le=20_000)
    session_idle: float = Field(default=600, gt=0)
    ui_url: str | None = None
    previews: bool = True
    health_port: int | None = Field(default=None, ge=1, le=65535)
    health_host: str = "127.0.0.1"
    log_level: str = Field(default="info", pattern="(?i)^(debug|info|warning|error|critical)$")

    @property
    def store_url(self) -> str:
        return self.database_url or f"sqlite:///{self.home.resolve() / 'store.db'}"
