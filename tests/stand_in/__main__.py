import sys
from pathlib import Path

from stand_in import build

(folder,) = map(Path, sys.argv[1:])
folder.mkdir(parents=True, exist_ok=True)
build(folder)
