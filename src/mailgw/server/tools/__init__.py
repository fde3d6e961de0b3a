"""Every tool. A declaration imports its operation when it is called, so start-up stays quick."""

from mailgw.gateway.gateway import Gateway
from mailgw.model.errors import NotFound
from mailgw.server.tool import Tool
from mailgw.server.tools import finding, organizing, reading, sending, watching

TOOLS = {
    declared.name: declared
    for module in (finding, reading, watching, organizing, sending)
    for declared in vars(module).values()
    if isinstance(declared, Tool)
}


def offered_tools(gateway: Gateway) -> list[Tool]:
    return [tool for tool in TOOLS.values() if tool.is_offered(gateway)]


def tool_named(gateway: Gateway, name: str) -> Tool:
    tool = TOOLS.get(name)
    gateway.some("")  # Without an account, that is the thing to say.
    if tool and tool.is_offered(gateway):
        return tool
    if tool:
        from mailgw.state import audit

        reason = "The owner's settings do not offer this tool."
        audit.record(gateway.accounts[0].state, name, "refused", reason=reason)
    cause = "The owner's settings do not allow" if tool else "There is no tool"
    names = ", ".join(offered.name for offered in offered_tools(gateway))
    raise NotFound(f"{cause} {name[:60]}. The tools are: {names}.")
