import asyncio
import json
import select
import socket
import struct
import subprocess
import sys
import zlib

import anyio
import psutil
import pytest
from PIL import Image

from mailgw.message.documents.document import Unreadable
from mailgw.message.documents.reader import DocumentReader, Limits
from mailgw.model.errors import LimitExceeded, MailgwError
from tests.message.documents import files, probe_worker

PROBE = "tests.message.documents.probe_worker"


def read(reader, data, name="file.bin"):
    return reader.read(data, name=name, declared_type="application/octet-stream", charset=None)


async def ask(probe, action, argument=""):
    return (await read(probe, str(argument).encode(), action)).text


def workers(parent=None):
    found = []
    for child in psutil.Process(parent).children():
        try:
            found += [child] if PROBE in child.cmdline() else []
        except psutil.NoSuchProcess:
            continue
    return found


async def until(condition):
    with anyio.fail_after(20):
        while not condition():
            await asyncio.sleep(0.02)


@pytest.fixture
async def reader():
    reader = DocumentReader()
    yield reader
    await reader.close()


@pytest.fixture
async def probe():
    probe = DocumentReader(Limits(memory_bytes=150 << 20, text_characters=5000), worker=PROBE)
    yield probe
    await probe.close()


async def require(probe, protection):
    if not any(name.startswith(protection) for name in await probe.protections()):
        pytest.skip(f"this system cannot give '{protection}'")


async def test_every_parser_works_inside_the_sandbox_and_at_the_same_time(reader):
    picture = Image.new("RGB", (40, 30), "red")
    documents = [
        *map(files.sample, ("letter.docx", "letter.rtf", "book.xls", "deck.odp")),
        files.pdf("Cover letter", files.scan("red")),
        *(files.saved(picture, kind) for kind in ("AVIF", "TIFF", "WEBP")),
        "Bäckerei Möller;Brötchen;Straßenfest;-18,40 €".encode("cp1252"),
        b"Message-ID: <1@example.com>\nContent-Type: multipart/mixed; boundary=b\n\n--b\n"
        b"Content-Type: text/html\n\n<p>Hello</p>\n--b\nContent-Type: image/png\n\nx\n--b--\n",
        b"BEGIN:VCALENDAR\nBEGIN:VEVENT\nSUMMARY:Walk\n"
        b"DTSTART;TZID=Europe/Berlin:20250415T140000\nEND:VEVENT\nEND:VCALENDAR\n",
    ]
    results = await asyncio.gather(*(read(reader, data) for data in documents))
    assert results == [files.convert(data) for data in documents]
    assert "2025-04-15T12:00:00Z" in results[-1].text


async def test_the_users_files_are_out_of_reach(probe, tmp_path):
    await require(probe, "no user files")
    secret = tmp_path / "secret.txt"
    secret.write_text("private")
    assert await ask(probe, "read", files.__file__) == "denied"  # Although it is on sys.path.
    for action, path in ("read", secret), ("write", secret), ("write", tmp_path / "new"):
        assert await ask(probe, action, path) == "denied"
    assert await ask(probe, "list", tmp_path) == "denied"
    assert [path.read_text() for path in tmp_path.iterdir()] == ["private"]
    assert "import" in await ask(probe, "read", sys.modules["keyword"].__file__)


@pytest.mark.parametrize("kind", ["tcp", "udp", "unix"])
async def test_a_listener_is_out_of_reach(probe, kind, tmp_path_factory):
    await require(probe, "no network")
    family = socket.AF_UNIX if kind == "unix" else socket.AF_INET
    with socket.socket(family, socket.SOCK_DGRAM if kind == "udp" else socket.SOCK_STREAM) as ear:
        path = str(tmp_path_factory.mktemp("s") / "s")
        ear.bind(path if kind == "unix" else ("127.0.0.1", 0))
        if kind != "udp":
            ear.listen()
        address = path if kind == "unix" else ear.getsockname()[1]
        assert await ask(probe, kind, address) == "denied"
        assert not select.select([ear], [], [], 0)[0]
        probe_worker.attempt(kind, address)  # Outside the sandbox, the same attempt arrives.
        assert select.select([ear], [], [], 10)[0]


async def test_a_worker_cannot_leave_a_process_behind(probe):
    await require(probe, "no file changes or new processes")
    assert await ask(probe, "fork") == "denied"


async def test_a_worker_has_no_credentials_and_meets_one_document(probe, monkeypatch):
    monkeypatch.setenv("MAILGW_PASSWORD", "hunter2")
    environment = await ask(probe, "environment")
    assert "PYTHONPATH" in environment and "hunter2" not in environment
    assert await ask(probe, "remember", "first") == '["first"]'
    assert await ask(probe, "remember", "second") == '["second"]'


def forged(**fields):
    return json.dumps(
        {"kind": "pdf", "text": "", "images": [], "next_page": 1, "note": ""} | fields
    )


