"""Who a host name belongs to, by the Public Suffix List."""

from contextlib import suppress
from functools import cache
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from tldextract import TLDExtract


def registered_domain(host: str) -> str:
    """`example.co.uk` for `www.example.co.uk`, in ASCII. Under an unlisted suffix, two labels."""
    host = host.lower().rstrip(".")
    with suppress(UnicodeError):
        host = host.encode("idna").decode()
    parts = _suffixes()(host)
    if parts.suffix:
        return parts.top_domain_under_public_suffix or host
    return host if parts.ipv4 else ".".join(host.split(".")[-2:])


def has_public_suffix(host: str) -> bool:
    return bool(_suffixes()(host).suffix)


def is_within(host: str, domain: str) -> bool:
    return bool(domain) and f".{host.lower().rstrip('.')}".endswith(f".{domain.lower().strip('.')}")


@cache
def _suffixes() -> "TLDExtract":
    from tldextract import TLDExtract

    # The copy in the package: nothing is downloaded or written.
    return TLDExtract(suffix_list_urls=(), cache_dir=None, include_psl_private_domains=True)
