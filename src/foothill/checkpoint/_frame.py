"""One call of `checkpoint`, from its forward pass until backward has no more use for it."""

import threading
from collections.abc import Callable
from contextlib import ExitStack
from functools import partial
from typing import Any

import torch
from torch import Tensor
from torch.utils.checkpoint import CheckpointError

from foothill._compat.autograd import early_stop_setting, in_graph_exec_group
from foothill.checkpoint._call_state import Accelerator, CallState, accelerators_in_use
from foothill.checkpoint._eager import eager_hook
from foothill.checkpoint._forward import ForwardPass
from foothill.checkpoint._options import Options
from foothill.checkpoint._parameters import substitute_again
from foothill.checkpoint._replay import Replay
from foothill.checkpoint._saved_call import SavedCall
from foothill.checkpoint._tape import KeptTensor, RegionCall, Slot, Tape, live_slots
from foothill.checkpoint._tensors import version_of
from foothill.checkpoint._tree import Args, Kwargs, argument_leaves


def run_checkpointed(
    function: Callable[..., Any], options: Options, args: Args, kwargs: Kwargs
) -> Any:
    """Run the forward pass, and leave in its graph what backward needs to replay it."""
    tensors = [leaf for leaf in argument_leaves(args, kwargs) if isinstance(leaf, Tensor)]
    versions = [version_of(tensor) for tensor in tensors]
    devices = accelerators_in_use(tensors)
    forward_contexts, replay_contexts = options.make_contexts()
    early_stop = early_stop_setting()
    frame = _Frame(
        SavedCall(function, args, kwargs, options.swap_inputs, replay_contexts),
        CallState(devices, options.preserve_rng_state),
        options.early_stop if early_stop is None else early_stop,
    )
    try:
        result = ForwardPass(frame).run(partial(function, *args, **kwargs), forward_contexts)
        if frame.finish_forward():
            _check_replayable(tensors, versions, devices, options)
    except BaseException:
        frame.release()
        raise
    return result


def _check_replayable(
    tensors: list[Tensor], versions: list[int], devices: set[Accelerator], options: Options
) -> None:
    if [version_of(tensor) for tensor in tensors] != versions:
        raise CheckpointError(
            "An input of a checkpointed function was modified by an inplace operation in that "
            "function, so it cannot be replayed. Use the out-of-place operation, or change a clone."
        )
    if options.preserve_rng_state and not devices and accelerators_in_use(()):
        raise CheckpointError(
            "The accelerator was initialised inside a checkpointed function, so its random state "
            "was not recorded. Use the device once before the checkpoint."
        )


class _Frame:
    """Decides when to replay a checkpoint, and when to free its inputs. See Note [Ownership]."""

    def __init__(self, call: SavedCall, call_state: CallState, early_stop: bool) -> None:
        self.tape: Tape = []
        self.call_state = call_state
        self._call: SavedCall | None = call
        self._early_stop = early_stop
        self._in_forward = True
        self._replayed_in: int | None = None
        # Backward has a thread for each device, and a function may span several.
        self._lock = threading.RLock()

    def finish_forward(self) -> bool:
        """Drop what no replay will use, and return whether there can be a replay at all."""
        self._in_forward = False
        if self._replayed_in is not None:  # The function differentiated its own work.
            for _, slot in live_slots(self.tape):
                slot.value = None
        last, _ = next(live_slots(self.tape), (None, None))
        if last is None:
            self.release()
            return False
        if self._early_stop:
            del self.tape[last + 1 :]
            entry = self.tape[last]
            if isinstance(entry, RegionCall):
                entry.output = None
        return True

    def release(self) -> None:
        """Give up the inputs and the kept outputs, and with them the ability to replay."""
        self._in_forward = False
        self._call = None
        self.tape.clear()

    @eager_hook
    def unpack(self, packed: Slot | KeptTensor) -> Tensor:
        """Give autograd a saved tensor, after a replay if it has to be recomputed."""
        if isinstance(packed, KeptTensor):
            return packed.get()
        if self._call is None and packed.value is not None:
            return packed.value.get()
        with self._lock:
            if packed.value is None:
                self._replay()
            value = packed.value
            if value is None:
                raise CheckpointError(
                    "A saved tensor was read before recomputation, and none is possible: the "
                    "forward pass of its checkpoint raised an exception."
                )
            # A retained graph would otherwise end up holding every activation. Within a
            # GraphExecGroup that is the point: one replay serves several backward calls.
            replayable = self._call is not None and not self._in_forward
            if replayable and not in_graph_exec_group():
                packed.value = None
            return value.get()

    def before_region_backward(self, label: str) -> None:
        """Replay now, once for each backward, so that the region finds the inputs it saved."""
        if self._in_forward:
            raise CheckpointError(
                f"A checkpointed function differentiates through {label}, which its replay could "
                "not repeat. Take the gradient outside the checkpoint, or inside the region."
            )
        with self._lock:
            if self._replayed_in != torch._C._current_graph_task_id():
                self._replay()
                # Also if there was nothing to replay, or each region would search the tape again.
                self._replayed_in = torch._C._current_graph_task_id()

    def _replay(self) -> None:
        call, last = self._call, -1
        for position, slot in live_slots(self.tape):
            if slot.value is None:
                slot.check_original()
                last = max(last, position)
        if call is None or last < 0:
            return
        replay = Replay(self.tape, last if self._early_stop or self._in_forward else None)
        function = call.bind()
        with ExitStack() as stack, torch.enable_grad():
            self.call_state.enter(stack)
            substitute_again(call.substitutions, stack)
            replay.fill_slots(function, call.contexts)
        self._replayed_in = torch._C._current_graph_task_id()
        # Every slot has its value now. Unless the graph is retained, it keeps it to the end.
        if not (self._in_forward or torch._C._autograd._get_current_graph_task_keep_graph()):
            self.release()
