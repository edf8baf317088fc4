"""The compiled loops that walk a table of kernel calls and hand their parts to other threads.

Only the calling thread walks the table. It posts parts to the workers' mailboxes, and takes back any that is still
there when it has done its own, so a worker that is asleep or has lost its core holds nobody up. How a call is split
depends only on its rows and the thread count, never on who runs a part, so results repeat bit for bit.
"""

from ops.base.arrays import Array
from ops.runtime.lanes import Work, address, inline, outline, share
from ops.runtime.migration import close_to_moves, leave_shared_core, open_to_moves, rescue
from ops.runtime.native import (
    FLUSH_DENORMALS,
    call_function,
    call_kernel,
    count_up,
    pause,
    peek,
    poke,
    swap_float_mode,
    swap_if,
    ticks,
)

# The columns of a table of calls. SPAN is the address of (start, stop); COST is in cycles for each row.
# A chain stands in for the next COVERS calls, where it has LEAST_ROWS or more.
# A call can be in two rows: the first STAGE posts the workers' parts, and the second does the rest.
ENTRY, ARGUMENTS, SPAN, COST, COVERS, LEAST_ROWS, STAGE, COLUMNS = range(8)
WHOLE, POST, JOIN = range(3)
# A mailbox has those first two, and these. Mailbox 0 holds what all threads share.
STATE, START, STOP, PARTS, SHIFT = range(2, 7)
RUNNING, YIELD, FAULT, TIMING, SHARED = range(5)
BUSY = 8  # while TIMING, the ticks that each part took, as SHARED has those of the calls that were split
ENDED = 9  # and when its last part ended; in mailbox 0, when a call was last left to the workers
TICKET = 10  # how many of its blocks of an `AsyncUpdate` have been taken
MAILBOX_WORDS = 64  # `migration` has all but the first 16
EMPTY, POSTED, TAKEN = range(3)
ALL_TAKEN = 1 << 62

GRAIN = 6000  # the cycles of work that pay for handing a part to another core
SPINS_PER_YIELD = 2048  # some tens of microseconds
YIELDS_BEFORE_SLEEP = 64


@inline
def run_posted(mailboxes: Array, part: int) -> bool:
    state = address(mailboxes, part, STATE)
    if peek(state) != POSTED or not swap_if(state, POSTED, TAKEN):
        return False
    box, began = mailboxes[part], ticks() if mailboxes[0, TIMING] else 0
    if call_kernel(box[ENTRY], box[ARGUMENTS], box[START], box[STOP], part, box[PARTS], part, box[SHIFT]):
        mailboxes[0, FAULT] = box[ENTRY]
    if began:
        box[ENDED] = ticks()
        box[BUSY] += box[ENDED] - began
    poke(state, EMPTY)
    return True


@inline
def give_way(mailboxes: Array) -> None:
    call_function(mailboxes[0, YIELD], 0, 0, 0)


@inline
def wait_for(mailboxes: Array, part: int) -> None:
    """Wait until a worker has finished its part. If the worker has lost its core, lend it this one."""
    spins = 0
    lent = False
    while peek(address(mailboxes, part, STATE)) != EMPTY:
        pause()
        spins += 1
        if lent or spins % SPINS_PER_YIELD == 0:
            lent = lent or rescue(mailboxes, 0, part)
            give_way(mailboxes)


