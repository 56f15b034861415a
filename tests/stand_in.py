"""A stand-in for a GPU, which runs the engine's CUDA branches with the CPU's arithmetic.

Memory is marked as the host's or the device's, and mixing the two is an error. A graph is a list
of operator calls that is replayed on the same memory, and waiting for the device while one is
captured is an error. It knows nothing of cuDNN's kernels, real streams or the size of memory:
test_cuda.py runs on a real GPU.
"""

from contextlib import ExitStack, contextmanager, nullcontext
from unittest.mock import Mock, patch

import torch
import torch._dynamo  # optimisers import it on first use, which fails under the modes below
from torch import Tensor
from torch.overrides import TorchFunctionMode
from torch.utils._python_dispatch import TorchDispatchMode, _disable_current_modes
from torch.utils._pytree import tree_leaves, tree_map_only

aten = torch.ops.aten
FUSED = (aten.cudnn_convolution_relu.default, aten.cudnn_convolution_add_relu.default)
TRANSFERS = (aten.copy_.default, aten.index.Tensor, aten.index_put_.default)
WAITS = (aten._local_scalar_dense.default, aten.nonzero.default, aten.bincount.default)


class Device:
    """The device's state, with what a test can set and read."""

    def __init__(self, kind):
        self.kind = kind
        self.capability = (8, 0)
        self.after_fused_kernel = lambda output: output  # where a test plants a fault
        self.tape = None  # of the capture in progress
        self.replays = self.fused_calls = self.events = self.most_events_pending = 0
        self.last_event_awaited = 0

    def wait(self, why):
        if self.tape is not None:
            raise RuntimeError(f"{why} is not permitted when stream is capturing")

    def execute(self, operator, args, kwargs):
        if operator not in FUSED:
            return operator(*args, **kwargs)
        self.fused_calls += 1
        x, weight, *rest = args
        residual, scale, bias, *geometry = rest if operator is FUSED[1] else (0, 0, *rest)
        output = aten.convolution(x, weight, bias, *geometry[:3], False, [0, 0], geometry[3])
        return self.after_fused_kernel((output + scale * residual).relu())


def tensors(tree):
    return [leaf for leaf in tree_leaves(tree) if isinstance(leaf, Tensor)]


def place_of(tensor):
    with torch._C.DisableTorchFunction():
        return getattr(tensor.untyped_storage(), "place", "host")


def placed(tree, place):
    with torch._C.DisableTorchFunction():
        for tensor in tensors(tree):
            tensor.untyped_storage().place = place
    return tree


def device_type(argument):
    return torch.device(argument).type if isinstance(argument, str | torch.device) else None


class Placement(TorchFunctionMode):
    """Answers what Python code asks about devices, and makes the copies that it asks for."""

    def __init__(self, device):
        super().__init__()
        self.device = device

    def __torch_function__(self, function, _types, args=(), kwargs=None):
        kwargs, kind = dict(kwargs or {}), self.device.kind
        attribute = getattr(function, "__self__", None)
        if args and isinstance(args[0], Tensor) and place_of(args[0]) == "device":
            if attribute is Tensor.is_cuda:
                return kind == "cuda"
            if attribute is Tensor.device:
                return torch.device(kind, 0)
            if function is Tensor.numpy or (function is Tensor.double and kind == "mps"):
                raise TypeError(f"{function.__name__}() is not supported on {kind}")
            if function is Tensor.cpu:
                return self.transfer(args[0], "host")
            if function is Tensor.tolist:
                self.device.wait("tolist()")
            if function is Tensor.__deepcopy__:
                return placed(function(*args), "device")
        if function is Tensor.pin_memory:
            return args[0].clone()
        if function is Tensor.to and kind in map(device_type, args[1:]):
            moved = function(*("cpu" if device_type(a) else a for a in args), **kwargs)
            return moved if place_of(args[0]) == "device" else self.transfer(moved, "device")
        if device_type(kwargs.get("device")) == kind:
            if function is torch.tensor:
                self.device.wait("a transfer")
            return placed(function(*args, **kwargs | {"device": "cpu"}), "device")
        result = function(*args, **kwargs)
        return result if tensors((args, kwargs)) else placed(result, "host")

    def transfer(self, tensor, place):
        self.device.wait("a transfer")
        return placed(tensor.clone(), place)


