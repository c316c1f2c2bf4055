"""What an engine's methods give back. context.py has the protocols."""

from typing import Literal, Protocol

from msgspec import Struct

from envprobe.rules.span import Span


class ParallelSizes(Struct, frozen=True):
    tp: int = 1
    pp: int = 1
    dp: int = 1
    # The ranks that share out the experts.
    ep: int = 1


class NodeRanks(Struct, frozen=True):
    """The processes on this node, each of which takes a GPU."""

    ranks: int
    nodes: int = 1
    # Positions among the visible GPUs, where they are not simply the first ones.
    places: tuple[int, ...] = ()


class Share(Struct, frozen=True):
    """The part of each GPU that a server takes for its weights and its cache."""

    # "share": of the card, whatever others hold. "charged": what others hold comes out of that share.
    # "extensible": what is free after warm-up. "of-free": of what is free at the start.
    mode: Literal["share", "charged", "extensible", "of-free"]
    fraction: Span
    # Whether it refuses to start unless that much is free.
    tested_first: bool = False


class WarmUp(Protocol):
    """A trial batch that a server runs, and charges to its share, before it sizes its cache."""

    @property
    def sequences(self) -> int: ...

    @property
    def graphs(self) -> float:
        """The bytes of its CUDA graphs."""

    @property
    def graphs_counted(self) -> bool:
        """Whether those come out of the share too."""

    def batch_tokens(self, length: int) -> int: ...

    def peak(self, length: int, last_stage: bool) -> Span: ...

    def overhead(self, length: int, last_stage: bool) -> Span: ...


class CachePolicy(Struct, frozen=True):
    """How a server sizes its KV cache within its share."""

    warm_up: WarmUp | None = None
    # Set where the launch states the cache's size outright.
    fixed_bytes: int | None = None
    # Whether a layer with a sliding window keeps only that window.
    windows_save: bool = True
    # The ranks among which one request's tokens are divided.
    context_ranks: int = 1
