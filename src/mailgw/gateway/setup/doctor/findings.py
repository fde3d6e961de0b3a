"""What a check reports, and the guard that keeps one check from hiding the others."""

import asyncio
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from dataclasses import dataclass, replace
from typing import Literal

from mailgw.model.errors import MailgwError

# Longer than a password command may take.
CHECK_SECONDS = 90.0

Status = Literal["ok", "warning", "failed", "skipped"]


@dataclass(frozen=True)
class Finding:
    check: str
    status: Status
    detail: str
    fix: str = ""

    def as_warning(self) -> "Finding":
        return replace(self, status="warning") if self.status == "failed" else self


class Findings(list[Finding]):
    def add(self, check: str, status: Status, detail: str, fix: str = "") -> None:
        self.append(Finding(check, status, detail, fix))

    def passed(self, check: str) -> bool:
        return any(one.check == check and one.status in ("ok", "warning") for one in self)

    @asynccontextmanager
    async def guard(self, check: str, fix: str) -> AsyncIterator[None]:
        """An error or a stall in the block becomes a failure of this check."""
        try:
            async with asyncio.timeout(CHECK_SECONDS):
                yield
        except MailgwError as error:
            self.add(check, "failed", str(error), fix)
        except TimeoutError:
            self.add(check, "failed", f"No answer in {CHECK_SECONDS:g} seconds.", fix)
        except Exception as error:  # Only its type is shown: its text could hold a secret.
            self.add(check, "failed", f"The check broke off with {type(error).__name__}.", fix)
