"""Times attachment reads. Run it as `python -m tests.bench.documents`."""

import asyncio
import datetime
import random
import statistics
import time

import openpyxl

from mailgw.message.documents.reader import DocumentReader
from tests.message.documents import files

ROUNDS = 5
WORDS = ("invoice", "total", "amount", "harbour", "bolts", "quarter", "payment", "due", "net")


def text_page(canvas):
    for line in range(55):
        canvas.drawString(40, 800 - 14 * line, " ".join(random.choices(WORDS, k=12)))


def workbook(rows):
    book = openpyxl.Workbook(write_only=True)
    sheet = book.create_sheet()
    for number in range(rows):
        day = datetime.date(2025, 1, 1) + datetime.timedelta(number % 365)
        sheet.append([number, day, *random.choices(WORDS, k=2), random.random() * 1000])
    return files.saved(book)


async def median_seconds(reader, data, *, warm):
    times = []
    for _ in range(ROUNDS):
        if warm:
            await reader.protections()  # Returns once the next worker is waiting.
        start = time.perf_counter()
        await reader.read(data, name="file", declared_type="", charset=None)
        times.append(time.perf_counter() - start)
    return statistics.median(times)


async def main():
    random.seed(1)
    documents = {
        "10-page PDF": files.pdf(*[text_page] * 10),
        "3-page scan": files.pdf(*[files.scan("white")] * 3),
        "1-page docx": files.sample("letter.docx"),
        "10,000-row xlsx": workbook(10_000),
    }
    reader = DocumentReader()
    print(", ".join(await reader.protections()))
    print(f"{'':16}{'warm':>9}{'back to back':>14}{'warm / in process':>19}")
    for name, data in documents.items():
        files.convert(data)
        start = time.perf_counter()
        files.convert(data)
        direct = time.perf_counter() - start
        warm = await median_seconds(reader, data, warm=True)
        queued = await median_seconds(reader, data, warm=False)
        print(f"{name:16}{warm:8.3f}s{queued:13.3f}s{warm / direct:18.1f}x")
    await reader.close()


if __name__ == "__main__":
    asyncio.run(main())
