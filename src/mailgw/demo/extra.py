"""The packages that only the demo needs."""

import sys
from importlib.util import find_spec

from mailgw.accounts.shell import shell_line
from mailgw.model.errors import ConfigError

REQUIREMENTS = {"aiosmtpd": ">=1.4", "pymap": ">=0.36.7,<0.37", "trustme": ">=1.2"}


def require_extra() -> None:
    missing = [name + versions for name, versions in REQUIREMENTS.items() if not find_spec(name)]
    if not missing:
        return
    # The packages are named one by one, since mailgw itself may have come from a clone or a URL.
    # Environments made by uv have no pip.
    if find_spec("pip"):
        installer = [sys.executable, "-m", "pip", "install"]
    else:
        installer = ["uv", "pip", "install", "--python", sys.executable]
    raise ConfigError(
        "The demo needs the packages of the `demo` extra. Install them with:\n\n"
        f"  {shell_line([*installer, *missing])}"
    )
