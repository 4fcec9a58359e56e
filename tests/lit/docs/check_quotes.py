"""Runs the command that heads each of a page's listings, and looks for the other lines in its output.

The page's JSON listing is saved as mlp.json. A quoted line may be truncated with "...".
"""

import re
import subprocess
import sys
from pathlib import Path

page = Path(sys.argv[1]).read_text()
Path("mlp.json").write_text(re.findall(r"(?s)```json\n(.*?)```", page)[0])
listings = re.findall(r"(?s)```(?:mlir|cpp)\n// (diecast .*?)\n(.*?)```", page)
if not listings:
    sys.exit("the page quotes nothing")
for command, quoted in listings:
    printed = iter(subprocess.check_output(command, shell=True, text=True).splitlines())
    for line in quoted.splitlines():
        start = line.strip().removesuffix("...")
        if start and not any(candidate.strip().startswith(start) for candidate in printed):
            sys.exit(f"`{command}` no longer prints: {line}")
