"""What the support module of another package's backend builds on."""

from opspec.runtimes.common.call import BaseCall
from opspec.runtimes.common.deferred import Deferred
from opspec.runtimes.common.in_place import Writes

__all__ = ["BaseCall", "Deferred", "Writes"]
