"""Trees scored for many rows at once, with a bit for each row.

A walk makes several scattered reads for each row at each depth. This makes every test on every
row, which is more work, but one instruction does it for hundreds of rows.
"""

from collections.abc import Sequence

import numpy as np

from cwcf_ray.core.arrays import Floats, Ints

# Taken at once, so that each stays in cache: rows, tests, and trees times their leaves.
_ROWS, _TESTS, _LEAVES = 2048, 64, 1 << 13


class BitwiseTrees:
    """Each tree's leaves are numbered from the left.

    Every leaf but the first has one last right turn above it. The leaf is marked for a row that
    would go right there, if the leftmost leaf under that node is marked. The first always is. A
    row ends in the last of its marked leaves.
    """

    def __init__(self, levels: Sequence[Ints], lefts: Ints, reads: Ints, numbers: Floats) -> None:
        """Arrays are by node. A leaf is its own left child, and its number is its score."""
        roots, is_split = levels[0], lefts != np.arange(len(lefts))
        by_level = [level[is_split[level]] for level in levels]
        sizes, (tree, first) = np.ones(len(lefts), np.intp), np.zeros((2, len(lefts)), np.intp)
        for splits in reversed(by_level):
            sizes[splits] = sizes[lefts[splits]] + sizes[lefts[splits] + 1]
        tree[roots] = np.arange(len(roots))
        for splits in by_level:
            left = lefts[splits]
            tree[left] = tree[left + 1] = tree[splits]
            first[left], first[left + 1] = first[splits], first[splits] + sizes[left]

        nodes, splits = np.concatenate(levels), np.concatenate(by_level)
        leaves, most = nodes[~is_split[nodes]], int(sizes[roots].max())
        self._scores = np.zeros((len(roots), most))
        self._scores[tree[leaves], first[leaves]] = numbers[leaves]
        # Many nodes make the same test. No row passes the last, which pads the smaller trees.
        thresholds, ranks = np.unique(np.append(numbers[splits], np.inf), return_inverse=True)
        keys, tests = np.unique(
            ranks * len(lefts) + np.append(reads[splits], 0), return_inverse=True
        )
        self._reads = keys % len(lefts)
        self._thresholds = thresholds[keys // len(lefts), None].astype(numbers.dtype)
        # Leaves x trees: the test at each one's last right turn, and the leftmost leaf under that.
        self._tests = np.full((most, len(roots)), tests[-1])
        self._leftmost = np.zeros_like(self._tests)
        at = first[lefts[splits] + 1], tree[splits]
        self._tests[at], self._leftmost[at] = tests[:-1], first[splits]

    def scores(self, inputs: Floats, outputs: int) -> Floats:
        """As `Trees.scores`. A row goes right where the input that is read exceeds the number."""
        scores, (trees, most) = np.zeros((outputs, len(inputs))), self._scores.shape
        step = outputs * max(1, _LEAVES // (most * outputs))
        for start in range(0, len(inputs), _ROWS):
            rows = inputs[start : start + _ROWS]
            passed = self._passed(np.ascontiguousarray(rows.T))
            for some in (slice(at, at + step) for at in range(0, trees, step)):
                ends, own = _last(self._marks(passed, some), len(rows)), self._scores[some]
                each = own.take(ends + np.arange(0, own.size, most)[:, None])
                scores[:, start : start + _ROWS] += each.reshape(-1, outputs, len(rows)).sum(axis=0)
        return np.ascontiguousarray(scores.T)

    def _passed(self, columns: Floats) -> Ints:
        """Tests x the rows' bits: which would go right."""
        blocks = (slice(at, at + _TESTS) for at in range(0, len(self._reads), _TESTS))
        right = (columns.take(self._reads[at], axis=0) > self._thresholds[at] for at in blocks)
        return np.concatenate([np.packbits(each, axis=1) for each in right])

    def _marks(self, passed: Ints, trees: slice) -> Ints:
        """Leaves x trees x the rows' bits."""
        marks, count = passed.take(self._tests[:, trees], axis=0), len(self._scores[trees])
        marks[0], flat = 0xFF, marks.reshape(-1, passed.shape[1])
        places = self._leftmost[:, trees] * count + np.arange(count)
        for own, leftmost in zip(marks[1:], places[1:], strict=True):
            own &= flat.take(leftmost, axis=0)
        return marks


def _last(marks: Ints, rows: int) -> Ints:
    """Trees x rows: the number of the last leaf that is marked, found by halving."""
    last = np.zeros((marks.shape[1], rows), np.min_scalar_type(len(marks) - 1))
    for digit in reversed(range((len(marks) - 1).bit_length())):
        marks, upper = marks[: 1 << digit], marks[1 << digit :]
        is_upper = np.bitwise_or.reduce(upper)
        marks &= ~is_upper
        marks[: len(upper)] |= upper
        last += last
        last += np.unpackbits(is_upper, axis=1, count=rows)
    return last
