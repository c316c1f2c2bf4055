"""What a card and a training run need beside weights and KV cache."""

from envprobe.matrix.store import Table, Words, loader

# In GiB: the best end, the likeliest, and the worst end.
Estimate = tuple[float, float, float]


class CardOverhead(Table, frozen=True):
    driver_reserve: Estimate
    context: Estimate
    large_card_context: Estimate
    large_from: float
    ecc_share: float


class TrainingMemory(Table, frozen=True):
    working_room: float
    bytes: dict[str, tuple[int, int, int, int]]
    full_size_optimizers: Words
    smaller_moments: Words
    fewer_gradients: Words
    beyond_the_floor: Words
    beyond_variables: Words
    beyond_deepspeed: str
    node_variables: Words


class MemoryTable(Table, frozen=True):
    card: CardOverhead
    training: TrainingMemory


memory_table = loader("memory", MemoryTable)
