"""The stacks and buffers of a batch of sentences, which take one transition in each step of a schedule.

They are thin (Bowman et al. 2016): they hold row numbers, and a node's values stay where they were written.

In the kernels, `starts`, `lengths`, `word_starts` and `cursors` have one entry for each tree; `arity`, `left`, `right`
and `parents` one for each row; and `stack` and `queue` use each tree's own rows as a list.
"""

from ops.base.arrays import Array
from ops.cells.gathered import Sites
from ops.cells.schedule import Schedule
from ops.cells.terms import edge_rows
from ops.plan.levels import LevelBuffers, Rows
from ops.plan.node_plan import NodePlan
from ops.runtime.cache import Kernel
from ops.runtime.lanes import Work, inline
from ops.runtime.program import Call, span

SHIFT, REDUCE = 0, 1
CHILD = edge_rows("child")
# A tree's cursor. Its queue holds its leaves from the front, and its branches from the back.
DEPTH, SHIFTED, REDUCED, WORDS, LAST_ROW, START, END = range(7)
CURSOR_WORDS = 16  # apart, so that no two threads write to one cache line
# The columns of a schedule's steps.
MOVES, REDUCES, CHILDREN = 0, 2, 4


class Stacks:
    """A position of the schedule is a transition. Each step also has a range of reduces, and one of their children."""

    def __init__(self, plan: NodePlan, level: LevelBuffers, words: LevelBuffers, least_rows: int) -> None:
        capacity = level.rows.capacity
        runs = (level.starts, level.lengths)
        self.schedule = schedule = Schedule(plan, level, {"reduce": capacity, CHILD: capacity})
        self._reduces = schedule.edges["reduce"]
        self._children = schedule.edges[CHILD]
        self._cursors = plan.integers(level.runs.capacity, CURSOR_WORDS)
        self._arity, self._queue, self._stack, self._run_at, self._step_at = plan.integers(5, capacity)
        # Rows, or -1. By transition: what the tracker reads. By reduce: its children, and the tracker's row.
        self.buffer, self.top, self.second, self.previous = plan.integers(4, capacity)
        self.left, self.right, self.tracked, self._made = plan.integers(4, capacity)
        self.child = plan.integers(capacity)  # by child
        self._leaves = Rows(words.rows.capacity)
        self._leaf, self.word = plan.integers(2, words.rows.capacity)

        trees = (level.runs.span, *runs, level.parents, words.starts, *plan.integers(2, capacity))
        results = (schedule.step_of_row, self._arity, self._queue, self._cursors, self._leaf, self.word)
        plan.call(order_transitions, span(1), *results, self._leaves.span, *trees, cost=0)
        schedule.arrange(least_rows)
        counts = (self._run_at, self._step_at, self._reduces.rows.span, self._children.rows.span)
        tables = (schedule.row, schedule.position, schedule.steps, schedule.bounds, schedule.groups)
        plan.call(start_steps, span(1), *counts, level.runs.span, *runs, self._arity, *tables, cost=0)

    @property
    def leaves(self) -> Sites:
        return Sites({"node": self._leaves}, {"node": self._leaves.span}, {"node": {"rows": self._leaf}})

    @property
    def transitions(self) -> Sites:
        schedule = self.schedule
        return Sites({"node": schedule.nodes}, {"node": schedule.steps[:, :2]}, {"node": {"rows": schedule.row}})

    @property
    def reduces(self) -> Sites:
        reduces = self._reduces
        children = self._children
        indexes = {"node": {"rows": self._made}, CHILD: {"parents": children.parent, "firsts": children.first}}
        rows = {"node": reduces.rows, CHILD: children.rows}
        return Sites(rows, {"node": reduces.steps, CHILD: children.steps}, indexes)

    def look(self) -> Call:
        reads = (self.buffer, self.top, self.second, self.previous)
        return self._in_step(look, *reads, self._run_at, self._cursors, self._stack, self._queue)

    def choose(self, choices: Array, tracked: Array, weight: Array, bias: Array) -> Call:
        """Before `take`, to put the model's own transitions in place of the trees'."""
        places = (self.schedule.row, self._run_at, self._cursors)
        return self._in_step(choose, choices, self._arity, tracked, weight, bias, *places)

    def take(self) -> Call:
        reduces = (self.left, self.right, self.tracked, self._made)
        children = (self.child, self._children.parent, self._children.first)
        places = (self.schedule.steps, self.schedule.row, self._run_at, self._step_at)
        return self._in_step(take, *reduces, *children, *places, self._arity, self._cursors, self._stack, self._queue)

    def _in_step(self, kernel: Kernel, *arguments: Array) -> Call:
        return Call(kernel, self.schedule.steps[:, :2], arguments, 0)


@inline
def first_leaf(left: Array, row: int) -> int:
    while left[row] >= 0:
        row = left[row]
    return row


