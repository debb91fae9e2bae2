"""Prints the sum of the JUnit reports in a folder, and fails if a test or a suite did."""
import sys
from collections import Counter
from pathlib import Path
from xml.etree import ElementTree

folder = Path(sys.argv[1])
tags = Counter(element.tag for report in folder.rglob("*.xml") for element in ElementTree.parse(report).iter())
# A suite that crashed has left no report.
suites = (folder / "failed").read_text().split() if (folder / "failed").exists() else []
failed = tags["failure"] + tags["error"]
passed = tags["testcase"] - failed - tags["skipped"]
print(f"{passed} passed, {max(failed, len(suites))} failed, {tags['skipped']} skipped")
sys.exit(1 if failed or suites else 0)
