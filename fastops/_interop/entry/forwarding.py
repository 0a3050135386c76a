"""Handing a call on `Array`s to NumPy, or to the Python code that routes it if it is large.

NumPy looks for overrides in every subclass, so it gets plain views. Its result then only changes
its type, since an `Array` is laid out as an ndarray is.
"""

from typing import Any

import numpy as np

from fastops._interop.routes.table import SMALLEST
from fastops._jit.native import helper
from fastops._jit.pointers import WORD_BYTES, call, on_stack, struct, view_as, words_at
from fastops._runtime import capi

MOST_ARGUMENTS = 12
UNROUTED = 1 << 62  # as the smallest size of a route
_MOST_ITEMS = 256  # of a list that are looked at

# Python objects, and functions of NumPy's C API.
SHARED = struct(
    **dict.fromkeys(("Array", "ndarray", "tuple", "list", "none", "true"), np.intp),
    **dict.fromkeys(("int", "int64", "slice"), np.intp),
    **dict.fromkeys(("out", "subok", "implementation", "call"), np.intp),  # strings
    smallest=np.intp,  # a dict of the routes' sizes, once they are loaded
    smallest_bare=np.intp,
    wrap_items=np.intp,
    **dict.fromkeys(("new_view", "new_array", "new_scalar", "set_base", "pack"), np.intp),
)
# One of Array's methods or slots.
METHOD = struct(
    shared=np.intp,
    numpys=np.intp,  # a callable, or for a slot the C function
    general=np.intp,  # a callable that serves any call
    routed=np.intp,  # its key among the routes
)
shared_at, _method_at = view_as(SHARED), view_as(METHOD)
arguments_on_stack = on_stack((1 + MOST_ARGUMENTS) * WORD_BYTES)


@helper
def is_array(shared: Any, obj: int) -> bool:
    return capi.type_of(obj) == shared.Array or capi.type_of(obj) == shared.ndarray


@helper
def size_of(obj: int) -> int:
    array, size = capi.array_at(obj), 1
    for axis in range(array.ndim):
        size *= words_at(array.shape)[axis]
    return size


@helper
def unwrapped(shared: Any, obj: int) -> int:
    """A new reference, or null."""
    if capi.type_of(obj) == shared.Array:
        return call(shared.new_view, obj, 0, shared.ndarray)
    return capi.new_reference(obj)


@helper
def wrapped(shared: Any, result: int) -> int:
    """Takes over the reference."""
    kind = capi.type_of(result) if result else 0
    if kind == shared.ndarray and capi.is_only_reference(result):
        capi.set_type(result, shared.Array)
        return result
    is_sequence = kind != 0 and (kind == shared.list or capi.is_subtype(kind, shared.tuple) != 0)
    if kind == shared.ndarray:
        other = call(shared.new_view, result, 0, shared.Array)
    elif is_sequence and capi.is_only_reference(result):  # and so no element of an object array
        other = capi.call_with(shared.wrap_items, result)
    else:
        return result
    capi.decref(result)
    return other


@helper
def unwrap_all(shared: Any, given: Any, plain: Any, count: int) -> bool:
    """`conclude` must follow, even if this fails."""
    done = True
    for index in range(count):
        plain[index] = unwrapped(shared, given[index]) if done else 0
        done = plain[index] != 0
    return done


@helper
def conclude(shared: Any, result: int, given: Any, plain: Any, count: int) -> int:
    """The result as the caller gets it: their own object, if it is one of the arguments."""
    own = 0
    for index in range(count):
        if result and plain[index] == result:
            own = given[index]
        capi.decref(plain[index])
    if not own:
        return wrapped(shared, result)
    capi.incref(own)
    capi.decref(result)
    return own


@helper
def forward(shared: Any, function: int, given: int, count: int, names: int) -> int:
    """Call `function` on plain views. The keywords' values follow the `count` others."""
    total, plain, result = count + (capi.tuple_size(names) if names else 0), arguments_on_stack(), 0
    if unwrap_all(shared, words_at(given), words_at(plain), total):
        result = capi.call_object(function, plain, count, names)
    return conclude(shared, result, words_at(given), words_at(plain), total)


@helper
def largest_size(shared: Any, objects: Any, count: int) -> int:
    """As `table.size_of` has it. A very long list counts as large."""
    largest = 0
    for index in range(count):
        obj, size = objects[index], 0
        kind = capi.type_of(obj)
        if kind == shared.Array or kind == shared.ndarray:
            size = size_of(obj)
        elif (kind == shared.tuple or kind == shared.list) and capi.tuple_size(obj) > _MOST_ITEMS:
            size = UNROUTED - 1
        elif kind == shared.tuple or kind == shared.list:
            items = capi.as_tuple(obj)
            for at in range(capi.tuple_size(items) if items else 0):
                item = capi.tuple_items(items)[at]
                size += size_of(item) if is_array(shared, item) else 0
            if not items:
                capi.clear_error()
            capi.decref(items)
        largest = max(largest, size)
    return largest


@helper
def is_bare(shared: Any, objects: Any, count: int) -> bool:
    if count != 2 or not (is_array(shared, objects[0]) and is_array(shared, objects[1])):
        return count == 1
    return min(capi.array_at(objects[0]).ndim, capi.array_at(objects[1]).ndim) == 1


