"""Files as PyTorch writes them, made without it. Python's own pickler writes the pickles."""

import io
import pickle
import zipfile
from dataclasses import dataclass
from typing import ClassVar

import numpy as np

BEFORE_1_6 = pickle.dumps(0x1950A86A20F9469CFC6C, 2) + pickle.dumps(1001, 2)
# Boxes of a 3 by 3 array that no straight cut separates.
PINWHEEL = [np.s_[:1, :2], np.s_[:2, 2:], np.s_[2:, 1:], np.s_[1:, :1], np.s_[1:2, 1:2]]
STORAGES = {
    "float32": "Float",
    "float64": "Double",
    "int64": "Long",
    "bool": "Bool",
    "complex64": "ComplexFloat",
}


@dataclass
class Global:
    name: str


class Call:
    def __init__(self, name, *arguments, state=None):
        self.name, self.arguments, self.state = name, arguments, state


@dataclass(eq=False)
class Storage:
    values: np.ndarray


class Tensor(Call):
    def __init__(self, storage, offset, shape, strides, *flags):
        dtype = storage.values.dtype.name
        version, more = (2, ()) if dtype in STORAGES else (3, (Global(f"torch.{dtype}"),))
        arguments = (storage, offset, shape, strides, False, Call("collections.OrderedDict"))
        super().__init__(f"torch._utils._rebuild_tensor_v{version}", *arguments, *more, *flags)


class _Pickler(pickle._Pickler):
    dispatch: ClassVar = dict(pickle._Pickler.dispatch)

    def __init__(self, file, protocol):
        super().__init__(file, protocol)
        self.storages = {}

    def persistent_id(self, value):
        if not isinstance(value, Storage):
            return None
        key = self.storages.setdefault(value, str(len(self.storages)))
        kind = STORAGES.get(value.values.dtype.name, "storage.Untyped")
        return ("storage", Global(f"torch.{kind}Storage"), key, "cpu", value.values.size)

    def save_name(self, value):
        self.write(pickle.GLOBAL + "{}\n{}\n".format(*value.name.rsplit(".", 1)).encode())

    def save_call(self, value):
        self.save_name(value)
        self.save(value.arguments)
        self.write(pickle.REDUCE)
        if value.state is not None:
            self.save(value.state)
            self.write(pickle.BUILD)

    def save_array(self, value):
        strides = tuple(int(np.prod(value.shape[axis + 1 :])) for axis in range(value.ndim))
        self.save(Tensor(Storage(value.ravel()), 0, value.shape, strides))

    dispatch.update({Global: save_name, Call: save_call, Tensor: save_call, np.ndarray: save_array})


def pickled(value, protocol=2):
    """The pickle, in which NumPy's arrays become tensors, and the bytes of each storage."""
    file = io.BytesIO()
    pickler = _Pickler(file, protocol)
    pickler.dump(value)
    return file.getvalue(), {key: one.values.tobytes() for one, key in pickler.storages.items()}


def write_zip(file, program, storages=(), byteorder="little", compression=zipfile.ZIP_STORED):
    with zipfile.ZipFile(file, "w", compression) as archive:
        archive.writestr("archive/data.pkl", program)
        archive.writestr("archive/byteorder", byteorder)
        for key, content in dict(storages).items():
            archive.writestr(f"archive/data/{key}", content)
    return file


def save(value, file, protocol=2, **options):
    return write_zip(file, *pickled(value, protocol), **options)


def save_checkpoint(folder, values, change=lambda place: None):
    """A tensor is given as (array, boxes), and box N goes to rank N. `change` may alter what
    .metadata says of where each is stored."""

    def made(kind, **state):
        return Call(f"torch.distributed.checkpoint.metadata.{kind}", state=state)

    def size(lengths):
        return Call("torch.Size", tuple(lengths))

    files, listed, stored = {}, {}, {}

    def store(rank, value, **index):
        name = f"__{rank}_0.distcp"
        content = save(value, io.BytesIO()).getvalue()
        place = {"relative_path": name, "offset": len(files.get(name, b"")), "length": len(content)}
        files[name] = files.get(name, b"") + content
        change(place)
        stored[made("MetadataIndex", **index)] = made("_StorageInfo", **place)

    for name, value in values.items():
        if not isinstance(value, tuple):
            listed[name] = made("BytesStorageMetadata")
            store(0, value, fqn=name)
            continue
        array, boxes = value
        chunks = []
        for rank, box in enumerate(boxes):
            corner, part = size(axis.start or 0 for axis in box), array[(*box, ...)]
            chunks.append(made("ChunkStorageMetadata", offsets=corner, sizes=size(part.shape)))
            store(rank, part, fqn=name, offset=corner)
        properties = Call("torch.TensorProperties", state=(Global(f"torch.{array.dtype}"), None))
        listed[name] = made(
            "TensorStorageMetadata", properties=properties, size=size(array.shape), chunks=chunks
        )
    root = made("Metadata", state_dict_metadata=listed, storage_data=stored)
    folder.mkdir(parents=True, exist_ok=True)
    for name, content in {**files, ".metadata": pickled(root, 4)[0]}.items():
        (folder / name).write_bytes(content)
    return folder


def save_rows(folder, *parts):
    """A checkpoint of one matrix, "w", with a rank for each part."""
    ends = np.cumsum([len(part) for part in parts]).tolist()
    boxes = [np.s_[begin:end, :] for begin, end in zip([0, *ends], ends, strict=False)]
    return save_checkpoint(folder, {"w": (np.concatenate(parts), boxes), "step": 1})
