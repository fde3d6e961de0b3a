"""The other mail servers for MCP: how each is installed, started and asked."""

import json
import re
import shutil
import subprocess
import sys
from pathlib import Path

from tests.bench.contenders import Contender, NotOffered
from tests.bench.truth import PAGE
from tests.rig.process import CACHE, cache_lock, fetch


class Peer(Contender):
    """Names a message by its UID, and searches one mailbox in a call."""

    is_peer = True

    async def search_everywhere(self, word):
        return {box: await self.search(word, box) for box in self.site.truth.mailboxes}

    async def locate(self, mail):
        return mail

    async def locate_in_inbox(self, mail):
        return mail

    def _settings(self, prefix, **own):
        user = self.site.routed
        named = {
            "PASSWORD": user.password,
            "IMAP_HOST": user.server.host,
            "IMAP_PORT": user.imap_port,
            "SMTP_HOST": user.server.host,
            "SMTP_PORT": user.smtp_port,
        }
        trust = dict.fromkeys(("NODE_EXTRA_CA_CERTS", "SSL_CERT_FILE"), str(user.server.ca_file))
        home = {"HOME": str(self.site.scratch(self.key))}
        return {prefix + name: str(value) for name, value in (named | own).items()} | trust | home


class Codefuturist(Peer):
    key, name, version = "email-mcp", "@codefuturist/email-mcp", "0.2.0"

    @classmethod
    def install(cls):
        folder = CACHE / f"{cls.key}-{cls.version}"
        with cache_lock(cls.key):
            if not (folder / "installed").exists():
                options = ["--silent", "--ignore-scripts", "--prefix", folder]
                fetch(["npm", "install", *options, f"{cls.name}@{cls.version}"], cls.name)
                (folder / "installed").touch()
            cls.command = [_node(), str(folder / "node_modules/.bin/email-mcp"), "stdio"]

    def environment(self):
        address = self.site.user.email
        return self._settings("MCP_EMAIL_", ADDRESS=address, IMAP_TLS="true", RATE_LIMIT=1000)

    async def call(self, tool, **arguments):
        return await super().call(tool, account="default", **arguments)

    async def folders(self):
        line = r"^• (\S+).* — (\d+) messages(?: \((\d+) unread\))?$"
        listed = re.findall(line, await self.call("list_mailboxes"), re.M)
        return {name: (int(total), int(unread or 0)) for name, total, unread in listed}

    async def newest(self):
        return await self._list("list_emails", "INBOX")

    async def from_sender(self, address):
        return await self._list("list_emails", "INBOX", **{"from": address})

    async def search(self, word, mailbox):
        return await self._list("search_emails", mailbox, query=word)

    async def read(self, mail):
        return await self.call("get_email", emailId=str(mail.uid))

    async def thread(self, mail):
        return await self.call("get_thread", message_id=mail.message_id)

    async def flag(self, mail):
        await self.call("bulk_action", action="flag", ids=[one.uid for one in mail])

    async def move(self, mail, destination):
        ids = [one.uid for one in mail]
        await self.call("bulk_action", action="move", ids=ids, destination=destination)

    async def send(self, to, subject, text):
        await self.call("send_email", to=[to], subject=subject, body=text)

    async def _list(self, tool, mailbox, **filters):
        text = await self.call(tool, mailbox=mailbox, pageSize=PAGE, **filters)
        return [(mailbox, int(uid)) for uid in re.findall(r"^\[(\d+)\] .*\n  From: ", text, re.M)]


class EmailServer(Peer):
    key = name = "mcp-email-server"
    version = "1.13.3"

    @classmethod
    def install(cls):
        folder = CACHE / f"{cls.key}-{cls.version}"
        with cache_lock(cls.key):
            if not (folder / "installed").exists():
                fetch([sys.executable, "-m", "venv", "--clear", folder], cls.name)
                fetch([folder / "bin/pip", "install", f"{cls.name}=={cls.version}"], cls.name)
                (folder / "installed").touch()
        cls.command = [str(folder / "bin" / cls.name), "stdio"]

    def environment(self):
        return self._settings(
            "MCP_EMAIL_SERVER_",
            EMAIL_ADDRESS=self.site.user.email,
            IMAP_SSL="true",
            ALLOWED_RECIPIENTS=self.RECIPIENT,
            CREDENTIAL_STORAGE="plaintext",
        )

    async def call(self, tool, **arguments):
        return await super().call(tool, account_name="default", **arguments)

    async def folders(self):
        raise NotOffered("no counts")

    async def newest(self):
        return await self._list("INBOX")

    async def from_sender(self, address):
        return await self._list("INBOX", from_address=address)

    async def search(self, word, mailbox):
        return await self._list(mailbox, body=word)

    async def read(self, mail):
        return await self.call("get_emails_content", email_ids=_ids([mail]))

    async def flag(self, mail):
        flags = ["\\Flagged"]
        await self.call("set_email_flags", email_ids=_ids(mail), operation="add", flags=flags)

    async def move(self, mail, destination):
        await self.call("move_emails", email_ids=_ids(mail), destination_mailbox=destination)

    async def send(self, to, subject, text):
        await self.call("send_email", recipients=[to], subject=subject, body=text)

    async def _list(self, mailbox, **filters):
        text = await self.call("list_emails_metadata", mailbox=mailbox, page_size=PAGE, **filters)
        return [(mailbox, int(one["email_id"])) for one in json.loads(text)["emails"]]


def _ids(mail):
    return [str(one.uid) for one in mail]


def _node():
    """Node.js 22 or later, which the package asks for: from PATH, or else from conda-forge."""
    if node := shutil.which("node"):
        version = subprocess.run([node, "--version"], capture_output=True, text=True).stdout
        if int(version.removeprefix("v").partition(".")[0]) >= 22:
            return node
    folder = CACHE / "nodejs-22"
    node = Path(folder, "bin/node")
    if not node.exists():
        command = ["micromamba", "create", "-y", "-p", folder, "-c", "conda-forge", "nodejs=22"]
        fetch(command, "Node.js 22 (or put that on PATH)")
    return str(node)
