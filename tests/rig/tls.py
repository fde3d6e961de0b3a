"""Certificates for the rig's servers."""

import atexit
import functools
import hashlib
import shutil
import ssl
import tempfile
from dataclasses import dataclass
from pathlib import Path

import trustme


@dataclass(frozen=True)
class Certificate:
    """PEM files. For a self-signed certificate, `ca_file` is `cert_file`."""

    cert_file: Path
    key_file: Path
    ca_file: Path

    @property
    def fingerprint(self) -> str:
        """SHA-256 of the certificate, in lower-case hex."""
        return hashlib.sha256(ssl.PEM_cert_to_DER_cert(self.cert_file.read_text())).hexdigest()

    def server_context(self) -> ssl.SSLContext:
        context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
        context.load_cert_chain(self.cert_file, self.key_file)
        return context


def new_certificate(*names: str) -> Certificate:
    """A certificate from a new CA, for loopback unless other names are given."""
    folder = Path(tempfile.mkdtemp(prefix="mailgw-cert-"))
    atexit.register(shutil.rmtree, folder, ignore_errors=True)
    authority = trustme.CA()
    leaf = authority.issue_cert(*(names or ("127.0.0.1", "localhost", "::1")))
    files = Certificate(folder / "cert.pem", folder / "key.pem", folder / "ca.pem")
    leaf.cert_chain_pems[0].write_to_path(files.cert_file)
    leaf.private_key_pem.write_to_path(files.key_file)
    authority.cert_pem.write_to_path(files.ca_file)
    return files


@functools.cache
def rig_certificate() -> Certificate:
    """The certificate that all of this process's servers share by default."""
    return new_certificate()


def trusting(anchor: Path) -> ssl.SSLContext:
    """A client context whose only trust anchor is this CA or pinned certificate."""
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
    context.load_verify_locations(anchor)
    context.verify_flags |= ssl.VERIFY_X509_PARTIAL_CHAIN
    return context
