"""Failures that a user can act on. Each message names the cause and the next step."""


class MailgwError(Exception):
    """Shown to the user as it is, so it never holds a secret or text from excluded mail."""


class ConfigError(MailgwError):
    """The configuration, a profile or a secret's source is wrong."""


class InvalidInput(MailgwError):
    """An argument cannot be used as given."""


class LimitExceeded(InvalidInput):
    """The input is past a stated limit of size, nesting or rate."""


class NotFound(MailgwError):
    """The named account, mailbox, message or attachment is not there."""


class Refused(MailgwError):
    """The owner's policy forbids the action."""


class ConnectionFailed(MailgwError):
    """No usable connection could be made."""


class CertificateRejected(ConnectionFailed):
    """The server's certificate is not the trusted one. No credential was sent."""


class LoginFailed(ConnectionFailed):
    """The server refused the credentials."""


class ConnectionLost(MailgwError):
    """A working connection broke or stalled, so a command in flight may or may not have run."""


class ServerRefused(MailgwError):
    """The server answered a command with a failure."""

    def __init__(self, message: str, code: str = "") -> None:
        super().__init__(message)
        self.code = code