def order_transitions(
    work: Work, step_of_row: Array, arity: Array, queue: Array, cursors: Array, leaf: Array, word: Array, leaves: Array,
    runs: Array, starts: Array, lengths: Array, parents: Array, word_starts: Array, left: Array, right: Array,
) -> None:  # fmt: skip
    """Walks each tree, children first. Lists the batch's leaves in `leaf` and `word`, whose span is `leaves`."""
    leaves[1] = 0
    for run in range(runs[1]):
        start, end, root, words = starts[run], starts[run] + lengths[run], -1, 0
        for row in range(start, end):
            left[row], right[row], arity[row] = -1, -1, 0
        for row in range(start, end):
            parent = parents[row]
            if parent < 0:
                root = row
                continue
            if arity[parent]:
                right[parent] = row
            else:
                left[parent] = row
            arity[parent] += 1
        for row in range(start, end):
            if arity[row] == 0:
                leaf[leaves[1]], word[leaves[1]] = row, word_starts[run] + words
                leaves[1] += 1
                words += 1
        row, shifted = first_leaf(left, root) if root >= 0 else -1, 0
        for step in range(end - start):
            step_of_row[row] = step
            queue[end - 1 - (step - shifted) if arity[row] else start + shifted] = row
            shifted += arity[row] == 0
            parent = parents[row]
            row = first_leaf(left, right[parent]) if parent >= 0 and right[parent] > row else parent
        cursors[run, DEPTH] = cursors[run, SHIFTED] = cursors[run, REDUCED] = 0
        cursors[run, WORDS], cursors[run, LAST_ROW], cursors[run, START], cursors[run, END] = words, -1, start, end


def start_steps(
    work: Work, run_at: Array, step_at: Array, reduces: Array, children: Array,
    runs: Array, starts: Array, lengths: Array, arity: Array,
    row_at: Array, position: Array, steps: Array, bounds: Array, groups: Array,
) -> None:  # fmt: skip
    """Find where each group's reduces and children start, which doesn't depend on who picks the transitions."""
    for run in range(runs[1]):
        for row in range(starts[run], starts[run] + lengths[run]):
            run_at[position[row]] = run
    reduces[1] = children[1] = 0
    for step in range(bounds[groups[1]]):
        steps[step, REDUCES], steps[step, CHILDREN] = reduces[1], children[1]
        for here in range(steps[step, MOVES], steps[step, MOVES + 1]):
            step_at[here] = step
            reduces[1] += arity[row_at[here]] > 0
            children[1] += arity[row_at[here]]


def look(
    work: Work, buffer: Array, top: Array, second: Array, previous: Array,
    run_at: Array, cursors: Array, stack: Array, queue: Array,
) -> None:  # fmt: skip
    for here in range(work.start, work.stop):
        run = run_at[here]
        start, depth, shifted = cursors[run, START], cursors[run, DEPTH], cursors[run, SHIFTED]
        buffer[here] = queue[start + shifted] if shifted < cursors[run, WORDS] else -1
        top[here] = stack[start + depth - 1] if depth > 0 else -1
        second[here] = stack[start + depth - 2] if depth > 1 else -1
        previous[here] = cursors[run, LAST_ROW]


def choose(
    work: Work, choices: Array, arity: Array, tracked: Array, weight: Array, bias: Array,
    row_at: Array, run_at: Array, cursors: Array,
) -> None:  # fmt: skip
    """The legal transition with the higher score. choices[rows, 1]; tracked[rows, W]; weight[W, 2]; bias[1, 2]."""
    for here in range(work.start, work.stop):
        row, run = row_at[here], run_at[here]
        lead = float(bias[0, REDUCE]) - bias[0, SHIFT]
        for column in range(tracked.shape[1]):
            lead += float(tracked[row, column]) * (weight[column, REDUCE] - weight[column, SHIFT])
        reduces = cursors[run, DEPTH] > 1 and (lead > 0 or cursors[run, SHIFTED] == cursors[run, WORDS])
        arity[row], choices[row, 0] = 2 if reduces else 0, REDUCE if reduces else SHIFT


def take(
    work: Work, left: Array, right: Array, tracked: Array, made: Array, child: Array, parent: Array, first: Array,
    steps: Array, row_at: Array, run_at: Array, step_at: Array,
    arity: Array, cursors: Array, stack: Array, queue: Array,
) -> None:  # fmt: skip
    """Moves each stack, and lists the step's reduces and their children."""
    step = step_at[work.start]
    reduce, edge = steps[step, REDUCES], steps[step, CHILDREN]
    for here in range(work.start, work.stop):
        row, run = row_at[here], run_at[here]
        count, start = arity[row], cursors[run, START]
        place = start + cursors[run, DEPTH] - count
        if count:
            left[reduce], right[reduce] = stack[place], stack[place + 1] if count > 1 else -1
            first[reduce], first[reduce + 1] = edge, edge + count
            for index in range(count):
                child[edge + index], parent[edge + index] = stack[place + index], reduce
            stack[place] = queue[cursors[run, END] - 1 - cursors[run, REDUCED]]
            tracked[reduce], made[reduce] = row, stack[place]
            reduce, edge = reduce + 1, edge + count
        else:
            stack[place] = queue[start + cursors[run, SHIFTED]]
        cursors[run, REDUCED if count else SHIFTED] += 1
        cursors[run, DEPTH], cursors[run, LAST_ROW] = place - start + 1, row
    steps[step, REDUCES + 1], steps[step, CHILDREN + 1] = reduce, edge
    # After a group's last step, these are what the next group starts from already.
    steps[step + 1, REDUCES], steps[step + 1, CHILDREN] = reduce, edge
