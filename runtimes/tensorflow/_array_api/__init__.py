"""The namespace of portable kernels on TensorFlow: the Array API standard, over `array.Array`."""

from opspec.runtimes.tensorflow._array_api import fft, linalg  # noqa: F401
from opspec.runtimes.tensorflow._array_api.creation import *  # noqa: F403
from opspec.runtimes.tensorflow._array_api.data_types import *  # noqa: F403
from opspec.runtimes.tensorflow._array_api.elementwise import *  # noqa: F403
from opspec.runtimes.tensorflow._array_api.linalg import (  # noqa: F401
    matmul,
    matrix_transpose,
    tensordot,
    vecdot,
)
from opspec.runtimes.tensorflow._array_api.manipulation import *  # noqa: F403
from opspec.runtimes.tensorflow._array_api.reductions import *  # noqa: F403
from opspec.runtimes.tensorflow._array_api.searching import *  # noqa: F403
