"""Headless Chromium, which fetches nothing."""
import os
from pathlib import Path

from harness.machine import Word, run


def chromium(folder: Path, *args: Word) -> str:
    flags = ("headless disable-gpu disable-quic no-first-run disable-background-networking disable-component-update "
             "disable-sync allow-file-access-from-files").split() + ["no-sandbox"] * (os.geteuid() == 0)
    return run("chromium", *(f"--{flag}" for flag in flags), f"--user-data-dir={folder}/profile", *args).stdout
