"""The kinds of value in a config file or profile. Each also reads a variable's plain text."""

import ipaddress
import os
import re
from pathlib import Path
from typing import Annotated, Literal

from pydantic import AfterValidator, BeforeValidator, Field

from mailgw.accounts.paths import config_dir

_CONTROL = re.compile(r"[\x00-\x1f\x7f-\x9f\u2028\u2029\ud800-\udfff]")
_DOMAIN = r"[\w-]+(?:\.[\w-]+)*"
_ADDRESS = re.compile(rf'[^\s@<>()\[\],;:"\\*]+@{_DOMAIN}')


def _line(text: str) -> str:
    text = text.strip()
    if not text or _CONTROL.search(text):
        raise ValueError(
            "must be one line of text, not empty (write a backslash inside single quotes)"
        )
    return text


def _address(text: str) -> str:
    if not _ADDRESS.fullmatch(text):
        raise ValueError("must be a plain address such as you@example.com")
    return text


def _recipient(text: str) -> str:
    if not (_ADDRESS.fullmatch(text) or re.fullmatch(rf"\*@{_DOMAIN}", text)):
        raise ValueError("must be an address such as ann@example.com, or *@example.com")
    return text.lower()


def _host(text: str) -> str:
    try:
        return str(ipaddress.ip_address(text.strip("[]")))
    except ValueError:
        pass
    try:
        name = text.removesuffix(".").encode("idna").decode().lower()
    except UnicodeError:
        name = ""
    if not re.fullmatch(_DOMAIN, name):
        raise ValueError("must be a host name or IP address alone, with no scheme or port")
    return name


def _host_or_network(text: str) -> str:
    if "/" not in text:
        return _host(text)
    try:
        return str(ipaddress.ip_network(text))
    except ValueError:
        raise ValueError("must be a host alone, or a network such as 10.0.0.0/24") from None


def domain_of(email: str) -> str:
    return email.strip().rpartition("@")[2].lower()


def is_loopback(host: str) -> bool:
    try:
        return ipaddress.ip_address(host).is_loopback
    except ValueError:
        return host == "localhost"


def _https(text: str) -> str:
    if not text.startswith("https://"):
        raise ValueError("must start with https://")
    return text


def _path(value: object) -> Path:
    if not isinstance(value, str | Path):
        raise ValueError("must be a path in quotes")
    return config_dir() / os.path.expanduser(_line(str(value)))


def _not_a_switch(value: object) -> object:
    if isinstance(value, bool):
        raise ValueError("must be a number")
    return value


def _lower(value: object) -> object:
    return value.strip().lower() if isinstance(value, str) else value


def _split(value: object) -> object:
    if isinstance(value, str):
        return [item for item in value.split(",") if item.strip()]
    if not isinstance(value, list | tuple):
        raise ValueError('must be a list such as ["one", "two"]')
    return value


Lower = BeforeValidator(_lower)
CommaSeparated = BeforeValidator(_split)

Line = Annotated[str, AfterValidator(_line)]
Address = Annotated[Line, AfterValidator(_address)]
Recipient = Annotated[Line, AfterValidator(_recipient)]
Host = Annotated[Line, AfterValidator(_host)]
HostOrNetwork = Annotated[Line, AfterValidator(_host_or_network)]
HttpsUrl = Annotated[Line, AfterValidator(_https)]
Count = Annotated[int, Field(ge=0), BeforeValidator(_not_a_switch)]
Port = Annotated[int, Field(ge=1, le=65535), BeforeValidator(_not_a_switch)]
Switch = Annotated[bool, Lower]
Location = Annotated[Path, BeforeValidator(_path)]
Security = Literal["tls", "starttls"]