@pytest.mark.parametrize(
    ("action", "argument", "message"),
    [
        ("allocate", "", "150 MB of memory"),
        ("flood", "", "too much output"),
        ("crash", "", "crashed"),
        ("forge", "[" * 5000, "crashed"),
        ("forge", forged(text=5), "crashed"),
        ("forge", forged(images=[["AAAA", "text/html"]]), "crashed"),
    ],
    ids=range(6),
)
async def test_a_wild_parser_is_stopped_and_the_next_call_works(probe, action, argument, message):
    with pytest.raises(MailgwError, match=f"{message}.*save_attachment"):
        await ask(probe, action, argument)
    assert await ask(probe, "remember", "next") == '["next"]'


@pytest.mark.parametrize("action", ["loop", "backtrack"])
async def test_a_parser_that_never_ends_is_stopped(action):
    probe = DocumentReader(Limits(seconds=1), worker=PROBE)
    with pytest.raises(LimitExceeded, match=r"over 1 seconds.*save_attachment"):
        await ask(probe, action)
    assert await ask(probe, "remember", "next") == '["next"]'
    await probe.close()
    assert not workers()


def pixel_bomb():
    png = bytearray(files.saved(Image.new("1", (1, 1)), "PNG"))
    png[16:24] = struct.pack(">II", 12_000, 12_000)
    png[29:33] = struct.pack(">I", zlib.crc32(png[12:29]))
    return bytes(png)


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda: files.docx(" " * 40_000_000), "ZIP bomb"),
        (lambda: files.docx("<p>" * 5000 + "</p>" * 5000), "nested"),
        (lambda: b"{\\rtf1" + b"{" * 5000, "nested"),
        (pixel_bomb, "pixels"),
    ],
)
async def test_a_bomb_is_refused_and_the_next_call_works(reader, make, message):
    with pytest.raises(LimitExceeded, match=f"{message}.*save_attachment"):
        await read(reader, make())
    assert (await read(reader, b"fine")).text == "fine"


async def test_a_damaged_file_says_so(reader):
    with pytest.raises(Unreadable, match=r"damaged.*save_attachment"):
        await read(reader, files.sample("letter.docx")[:3000])


async def test_long_text_is_cut_with_a_note_and_large_input_is_refused():
    reader = DocumentReader(Limits(text_characters=100, input_bytes=1 << 20))
    document = await read(reader, b"word " * 100_000)
    assert len(document.text) == 100 and "first 100 characters" in document.note
    with pytest.raises(LimitExceeded, match="larger than 1 MB"):
        await read(reader, bytes(2 << 20))
    await reader.close()


@pytest.mark.parametrize("delay", [0, 0.01, 0.5])
async def test_cancelled_calls_leave_only_the_spare(probe, delay):
    with anyio.move_on_after(delay):
        async with anyio.create_task_group() as calls:
            for _ in range(3):
                calls.start_soon(ask, probe, "loop")
    assert await ask(probe, "remember", "next") == '["next"]'
    await probe.protections()
    await until(lambda: len(workers()) == 1)


async def test_a_spare_that_died_is_replaced(probe):
    await probe.protections()
    (spare,) = workers()
    spare.kill()
    await until(lambda: not spare.is_running())
    await asyncio.sleep(0.1)
    assert await ask(probe, "remember", "next") == '["next"]'


async def test_workers_end_with_their_parent(pytestconfig):
    script = f"""
import asyncio
from mailgw.message.documents.reader import DocumentReader, Limits
async def main():
    reader = DocumentReader(Limits(seconds=60), worker={PROBE!r})
    await reader.protections()
    busy = asyncio.create_task(reader.read(b"", name="loop", declared_type="", charset=None))
    await asyncio.sleep(0.2)
    await reader.protections()
    print(flush=True)
    await busy
import os, sys
sys.path.append(os.getcwd())
asyncio.run(main())
"""
    with subprocess.Popen(
        [sys.executable, "-c", script], stdout=subprocess.PIPE, cwd=pytestconfig.rootpath
    ) as parent:
        parent.stdout.readline()
        orphans = workers(parent.pid)
        parent.kill()

    def ended(process):
        try:
            return process.status() == psutil.STATUS_ZOMBIE
        except psutil.NoSuchProcess:
            return True

    assert len(orphans) == 2
    await until(lambda: all(map(ended, orphans)))


async def test_a_worker_that_cannot_start_is_reported():
    reader = DocumentReader(worker="mailgw.absent")
    with pytest.raises(MailgwError, match="did not start"):
        await read(reader, b"text")
    await reader.close()


def test_importing_the_reader_loads_no_parser():
    script = "import sys, mailgw.message.documents.reader; print(*sys.modules)"
    loaded = subprocess.check_output([sys.executable, "-c", script], text=True).split()
    assert not {"PIL", "pypdfium2", "xlrd", "psutil", "selectolax"} & set(loaded)
