"""A mailbox with secrets planted in it, and a search for them wherever they do not belong."""

import base64
import uuid
from pathlib import Path

from tests.mail import add_label, put

EXCLUDED = "Private"
THREAD_ID = "<garden@example.org>"


class Planted:
    """The account's password, an HTTP token and a phrase, all three also inside excluded mail."""

    def __init__(self, user):
        self.user = user
        self.token = f"token-{uuid.uuid4().hex}"
        self.phrase = f"swordfish{uuid.uuid4().hex}"
        # In mail that may be read, so it belongs in results, but in no log or file.
        self.visible = f"marigold{uuid.uuid4().hex}"
        self.secrets = {"password": user.password, "token": self.token, "phrase": self.phrase}
        self._private, self.label = user.label(EXCLUDED), user.label("Work")
        user.folder("Filed")
        put(user, "Garden plan", text=self.visible, message_id=THREAD_ID)
        self.deliver_visible()
        self.deliver_excluded()

    def deliver_visible(self):
        put(
            self.user,
            "Re: Garden plan",
            html=f'<p>{self.visible}</p><a href="mailto:ada@example.org">Write</a>',
            references=THREAD_ID,
            attachments=[("seeds.csv", "text/csv", b"beans;12\n" * 9000)],
        )

    def deliver_excluded(self):
        """A reply in the visible thread, with copies under a visible label and in the inbox."""
        text = " ".join(self.secrets.values())
        uid = put(
            self.user,
            f"Secret {self.phrase}",
            self._private if self.user.server.semantics == "folders" else "Archive",
            text=text,
            sender=f"{self.phrase} <{self.phrase}@example.net>",
            references=THREAD_ID,
            headers={"List-Id": f"<{self.phrase}.example.net>"},
            attachments=[(f"{self.phrase}.txt", "text/plain", text.encode())],
        )
        home = self._private
        if self.user.server.semantics != "folders":
            home = "Archive"
            add_label(self.user, home, uid, self._private)
        add_label(self.user, home, uid, self.label)
        add_label(self.user, home, uid, "INBOX")

    def environment(self, folder, *, exclude=EXCLUDED):
        """Everything that the server writes, temporary files too, lands in `folder`."""
        Path(folder, "tmp").mkdir(exist_ok=True)
        return self.user.env() | {
            "HOME": str(folder),
            "TMPDIR": str(Path(folder, "tmp")),
            "MAILGW_HOME": str(Path(folder, "mailgw")),
            "MAILGW_HTTP_TOKEN": self.token,
            "MAILGW_EXCLUDE": exclude,
            "MAILGW_INDEX": "on",
            "MAILGW_CHECK_LINKS": "true",
            "MAILGW_TRUSTED_RECIPIENTS": "*@example.org",
            "PYTHON_KEYRING_BACKEND": "keyring.backends.fail.Keyring",
        }

    def in_result(self, text):
        return _found(self.secrets, text.encode())

    def in_log(self, text):
        return _found(self.secrets | {"mail": self.visible}, text.encode())

    def in_files(self, folder):
        return [
            f"{name} in {path}"
            for path in Path(folder).rglob("*")
            if path.is_file()
            for name in _found(
                self.secrets | {"mail": self.visible}, bytes(path) + path.read_bytes()
            )
        ]


def _found(secrets, data):
    return [name for name, one in secrets.items() if any(form in data for form in _forms(one))]


def _forms(secret):
    """As it is, in UTF-16, and at each of the three places that it can have within base64."""
    raw = secret.encode()
    shifted = (base64.b64encode(b"\0" * shift + raw)[4:-4] for shift in range(3))
    return [raw, secret.encode("utf-16-le"), *shifted]
