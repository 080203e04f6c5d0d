"""The crop index: a map from keys to checkpoints, in flat memory that threads and processes share.

It is a hash trie in an arena of words. Zeros are an empty index, links are offsets, and nothing is
ever removed, so that no lock is needed. A node is a key, a link to its entry, and a link for each
value of the hash's next two bits. An entry is its capacity, a seal, and the checkpoints.

Nothing in the memory is trusted. Links are checked, and the seal is a checksum of both the file and
the checkpoints: an entry that is stale, half written or damaged is simply not found, and is made
again. A link that leads nowhere is replaced.
"""

from typing import Any

from pixelmill.transforms.kernels.bits import Long, U, Words
from pixelmill.transforms.kernels.jit import INT, inner, intrinsic

# The index starts with the words in use, the files indexed, and a link to the first node.
# `codecs.crop_index` reads the first two.
_USED, _FILES, _ROOT, _ARENA = range(4)
_KEY, _ENTRY, _CHILDREN, _NODE_SIZE = 0, 1, 2, 6
_CAPACITY, _SEAL, _CHECKPOINTS = range(3)
_ODD = U(0x9E3779B97F4A7C15)


@intrinsic
def _exchange(_: Any, memory: Any, at: Any, old: Any, new: Any) -> Any:
    """Atomically set a word to `new` if it is `old`, and return what it was."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        word = builder.gep(context.make_array(memory)(context, builder, args[0]).data, [args[1]])
        return builder.extract_value(builder.cmpxchg(word, args[2], args[3], "seq_cst"), 0)

    return INT(memory, INT, INT, INT), emit


@intrinsic
def _load(_: Any, memory: Any, at: Any) -> Any:
    """Read a word just once, so that what has been checked is what is used."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        word = builder.gep(context.make_array(memory)(context, builder, args[0]).data, [args[1]])
        return builder.load_atomic(word, "acquire", 8)

    return INT(memory, INT), emit


@inner
def stir(total: Any, word: Any) -> Any:
    """Return a checksum with one more unsigned word in it."""
    total = (total ^ word) * _ODD
    return total ^ total >> U(29)


@inner
def _seal(checksum: int, checkpoints: Words) -> int:
    total = U(checksum)
    for word in checkpoints:
        total = stir(total, U(word))
    return int(Long(total))


@inner
def _follow(memory: Words, link: int, size: int) -> int:
    """Return where a link leads, or 0 unless `size` words lie there."""
    at = int(_load(memory, link))
    return at if _ARENA <= at <= len(memory) - size else 0


@inner
def _search(memory: Words, key: int) -> tuple[int, int, int]:
    """Return the link at which a key belongs, what that holds, and the key's node or 0."""
    link, bits, held = Long(_ROOT), U(key) * _ODD, Long(0)
    for depth in range(33):  # as deep as the bits go, should damage have made a cycle
        held = _load(memory, link)
        if not _ARENA <= held <= len(memory) - _NODE_SIZE:
            break
        if memory[held + _KEY] == key:
            return link, held, held
        if depth < 32:
            link, bits = held + _CHILDREN + int(Long(bits >> U(62))), bits << U(2)
    return link, held, 0


@inner
def _entry_of(memory: Words, node: int, count: int) -> int:
    """Return a node's entry, or 0 unless it has one with room for `count` checkpoints."""
    entry = _follow(memory, node + _ENTRY, _CHECKPOINTS + count) if node else 0
    return entry if entry and memory[entry + _CAPACITY] >= count else 0


@inner
def _allocate(memory: Words, size: int) -> int:
    """Return the offset of `size` fresh words, or 0 if the index is full."""
    while True:
        used = int(_load(memory, _USED))
        if not 0 <= used <= len(memory) - _ARENA - size:
            return 0
        if _exchange(memory, _USED, used, used + size) == used:
            return _ARENA + used


@inner
def find(memory: Words, key: int, checksum: int, checkpoints: Words) -> bool:
    """Fill `checkpoints`, and say whether they are those of the file with this checksum."""
    if len(memory) < _ARENA:
        return False
    entry = _entry_of(memory, _search(memory, key)[2], len(checkpoints))
    if not entry:
        return False
    for i in range(len(checkpoints)):
        checkpoints[i] = memory[entry + _CHECKPOINTS + i]
    return bool(memory[entry + _SEAL] == _seal(checksum, checkpoints))


@inner
def keep(memory: Words, key: int, checksum: int, checkpoints: Words) -> None:
    """Note a file's checkpoints, if there is room. Of two that race, one may go unnoted."""
    if len(memory) < _ARENA:
        return
    link, held, node = _search(memory, key)
    entry = _entry_of(memory, node, len(checkpoints))
    is_new = not node
    if not entry:
        size = _CHECKPOINTS + len(checkpoints)
        entry = _allocate(memory, size + _NODE_SIZE * is_new)
        if not entry:
            return
        if is_new:
            node = entry + size
            memory[node + _KEY] = key
            for i in range(_CHILDREN, _NODE_SIZE):
                memory[node + i] = 0
        memory[entry + _CAPACITY], memory[node + _ENTRY] = len(checkpoints), entry
    for i in range(len(checkpoints)):
        memory[entry + _CHECKPOINTS + i] = checkpoints[i]
    memory[entry + _SEAL] = _seal(checksum, checkpoints)
    if not is_new:
        return
    if _exchange(memory, link, held, node) != held:
        # Another key has taken the place meanwhile, so ours belongs below it.
        link, held, twin = _search(memory, key)
        if twin or _exchange(memory, link, held, node) != held:
            return
    files = _load(memory, _FILES)
    while _exchange(memory, _FILES, files, files + 1) != files:
        files = _load(memory, _FILES)
