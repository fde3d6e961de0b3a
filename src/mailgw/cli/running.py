"""Runs one operation or tool for a command."""

from collections.abc import Awaitable, Callable, Mapping
from typing import TYPE_CHECKING, Annotated, Any, TypeVar

import typer

if TYPE_CHECKING:
    from mailgw.gateway.gateway import Gateway

T = TypeVar("T")

AccountOption = Annotated[str, typer.Option("--account", help="Use only this account.")]


def run(operation: Callable[["Gateway"], Awaitable[T]], account: str = "") -> T:
    import asyncio

    from mailgw.accounts.config import load_accounts
    from mailgw.gateway.gateway import Gateway

    async def with_gateway() -> T:
        async with Gateway.open(accounts, in_background=False) as gateway:
            return await operation(gateway)

    accounts = load_accounts([account] if account else ())
    return asyncio.run(with_gateway())


def run_tool(name: str, arguments: Mapping[str, object], account: str = "") -> dict[str, Any]:
    import base64

    from mailgw.server.tools import tool_named

    result = run(lambda gateway: tool_named(gateway, name).call(gateway, arguments), account)
    images = [
        {"type": image.media_type, "base64": base64.b64encode(image.data).decode()}
        for image in result.images
    ]
    return result.data | ({"images": images} if images else {})


def run_paged(name: str, arguments: Mapping[str, object], account: str) -> dict[str, Any]:
    """A tool's result with all its pages joined: a terminal has no limit on length."""
    from mailgw.server.tools import tool_named

    async def read_all(gateway: "Gateway") -> dict[str, Any]:
        tool = tool_named(gateway, name)
        whole = page = (await tool.call(gateway, arguments)).data
        for argument, field in (("offset", "text"), ("cursor", "messages")):
            while following := page.pop(f"next_{argument}", None):
                again = {
                    **arguments,
                    "ref": whole.get("ref", arguments["ref"]),
                    argument: following,
                }
                page = (await tool.call(gateway, again)).data
                whole[field] += page[field]
        return whole

    return run(read_all, account)