@inline
def count_parts(rows: int, cost: int, threads: int) -> int:
    return max(1, min(threads, rows * cost // GRAIN))


@outline
def run_call(calls: Array, index: int, offset: int, origin: int, slot: int, threads: int, mailboxes: Array) -> None:
    """Run one call on the span `offset` bytes on. Scratch rows count from the span `origin` bytes on."""
    entry, arguments, span = calls[index, ENTRY], calls[index, ARGUMENTS], calls[index, SPAN]
    start, stop = peek(span + offset), peek(span + offset + 8)
    if stop <= start:
        return
    shift = peek(span + origin) - start
    parts = count_parts(stop - start, calls[index, COST], threads)
    stage, began = calls[index, STAGE], ticks() if parts > 1 and mailboxes[0, TIMING] else 0
    for part in range(parts if stage == POST else 0):
        mailboxes[part, TICKET] = 0
    for part in range(1, 1 if stage == JOIN else parts):
        box = mailboxes[part]
        box[ENTRY], box[ARGUMENTS], box[START], box[STOP], box[PARTS] = entry, arguments, start, stop, parts
        box[SHIFT] = shift
        poke(address(mailboxes, part, STATE), POSTED)
    if stage == POST:
        mailboxes[0, ENDED] = began
        return
    if call_kernel(entry, arguments, start, stop, 0, parts, slot, shift):
        mailboxes[0, FAULT] = entry
    if began:
        mailboxes[0, BUSY] += ticks() - began
    for part in range(1, parts):
        run_posted(mailboxes, part)
    for part in range(1, parts):
        wait_for(mailboxes, part)
    if began:
        # Between the two stages, this thread had work of its own.
        beside = max(min(mailboxes[1, ENDED], began) - mailboxes[0, ENDED], 0) if stage and mailboxes[0, ENDED] else 0
        mailboxes[0, SHARED] += ticks() - began + beside
        mailboxes[0, BUSY] += beside


def read_clock(work: Work, out: Array) -> None:
    out[0] = ticks()


def run_program(work: Work, calls: Array, mailboxes: Array) -> None:
    mode = swap_float_mode(FLUSH_DENORMALS)
    poke(address(mailboxes, 0, RUNNING), 1)
    open_to_moves(mailboxes, 0)
    index = 0
    while index < len(calls):
        if peek(calls[index, SPAN] + 8) >= calls[index, LEAST_ROWS]:
            run_call(calls, index, 0, 0, 0, len(mailboxes), mailboxes)
            index += calls[index, COVERS]
        index += 1
    poke(address(mailboxes, 0, RUNNING), 0)
    while not close_to_moves(mailboxes, 0):
        give_way(mailboxes)
    swap_float_mode(mode)


def run_chain(work: Work, calls: Array, block: int, mailboxes: Array) -> None:
    mine = share(work)
    rows = mine.stop - mine.start
    blocks = (rows + block - 1) // block
    for count in range(blocks):
        start, stop = mine.start + rows * count // blocks, mine.start + rows * (count + 1) // blocks
        for index in range(len(calls)):
            if call_kernel(calls[index, ENTRY], calls[index, ARGUMENTS], start, stop, 0, 1, work.slot, 0):
                mailboxes[0, FAULT] = calls[index, ENTRY]


def run_update(work: Work, calls: Array, chains: Array, mailboxes: Array) -> None:
    """Each thread takes blocks of rows from its own share, and then from those of slower ones, so none waits.

    A row of `chains` has a chain's first call, the end of its calls, and the rows in a block.
    """
    for turn in range(work.parts):
        owner = (work.part + turn) % work.parts
        counter = address(mailboxes, owner, TICKET)
        ticket, passed = count_up(counter), 0
        for chain in range(len(chains) if ticket < ALL_TAKEN else 0):
            first, block = chains[chain, 0], chains[chain, 2]
            rows = peek(calls[first, SPAN] + 8)
            mine = share(Work(0, (rows + block - 1) // block, owner, work.parts, 0, 0))
            while ticket < passed + mine.stop - mine.start:
                start = (mine.start + ticket - passed) * block
                for index in range(first, chains[chain, 1]):
                    entry, stop = calls[index, ENTRY], min(start + block, rows)
                    if call_kernel(entry, calls[index, ARGUMENTS], start, stop, 0, 1, work.slot, 0):
                        mailboxes[0, FAULT] = entry
                ticket = count_up(counter)
            passed += mine.stop - mine.start
        poke(counter, ALL_TAKEN)


def weigh_group(work: Work, calls: Array, spans: Array, cycles: Array) -> None:
    """Copy the spans of a group, which its calls may change, and sum their cost in the span `cycles`."""
    cycles[1] = 0
    for index in range(len(calls)):
        start, stop = peek(calls[index, SPAN]), peek(calls[index, SPAN] + 8)
        spans[index, 0], spans[index, 1] = start, stop
        cycles[1] += max(stop - start, 0) * calls[index, COST] + 1


def run_group(work: Work, calls: Array, spans: Array, mailboxes: Array) -> None:
    """Each thread does its part of every call. Calls with fewer parts than there are threads go round in turn."""
    turn = 0
    for index in range(len(calls)):
        start, stop = spans[index, 0], spans[index, 1]
        parts, part = count_parts(stop - start, calls[index, COST], work.parts), work.part
        if 1 < parts < work.parts:  # the smallest stay with the first thread, whose cache has their operands
            part, turn = (part + work.parts - turn) % work.parts, (turn + parts) % work.parts
        entry = calls[index, ENTRY]
        if (
            stop > start
            and part < parts
            and call_kernel(entry, calls[index, ARGUMENTS], start, stop, part, parts, work.slot, 0)
        ):
            mailboxes[0, FAULT] = entry


def run_loop(work: Work, calls: Array, steps: Array, bounds: Array, backwards: int, mailboxes: Array) -> None:
    """Run the calls for each step of one group of sequences. A lone group splits each call among the threads."""
    group = work.part
    first, last = bounds[group], bounds[group + 1]
    threads = len(mailboxes) if work.parts == 1 else 1
    for count in range(last - first):
        step = last - 1 - count if backwards else first + count
        for index in range(len(calls)):
            run_call(calls, index, step * steps.strides[0], first * steps.strides[0], group, threads, mailboxes)


def serve(work: Work, mailboxes: Array) -> None:
    """Run the parts posted to this worker, and return once none has come for a while."""
    mode = swap_float_mode(FLUSH_DENORMALS)
    open_to_moves(mailboxes, work.part)
    spins = 0
    while spins < SPINS_PER_YIELD * YIELDS_BEFORE_SLEEP:
        spins = 0 if run_posted(mailboxes, work.part) else spins + 1
        pause()
        if spins % SPINS_PER_YIELD == SPINS_PER_YIELD - 1:
            if work.part == 1:
                rescue(mailboxes, 1, 0)
            leave_shared_core(mailboxes, work.part)
            give_way(mailboxes)
            if peek(address(mailboxes, 0, RUNNING)):
                spins = 0
        elif spins == 0:
            leave_shared_core(mailboxes, work.part)
    swap_float_mode(mode)
