"""Datasets that wrap batches, and a rank that trains on them. Spawned workers import this."""

import itertools
import json
import sys

import torch
from torch.utils import data

import shardwise as sw


def stream(**options):
    return sw.corpus.Stream(batch_size=2, length=16, **options)


class Iterated(data.IterableDataset):
    def __init__(self, batches):
        self.batches = batches

    def __iter__(self):
        return iter(self.batches)


class Indexed(Iterated):
    def __iter__(self):
        return (self.batches[index] for index in range(len(self.batches)))


class SelfSplit(Iterated):
    def __iter__(self):
        worker = data.get_worker_info()
        return itertools.islice(self.batches, worker.id, None, worker.num_workers)


class MadeInWorker(data.IterableDataset):
    def __iter__(self):
        return iter(stream(split_workers=True))


class Drawn(data.Dataset):
    """Has indices, and ignores them."""

    def __init__(self, batches):
        self.batches = iter(batches)

    def __len__(self):
        return 4

    def __getitem__(self, _index):
        return next(self.batches)


def rows(batches, count=4):
    return [batch["row"].tolist() for batch in itertools.islice(batches, count)]


def loader(dataset, workers=2, start="fork"):
    context = start if workers else None
    return data.DataLoader(
        dataset, batch_size=None, num_workers=workers, multiprocessing_context=context
    )


def train(meeting, rank):
    """Makes its batches, and even looks at one, before it joins the other rank."""
    batches = stream(split_workers=True)
    try:
        early = rows(batches, 1)
    except sw.Error as error:
        early = str(error)
    torch.distributed.init_process_group("gloo", f"file://{meeting}", rank=rank, world_size=2)
    seen = {
        "plain": rows(batches),
        "no workers": rows(loader(batches, 0)),
        "fork": rows(loader(batches)),
        "spawn": rows(loader(batches, 1, "spawn")),
        "wrapped": rows(loader(Iterated(batches), 2, "spawn")),
    }
    sent = [batches]
    torch.distributed.broadcast_object_list(sent, src=0)
    seen["broadcast"] = rows(sent[0])
    torch.distributed.barrier()
    torch.distributed.destroy_process_group()
    print(json.dumps([early, seen]))


if __name__ == "__main__":
    train(sys.argv[1], int(sys.argv[2]))
