"""`key_of(array, *others)`: bytes that stand for a call, made natively.

Reading an array's dtype, shape and strides in Python and hashing them takes longer than summing a
thousand elements. The key has the shape and strides by value, and the dtype and the other arguments
by address: whoever stores a key must keep those alive. So 1, 1.0 and True never share a key.
"""

from fastops._engine import cpython as py
from fastops._engine import launcher
from fastops._engine.map.job import MAX_DIMS
from fastops._jit.pointers import WORD_BYTES, on_stack, words_at

_MAX_ARGUMENTS = 2 * MAX_DIMS  # more than any call that succeeds
_key_on_stack = on_stack((1 + _MAX_ARGUMENTS + 2 * MAX_DIMS) * WORD_BYTES)


def _key_of(state: int, arguments: int, count: int) -> int:
    address, first = _key_on_stack(), words_at(arguments)[0]
    words, length = words_at(address), 1 + min(count, _MAX_ARGUMENTS)
    words[0], words[1] = count, 0
    for index in range(2, length):
        words[index] = words_at(arguments)[index - 1]
    if py.type_of(first) == launcher.process_of(state).ndarray:
        array = py.array_at(first)
        words[1] = array.descr
        for axis in range(array.ndim):
            words[length] = words_at(array.shape)[axis]
            words[length + 1] = words_at(array.strides)[axis]
            length += 2
    return py.new_bytes(address, length * WORD_BYTES)


key_of = launcher.lazy_builtin(_key_of, globals(), "key_of")
