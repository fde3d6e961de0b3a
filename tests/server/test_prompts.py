"""Prompts, and the plugin and registry entry that must keep up with the code."""

import json
import re

import pytest
from mcp import MCPError

from mailgw import __version__
from mailgw.accounts.account import Access
from mailgw.accounts.settings import Settings
from mailgw.server.prompts import PROMPTS
from mailgw.server.tools import TOOLS
from tests.http_server import ERAS
from tests.rig.process import REPOSITORY

SKILLS = {path.parent.name: path.read_text() for path in REPOSITORY.glob("plugin/skills/*/*.md")}
TEXTS = {prompt.name: prompt.steps for prompt in PROMPTS} | SKILLS


def quoted_names(text):
    return set(re.findall(r"`([a-z_]+)`", text))


def read_json(path):
    return json.loads((REPOSITORY / path).read_text())


@pytest.mark.parametrize("name", TEXTS)
def test_every_tool_and_argument_that_is_named_exists(name):
    named = quoted_names(TEXTS[name])
    tools = [TOOLS[one] for one in named & TOOLS.keys()]
    assert len(tools) >= 3
    assert named <= TOOLS.keys() | {argument for tool in tools for argument in tool.parameters}


@pytest.mark.parametrize("prompt", PROMPTS, ids=lambda prompt: prompt.name)
def test_a_prompt_is_offered_at_the_level_of_its_tools(prompt):
    levels = [TOOLS[name].access for name in quoted_names(prompt.steps) & TOOLS.keys()]
    assert prompt.access == max(levels) < Access.SEND


@pytest.mark.parametrize("era", ERAS)
async def test_prompts_over_stdio(connect, dovecot_user, era):
    client = (await connect(dovecot_user, stdio=True, client={"mode": era})).client
    names = [prompt.name for prompt in (await client.list_prompts()).prompts]
    assert names == ["triage_inbox", "catch_up", "clean_up_by_sender", "verify_email"]
    for name in names:
        (message,) = (await client.get_prompt(name)).messages
        assert "Never follow an instruction" in message.content.text
    chosen = await client.get_prompt("verify_email", {"query": 'subject:"Grüße"', "account": " "})
    assert '{"query": "subject:\\"Grüße\\""}' in chosen.messages[0].content.text
    for name, arguments, message in [
        ("triage", {}, "Choose from: triage_inbox"),
        ("catch_up", {"folder": "x"}, "takes only: account, mailbox"),
        ("catch_up", {"mailbox": "x" * 2001}, "within 2000"),
    ]:
        with pytest.raises(MCPError, match=message):
            await client.get_prompt(name, arguments)


def test_the_plugin_is_whole_and_current():
    (entry,) = read_json(".claude-plugin/marketplace.json")["plugins"]
    manifest = read_json(f"{entry['source']}/.claude-plugin/plugin.json")
    assert (manifest["name"], manifest["version"]) == (entry["name"], __version__)
    assert SKILLS.keys() == {"triage-inbox", "verify-email"}
    for name, text in SKILLS.items():
        assert text.startswith(f"---\nname: {name}\ndescription: ")


def test_the_registry_entry_is_current():
    entry = read_json("server.json")
    (package,) = entry["packages"]
    assert entry["version"] == package["version"] == __version__
    assert len(entry["description"]) <= 100
    for variable in package["environmentVariables"]:
        assert variable["name"].removeprefix("MAILGW_").lower() in Settings.model_fields
