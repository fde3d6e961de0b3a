"""Writes the reference in docs/tools.md from the server's own declarations."""

from pathlib import Path

from mailgw.server.tools import TOOLS

PAGE = Path(__file__).parent.parent / "docs" / "tools.md"
MARK = "<!-- Written by tools/write_tool_docs.py from here on. -->"


def page():
    sections = [PAGE.read_text(encoding="utf-8").partition(MARK)[0] + MARK]
    for tool in TOOLS.values():
        sections += [
            f"### {tool.name}",
            f"{tool.description} Access: `{tool.access.name.lower()}`.",
        ]
        rows = ["| Argument | Type | Default | |", "|---|---|---|---|"]
        for name, schema in tool.schema["properties"].items():
            kind = " or ".join(f"`{one}`" for one in schema.get("enum", ())) or schema["type"]
            default = f"`{schema['default']}`".lower() if "default" in schema else ""
            default = "required" if name in tool.schema.get("required", ()) else default
            note = schema.get("description", "").replace("|", "\\|")
            rows.append(f"| `{name}` | {kind.replace('array', 'list')} | {default} | {note} |")
        sections.append("\n".join(rows))
    return "\n\n".join(sections) + "\n"


if __name__ == "__main__":
    PAGE.write_text(page(), encoding="utf-8")
