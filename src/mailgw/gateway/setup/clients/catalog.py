"""The clients that `mailgw install` knows: where each keeps its servers, and in what form."""

import os
import re
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Protocol

import platformdirs

from mailgw.accounts.files import nearest
from mailgw.accounts.paths import absolute_path
from mailgw.gateway.setup.clients.json_text import Json
from mailgw.gateway.setup.clients.toml_text import Toml
from mailgw.model.errors import ConfigError, NotFound


class Format(Protocol):
    """Text that is not in the format, or cannot take the change, raises ValueError."""

    def parse(self, text: str) -> dict[str, Any]: ...

    def put(self, text: str, keys: tuple[str, ...], value: object) -> str:
        """Set one value, whose parent exists, and leave all other text as it is."""


@dataclass(frozen=True)
class Client:
    title: str
    file: Callable[[], Path]
    format: Format
    section: str = "mcpServers"
    extra: Mapping[str, object] = field(default_factory=dict)
    # What the client would replace with a variable's value.
    placeholder: re.Pattern[str] | None = None


def _folder(variable: str, default: str) -> Path:
    return Path(absolute_path(os.environ.get(variable, "").strip() or default))


def _application_folder(name: str) -> Path:
    """Where Electron keeps an application's data."""
    return platformdirs.user_config_path(name, appauthor=False, roaming=True)


def _claude_desktop_file() -> Path:
    # Installed as an MSIX package, the Windows app sees its own copy of %APPDATA%.
    local = os.environ.get("LOCALAPPDATA")
    packaged = (
        sorted(Path(local).glob("Packages/Claude_*/LocalCache/Roaming/Claude")) if local else []
    )
    if len(packaged) > 1:
        raise ConfigError(
            f"Claude Desktop has several folders: {', '.join(map(str, packaged))}. Remove the one "
            "that is no longer used, then try again."
        )
    folder = packaged[0] if packaged else _application_folder("Claude")
    return folder / "claude_desktop_config.json"


_STDIO = {"type": "stdio"}
_BRACED = re.compile(r"\$\{")

CLIENTS = {
    "claude-code": Client(
        "Claude Code",
        lambda: _folder("CLAUDE_CONFIG_DIR", "~") / ".claude.json",
        Json(),
        extra=_STDIO,
        placeholder=_BRACED,
    ),
    "claude-desktop": Client("Claude Desktop", _claude_desktop_file, Json()),
    "codex": Client(
        "Codex",
        lambda: _folder("CODEX_HOME", "~/.codex") / "config.toml",
        Toml(),
        section="mcp_servers",
        # Codex passes on few variables unless they are named. Linux's keyring needs these.
        extra={"env_vars": ["DBUS_SESSION_BUS_ADDRESS", "XDG_RUNTIME_DIR"]},
    ),
    "cursor": Client(
        "Cursor",
        lambda: Path.home() / ".cursor" / "mcp.json",
        Json(comments=True, trailing_commas=True),
        extra=_STDIO,
        placeholder=_BRACED,
    ),
    "vscode": Client(
        "VS Code",
        lambda: _application_folder("Code") / "User" / "mcp.json",
        Json(comments=True, trailing_commas=True),
        section="servers",
        extra=_STDIO,
        placeholder=_BRACED,
    ),
    "gemini": Client(
        "Gemini CLI",
        lambda: _folder("GEMINI_CLI_HOME", "~") / ".gemini" / "settings.json",
        Json(comments=True),
        placeholder=re.compile(r"\$[{\w]"),
    ),
}


def client_named(name: str) -> Client:
    if client := CLIENTS.get(name.strip().lower()):
        return client
    meant = nearest(name, CLIENTS)
    hint = f"Did you mean {meant}? " if meant else ""
    raise NotFound(f"There is no client {name[:40]!r}. {hint}Choose from: {', '.join(CLIENTS)}.")
