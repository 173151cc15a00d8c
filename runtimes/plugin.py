"""What the support module of another package's backend builds on."""

from opspec.runtimes.common.call import BaseCall
from opspec.runtimes.common.deferred import Deferred

__all__ = ["BaseCall", "Deferred"]
