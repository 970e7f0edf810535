"""The base of the public objects that can be destroyed."""

from abc import ABC, abstractmethod
from typing import Self


class Resource(ABC):
    """A `with` block destroys it at its end."""

    @abstractmethod
    def destroy(self) -> None: ...

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.destroy()
