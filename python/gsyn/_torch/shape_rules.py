"""The functions that only rearrange values."""

import math
from dataclasses import replace
from typing import Any

from gsyn._torch.axes import Run, joined, reshaped, runs_in, size_of
from gsyn._torch.graph import View
from gsyn._torch.neurons import Unsupported
from gsyn._torch.rules import RULES, Context, result_shape, rule
from gsyn._torch.tape import Value


@rule("view", "view_as", "reshape", "reshape_as", "flatten", "unflatten", "squeeze", "unsqueeze")
@rule("contiguous", "clone", "float", "to", "type_as", "cuda", "cpu")
def _reshape(c: Context, x: Value, *_: Any, **__: Any) -> View:
    view = c.view(x)
    return replace(view, axes=reshaped(view.axes, result_shape(c)))


@rule("permute")
def _permute(c: Context, x: Value, *order: Any, dims: Any = None) -> View:
    view = c.view(x)
    order = dims or (order if isinstance(order[0], int) else order[0])
    return replace(view, axes=tuple(view.axes[dim] for dim in order))


@rule("transpose", "swapaxes", "swapdims", "get_mT")
def _transpose(c: Context, x: Value, dim0: int = -2, dim1: int = -1) -> View:
    view = c.view(x)
    axes = list(view.axes)
    axes[dim0], axes[dim1] = axes[dim1], axes[dim0]
    return replace(view, axes=tuple(axes))


@rule("repeat", "expand", "expand_as", "tile")
def _repeat(c: Context, x: Value, *_: Any) -> View:
    """What does not move may gain its steps."""
    view, shape = c.view(x), result_shape(c)
    axes = [()] * (len(shape) - len(view.axes)) + list(view.axes)
    for dim, size in enumerate(shape):
        if size == size_of(axes[dim]):
            continue
        if size != c.steps * size_of(axes[dim]) or view.node.moves or runs_in(axes, "t"):
            raise Unsupported("it repeats other axes than the steps")
        axes[dim] = (Run("t", c.steps), *axes[dim])
    return replace(view, axes=tuple(axes))


def _narrowed(view: View, dim: int, start: int, count: int) -> View:
    axis = view.axes[dim]
    if count == size_of(axis):
        return view
    inner = size_of(axis[1:])
    if start % inner or count % inner or axis[0].role == "b" or (axis[0].role == "t" and count > inner):
        raise Unsupported("it takes a part of the batch or of the steps")
    axes = list(view.axes)
    axes[dim] = joined([axis[0]._replace(size=count // inner), *axis[1:]])
    first = start // inner * axis[0].stride
    if axis[0].role == "n":
        return replace(view, axes=tuple(axes), offset=view.offset + first)
    if runs_in(axes, "t"):
        raise Unsupported("it takes a part of the steps")
    return replace(view, axes=tuple(axes), step=first)


@rule("getitem")
def _index(c: Context, x: Value, index: Any) -> View:
    view = c.view(x)
    items = [item for item in (index if isinstance(index, tuple) else [index]) if item is not None]
    if Ellipsis in items:
        at = items.index(Ellipsis)
        items[at : at + 1] = [slice(None)] * (len(x.shape) - len(items) + 1)
    for dim, item in enumerate(items):
        if type(item) not in (int, slice) or getattr(item, "step", None) not in (None, 1):
            raise Unsupported("it picks values by a list or a stride")
        taken = range(x.shape[dim])[item if isinstance(item, slice) else slice(item, item + 1 or None)]
        view = _narrowed(view, dim, taken.start, len(taken))
    return replace(view, axes=reshaped(view.axes, result_shape(c)))


@rule("select")
def _select(c: Context, x: Value, dim: int, index: int) -> View:
    view = _narrowed(c.view(x), dim, index % x.shape[dim], 1)
    return replace(view, axes=reshaped(view.axes, result_shape(c)))


@rule("chunk", "split")
def _split(c: Context, x: Value, _sizes: Any, dim: int = 0) -> list[View]:
    sizes = [result.shape[dim] for result in c.call.results]
    return [_narrowed(c.view(x), dim, sum(sizes[:i]), size) for i, size in enumerate(sizes)]


@rule("unbind")
def _unbind(c: Context, x: Value, dim: int = 0) -> list[View]:
    return [_select(c, x, dim, i) for i in range(x.shape[dim])]


def _steps_in_turn(c: Context, views: list[View]) -> bool:
    first = views[0]
    return (
        len(views) == c.steps
        and not runs_in(first.axes, "t")
        and all(view == replace(first, step=view.step) for view in views)
        and all(view.step == step or not view.node.moves or c.steps == 1 for step, view in enumerate(views))
        and not first.node.looks_back
    )


@rule("stack")
def _stack(c: Context, tensors: list[Value], dim: int = 0) -> View:
    views = [c.view(x) for x in tensors]
    if not _steps_in_turn(c, views):
        raise Unsupported("it stacks something else than the steps of one layer")
    axes = list(views[0].axes)
    axes.insert(dim % (len(axes) + 1), joined([Run("t", c.steps)]))
    return replace(views[0], axes=tuple(axes), step=None)


@rule("cat", "concat", "concatenate")
def _concatenate(c: Context, tensors: list[Value], dim: int = 0) -> View:
    views = [c.view(x) for x in tensors]
    if views[0].step is not None and c.steps > 1 and _steps_in_turn(c, views):
        axes = list(views[0].axes)
        axes[dim] = joined([Run("t", c.steps), *axes[dim]])
        return replace(views[0], axes=tuple(axes), step=None)
    views = [c.graph.as_layer(view, dim) for view in views]
    space = views[0].node.space
    views = c.graph.at_one_step([c.graph.as_layer(view, dim, space) for view in views])
    shape = (*space, result_shape(c)[dim])
    slices, end = [], 0
    for view in views:
        start, end = end, end + view.node.features
        slices.append(
            c.graph.make("connection", c.call.path, shape, [view.node], type="slice", post_features=[start, end])
        )
    total = c.graph.make("sum", c.call.path, shape, slices)
    if len({view.onto(total, dim) for view in views}) > 1 or math.prod(space) != views[-1].node.cells:
        raise Unsupported("its tensors have their steps or their cells in different places")
    return views[0].onto(total, dim)


REARRANGING = {name for name, function in RULES.items() if function.__module__ == __name__}