@helper
def smallest_routed(shared: Any, routed: int, bare: bool) -> int:
    """For a large call. It is 0 while the routes are not loaded, which Python then sees to."""
    if not capi.dict_size(shared.smallest):
        return 0
    found = capi.dict_get(shared.smallest_bare if bare else shared.smallest, routed)
    size = capi.index_value(found) if found else UNROUTED
    capi.decref(found)
    return size


@helper
def has_odd_keyword(shared: Any, names: int) -> bool:
    for index in range(capi.tuple_size(names) if names else 0):
        name = capi.tuple_items(names)[index]
        if capi.same_text(name, shared.out) or capi.same_text(name, shared.subok):
            return True
    return False


@helper
def owning(shared: Any, result: int) -> int:
    """Python can only view a new array as an `Array`. This gives the array itself that type."""
    if not result or capi.type_of(result) != shared.Array or not capi.is_only_reference(result):
        return result
    base = capi.array_at(result).base
    if not base or capi.type_of(base) != shared.ndarray or not capi.is_only_reference(base):
        return result
    ours, its = capi.array_at(result), capi.array_at(base)
    same = ours.data == its.data and ours.descr == its.descr and ours.ndim == its.ndim
    same &= its.flag_bits == ours.flag_bits | capi.OWNS_DATA
    for axis in range(ours.ndim if same else 0):
        same &= words_at(ours.shape)[axis] == words_at(its.shape)[axis]
        same &= words_at(ours.strides)[axis] == words_at(its.strides)[axis]
    if not same:
        return result
    capi.incref(base)
    capi.decref(result)
    capi.set_type(base, shared.Array)
    return base


@helper
def call_generally(method: Any, self: int, given: int, count: int, names: int) -> int:
    bound = capi.bound_method(method.general, self)
    result = capi.call_object(bound, given, count, names) if bound else 0
    capi.decref(bound)
    return owning(shared_at(method.shared), result)


def call_method(state: int, words: int, _: int) -> int:
    method = _method_at(state)
    shared, (self, given, count, names) = shared_at(method.shared), capi.method_call_at(words)
    total = count + (capi.tuple_size(names) if names else 0)
    if capi.type_of(self) == shared.Array and total < MOST_ARGUMENTS:
        objects = arguments_on_stack()
        words_at(objects)[0] = self
        capi.copy_bytes(objects + WORD_BYTES, given, total * WORD_BYTES)
        size = largest_size(shared, words_at(objects), 1 + total)
        bare = is_bare(shared, words_at(objects), 1 + total)
        is_small = size < SMALLEST or size < smallest_routed(shared, method.routed, bare)
        if is_small and not has_odd_keyword(shared, names):
            return forward(shared, method.numpys, objects, 1 + count, names)
    return call_generally(method, self, given, count, names)


@helper
def _is_ordinary_call(shared: Any, types: int, arguments: int, keywords: int) -> bool:
    if capi.type_of(types) != shared.tuple or capi.type_of(arguments) != shared.tuple:
        return False
    for index in range(capi.tuple_size(types)):
        kind = capi.tuple_items(types)[index]
        if kind != shared.Array and kind != shared.ndarray:
            return False
    is_odd = capi.tuple_size(arguments) > MOST_ARGUMENTS or capi.dict_size(keywords) < 0
    if is_odd or capi.dict_has(keywords, shared.out):
        capi.clear_error()
        return False
    if not capi.dict_has(keywords, shared.subok):
        return True
    subok = capi.dict_get(keywords, shared.subok)
    capi.decref(subok)
    return subok == shared.true


def call_function(state: int, words: int, _: int) -> int:
    """`__array_function__`."""
    method = _method_at(state)
    shared, (self, given, count, names) = shared_at(method.shared), capi.method_call_at(words)
    if count != 4 or names:
        return call_generally(method, self, given, count, names)
    function, types = words_at(given)[0], words_at(given)[1]
    arguments, keywords = words_at(given)[2], words_at(given)[3]
    if not _is_ordinary_call(shared, types, arguments, keywords):
        return call_generally(method, self, given, count, names)
    objects, total = capi.tuple_items(arguments), capi.tuple_size(arguments)
    size = largest_size(shared, objects, total)
    bare = is_bare(shared, objects, total) and not capi.dict_size(keywords)
    smallest = smallest_routed(shared, function, bare) if size >= SMALLEST else SMALLEST
    numpys = capi.get_attribute(function, shared.implementation) if size < smallest else 0
    if not numpys:
        capi.clear_error()
        return call_generally(method, self, given, count, names)
    plain, result = arguments_on_stack(), 0
    if smallest == UNROUTED:  # the `Array`s stay, so that the ufuncs in NumPy's code are ours
        for index in range(total):
            words_at(plain)[index] = capi.new_reference(objects[index])
    if smallest == UNROUTED or unwrap_all(shared, objects, words_at(plain), total):
        result = capi.call_with_dict(numpys, plain, total, keywords)
    capi.decref(numpys)
    return conclude(shared, result, objects, words_at(plain), total)
