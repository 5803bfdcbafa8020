from .exploration import FiniteHorizonMDP as FiniteHorizonMDP
from .exploration import null_space_lsvi as null_space_lsvi
from .fqi import Transitions as Transitions
from .fqi import fitted_q as fitted_q
