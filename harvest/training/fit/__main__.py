"""What Accelerate starts on each GPU."""

import sys
from pathlib import Path

from harvest.training.fit import fit

fit(Path(sys.argv[1]))
