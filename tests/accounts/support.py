"""Shared by the tests of accounts, SMTP login and the set-up commands."""

import datetime
import ipaddress
import json
import os
from pathlib import Path

from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec
from keyring.backend import KeyringBackend

from mailgw.accounts.config import account_from
from tests.rig.tls import Certificate


def account_of(user, **changes):
    variables = {key.removeprefix("MAILGW_").lower(): value for key, value in user.env().items()}
    return account_from("a", {}, {k: str(v) for k, v in (variables | changes).items() if v})


def bridge_like(folder, name="bridge", *, issuer=None, days_left=365):
    """As Proton Mail Bridge makes it: a CA, valid for 127.0.0.1 alone, by default self-signed."""
    key = signer = ec.generate_private_key(ec.SECP256R1())
    if issuer:
        signer = serialization.load_pem_private_key(issuer.key_file.read_bytes(), None)
    now = datetime.datetime.now(datetime.UTC)
    certificate = (
        x509.CertificateBuilder()
        .subject_name(x509.Name.from_rfc4514_string("CN=issued" if issuer else "CN=127.0.0.1"))
        .issuer_name(x509.Name.from_rfc4514_string("CN=127.0.0.1"))
        .public_key(key.public_key())
        .serial_number(x509.random_serial_number())
        .not_valid_before(now - datetime.timedelta(days=30))
        .not_valid_after(now + datetime.timedelta(days=days_left))
        .add_extension(x509.BasicConstraints(ca=True, path_length=None), critical=True)
        .add_extension(
            x509.SubjectAlternativeName([x509.IPAddress(ipaddress.ip_address("127.0.0.1"))]), False
        )
        .sign(signer, hashes.SHA256())
    )
    pem, cert_file, key_file = serialization.Encoding.PEM, folder / f"{name}.pem", folder / name
    cert_file.write_bytes(certificate.public_bytes(pem))
    key_file.write_bytes(
        key.private_bytes(pem, serialization.PrivateFormat.PKCS8, serialization.NoEncryption())
    )
    return Certificate(cert_file, key_file, cert_file)


def shown(certificate):
    return bytes.fromhex(certificate.fingerprint).hex(":").upper()


class FileKeyring(KeyringBackend):
    """A keyring that a test and its child processes share."""

    priority = 0

    @property
    def path(self):
        return Path(os.environ["TEST_KEYRING_FILE"])

    def entries(self):
        return json.loads(self.path.read_text()) if self.path.exists() else {}

    def get_password(self, service, username):
        return self.entries().get(f"{service}/{username}")

    def set_password(self, service, username, password):
        assert len(password.encode("utf-16-le")) <= 2560, "too long for a credential of Windows"
        self.path.write_text(json.dumps(self.entries() | {f"{service}/{username}": password}))

    def delete_password(self, service, username):
        entries = self.entries()
        del entries[f"{service}/{username}"]
        self.path.write_text(json.dumps(entries))


def autoconfig(imap="imap.example.com", smtp="smtp.example.com", more=""):
    return f"""<?xml version="1.0" encoding="UTF-8"?>
<clientConfig version="1.1"><emailProvider id="example">{more}
  <incomingServer type="imap">
    <hostname>{imap}</hostname><port>993</port><socketType>SSL</socketType>
    <username>%EMAILADDRESS%</username>
  </incomingServer>
  <outgoingServer type="smtp">
    <hostname>{smtp}</hostname><port>587</port><socketType>STARTTLS</socketType>
    <username>%EMAILADDRESS%</username>
  </outgoingServer>
</emailProvider></clientConfig>"""