class Operators(TorchDispatchMode):
    """Checks each operator's inputs, places its outputs, and records it during a capture."""

    def __init__(self, device):
        super().__init__()
        self.device = device

    def __torch_dispatch__(self, operator, _types, args=(), kwargs=None):
        kwargs = kwargs or {}
        inputs = tensors((args, kwargs))
        places = [place_of(tensor) for tensor in inputs]
        on_device = "device" in places
        if on_device:
            if any(
                p == "host" and t.dim() and t.numel() for t, p in zip(inputs, places, strict=True)
            ):
                if operator not in TRANSFERS:
                    raise RuntimeError(f"{operator} got tensors on two devices")
                self.device.wait("a transfer")
            if operator in WAITS:
                self.device.wait(operator)
        result = self.device.execute(operator, args, kwargs)
        outputs = tensors(result)
        is_new = [not any(torch._C._is_alias_of(out, given) for given in inputs) for out in outputs]
        # What torch makes from nothing, as in a backward pass, may be on either side.
        place = "device" if on_device else "host" if "host" in places else "either"
        placed([out for out, new in zip(outputs, is_new, strict=True) if new], place)
        does_work = operator.namespace == "aten" and (any(is_new) or operator._schema.is_mutable)
        if self.device.tape is not None and does_work:

            def fixed(tensor):  # a graph keeps the device's addresses, and the host's values
                on_host = on_device and place_of(tensor) == "host"
                return tensor.detach().clone() if on_host else tensor.detach()

            targets = [
                out.detach() if new else None for out, new in zip(outputs, is_new, strict=True)
            ]
            self.device.tape.append(
                (operator, *tree_map_only(Tensor, fixed, (args, kwargs)), targets)
            )
        return result


def cuda_functions(device):
    """What the engine uses of `torch.cuda`."""

    class Graph:
        def replay(self):
            device.replays += 1
            with _disable_current_modes(), torch._C.DisableTorchFunction(), torch.no_grad():
                for operator, args, kwargs, targets in self.tape:
                    outputs = tensors(device.execute(operator, args, kwargs))
                    for target, output in zip(targets, outputs, strict=True):
                        if target is not None:
                            target.data.copy_(output)

    @contextmanager
    def capturing(graph, pool=None, stream=None):  # noqa: ARG001
        device.tape = graph.tape = []
        try:
            yield
        finally:
            device.tape = None

    class Event:
        """The device is as slow as can be: it gets to an event only when the host waits."""

        def record(self):
            device.events = self.number = device.events + 1
            pending = device.events - device.last_event_awaited
            device.most_events_pending = max(device.most_events_pending, pending)

        def synchronize(self):
            device.wait("an event")
            device.last_event_awaited = self.number

    return {
        "CUDAGraph": Graph,
        "graph": capturing,
        "graph_pool_handle": lambda: (0, 1),
        "Event": Event,
        "Stream": Mock,
        "current_stream": Mock,
        "stream": nullcontext,
        "current_device": lambda: 0,
        "is_available": lambda: True,
        "is_current_stream_capturing": lambda: False,
        "get_device_capability": lambda _: device.capability,
        "get_device_name": lambda _: "stand-in",
    }


@contextmanager
def stand_in(kind="cuda"):
    """Within it, there is a device of this kind."""
    device, autocast, cudnn = Device(kind), torch.autocast, torch.backends.cudnn
    flags = cudnn.deterministic, cudnn.allow_tf32
    with ExitStack() as stack:
        stack.enter_context(patch.multiple(torch.cuda, **cuda_functions(device)))
        stack.enter_context(patch.object(torch._C, "_cuda_endAllocateToPool", create=True))
        stack.enter_context(
            patch.object(torch, "autocast", lambda _, *args, **more: autocast("cpu", *args, **more))
        )
        # The engine avoids oneDNN's faulty kernels (fast/strides.py) only where it sees a CPU.
        stack.enter_context(torch.backends.mkldnn.flags(enabled=False, allow_tf32=None))
        stack.enter_context(Placement(device))
        stack.enter_context(Operators(device))
        try:
            yield device
        finally:
            cudnn.deterministic, cudnn.allow_tf32 = flags
