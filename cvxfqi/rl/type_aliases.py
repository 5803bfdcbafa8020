"""The type of an `rng` argument."""

from collections.abc import Sequence

import numpy as np

type Seed = int | Sequence[int] | np.random.Generator | None
