"""Prints each test's outcome in a JUnit file, sorted, for two runs to be compared."""

import sys
from xml.etree.ElementTree import parse

for line in sorted(
    f"{case.get('classname', '')}.{case.get('name')} "
    + next((part.tag for part in case if part.tag in ("failure", "error", "skipped")), "passed")
    for case in parse(sys.argv[1]).iter("testcase")
):
    print(line)
