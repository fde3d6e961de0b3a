"""Regenerates src/mailgw/message/caniemail.json from the data of caniemail.com.

npm pack caniemail && tar xf caniemail-*.tgz
python tools/extract_caniemail.py package/data/caniemail.json
"""

import json
import re
import sys
from pathlib import Path

TARGET = Path(__file__).parents[1] / "src/mailgw/message/caniemail.json"
CLIENTS = {
    "Apple Mail": ("apple-mail", "macos"),
    "iOS Mail": ("apple-mail", "ios"),
    "Gmail": ("gmail", "desktop-webmail"),
    "Gmail Android": ("gmail", "android"),
    "Outlook Windows": ("outlook", "windows"),
    "Outlook.com": ("outlook", "outlook-com"),
    "Yahoo": ("yahoo", "desktop-webmail"),
    "Thunderbird": ("thunderbird", "macos"),
    "Proton": ("protonmail", "desktop-webmail"),
}
# A trigger is `<tag`, `<tag=type`, `attribute=`, `property`, `property:value`, `@rule`, `(query`,
# `function(`, `:pseudo`, `1unit` or `.format`. Most follow from the title; these do not.
TRIGGERS = {
    "css-at-media-device-pixel-ratio": "(-webkit-min-device-pixel-ratio",
    "css-at-media-hover": "(hover (any-hover",
    "css-at-media-orientation": "(orientation",
    "css-at-media-prefers-color-scheme": "(prefers-color-scheme",
    "css-at-media-prefers-reduced-motion": "(prefers-reduced-motion",
    "css-color-scheme": "color-scheme",
    "css-display-flex": "display:flex display:inline-flex",
    "css-display-grid": "display:grid display:inline-grid",
    "css-flex-wrap": "flex-wrap",
    "css-font": "font",
    "css-grid-template": "grid-template-areas grid-template-columns grid-template-rows",
    "css-important": "!important",
    "css-inert-attribute": "inert=",
    "css-intrinsic-size": "width:fit-content width:min-content width:max-content",
    "css-pseudo-class-lang": ":lang",
    "css-sytem-ui": "font-family:system-ui",
    "css-unit-calc": "calc(",
    "css-unit-initial": "",
    "css-variables": "var(",
    "html-address": "<address",
    "html-image-maps": "<map",
    "html-semantics": "<article <aside <details <figure <footer <header <main <nav <section",
    "html-srcset": "srcset=",
    "image-base64": ".base64",
    "image-jpg": ".jpg .jpeg",
    "image-heif": ".heif .heic",
}


def triggers(slug: str, title: str) -> list[str]:
    if slug in TRIGGERS:
        return TRIGGERS[slug].split()
    if slug.startswith("image-"):
        return [slug.replace("image-", ".")]
    if slug.startswith("css-unit-"):
        return [slug.replace("css-unit-", "1")]
    if slug.startswith("css-pseudo-"):
        return [":" + title.strip(":()")]
    if slug.startswith("html-"):
        tags = re.findall(r'<(\w+)(?: type="(\w+)")?>', title)
        found = [f"<{tag}={kind}" if kind else f"<{tag}" for tag, kind in tags]
        return found + [f"{name}=" for name in re.findall(r"^([\w-]+) attribute$", title)]
    names = re.split(r", | & ", title.strip().removesuffix(" property"))
    if slug.startswith("css-") and all(re.fullmatch(r"@?[a-z:-]+(\(\))?", n) for n in names):
        return [name.removesuffix(")") for name in names]
    return []


def support(stats: dict[str, dict[str, dict[str, str]]], family: str, platform: str) -> str:
    """y, a (partly), n or u (unknown), in the newest version tested."""
    versions = stats.get(family, {}).get(platform) or {"": "u"}
    newest = max(versions, key=lambda version: [int(n) for n in re.findall(r"\d+", version)])
    return versions[newest][0]


def main(source: str) -> None:
    data = json.loads(Path(source).read_text(encoding="utf-8"))
    rows = []
    for feature in data["data"]:
        marks = "".join(support(feature["stats"], *client) for client in CLIENTS.values())
        found = triggers(feature["slug"], feature["title"])
        if found and "n" in marks:
            rows.append(json.dumps([feature["title"].strip(), " ".join(found), marks]))
    head = {"date": data["last_update_date"][:10], "clients": list(CLIENTS)}
    text = json.dumps(head)[:-1] + ', "features": [\n' + ",\n".join(rows) + "\n]}\n"
    TARGET.write_text(text, encoding="utf-8")


if __name__ == "__main__":
    main(sys.argv[1])
