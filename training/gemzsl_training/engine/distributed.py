"""Process group setup and collective operations, for one process or those of `torchrun`."""

import logging
import os
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from datetime import timedelta
from typing import Any

import torch
from torch import Tensor, distributed

from gemzsl._internal.system import get_cpu_count

# The other ranks wait at a barrier while one extracts the features of a whole dataset.
_PROCESS_GROUP_TIMEOUT = timedelta(hours=12)


@dataclass(frozen=True)
class DistributedContext:
    """This process's device and rank. The defaults describe single-process training."""

    device: torch.device
    rank: int = 0
    world_size: int = 1
    local_rank: int = 0

    @property
    def is_main_process(self) -> bool:
        """Whether this is rank 0, the only process that writes checkpoints and the model."""
        return self.rank == 0

    def shard_batch(self, batch: Tensor) -> Tensor:
        """Return this rank's slice of `batch` along the first dimension."""
        return batch.tensor_split(self.world_size)[self.rank]

    def all_gather[Value](self, value: Value) -> list[Value]:
        """Return every process's `value`, in rank order. Also acts as a barrier."""
        if self.world_size == 1:
            return [value]
        values: list[Any] = [None] * self.world_size
        distributed.all_gather_object(values, value)
        return values

    @contextmanager
    def local_main_process_first(self) -> Iterator[None]:
        """Run the block on each node's local rank 0 first, so that it alone downloads or caches."""
        if self.local_rank:
            self.all_gather(None)
        yield
        if not self.local_rank:
            self.all_gather(None)


def get_world_size() -> int:
    """Return the number of processes that `torchrun` started, or 1 without `torchrun`."""
    return int(os.environ.get("WORLD_SIZE", 1))


@contextmanager
def init_distributed(device: torch.device) -> Iterator[DistributedContext]:
    """Join the `torchrun` process group, if there is one, and destroy it on exit.

    A node's CPU threads are divided among its processes. Only rank 0 logs at INFO level.
    """
    if get_world_size() == 1:
        yield DistributedContext(device)
        return
    local_rank, thread_count = int(os.environ["LOCAL_RANK"]), torch.get_num_threads()
    if device.type == "cuda":
        device = torch.device("cuda", local_rank)
        torch.cuda.set_device(device)
    torch.set_num_threads(max(1, get_cpu_count() // int(os.environ["LOCAL_WORLD_SIZE"])))
    backend = "nccl" if device.type == "cuda" else "gloo"
    distributed.init_process_group(backend, timeout=_PROCESS_GROUP_TIMEOUT)
    context = DistributedContext(device, distributed.get_rank(), get_world_size(), local_rank)
    if not context.is_main_process:
        logging.disable(logging.INFO)
    try:
        yield context
    finally:
        distributed.destroy_process_group()
        torch.set_num_threads(thread_count)
