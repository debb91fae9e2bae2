"""Loans that a test decides on itself. What the broker measures on an emulated machine depends on its host's load."""
import contextlib
import fcntl
from pathlib import Path
from typing import Iterator

from .machine import cpu_list

FLAGS, BORROWED = 3, 10  # among the words of a grant's line, as core/store/node_file.cpp writes them


@contextlib.contextmanager
def holding(lock: Path) -> Iterator[None]:
    lock.parent.mkdir(exist_ok=True)
    with lock.open("a") as file:
        fcntl.flock(file, fcntl.LOCK_EX)
        yield


def digest(text: bytes) -> str:
    """As in core/base/text.cpp."""
    value = len(text)
    for at in range(0, len(text), 8):
        value = (value ^ int.from_bytes(text[at:at + 8], "little")) * 0x9e3779b97f4a7c15 % 2**64
        value ^= value >> 32
    return f"{value:016x}"


def plant_loan(state: Path, borrower: str, cpus: set[int]) -> None:
    """Leaves the node's file as a broker that died before it told the kernel. The next `status` carries the loan out.
    Hold state/broker.lock, or a broker would end it."""
    with holding(state / "lock"):
        lines = [line.split(" ") for line in (state / "node").read_text().splitlines()[:-1]]
        (grant,) = [words for words in lines if words[0] == borrower]
        grant[FLAGS] += "L"
        grant[BORROWED] = cpu_list(sorted(cpus))
        text = "".join(" ".join(words) + "\n" for words in lines)
        (state / "node.new").write_text(f"{text}{digest(text.encode())}\n")
        (state / "node.new").rename(state / "node")
