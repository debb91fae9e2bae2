"""The command line's options, which pytest 7 takes only from this folder."""
from pathlib import Path


def pytest_addoption(parser):
    parser.addoption("--condor", type=Path, help="the folder of another HTCondor, for plain jobs and fit")
    parser.addoption("--all", action="store_true", help="also the thorough tests, and each runtime under emulation")
