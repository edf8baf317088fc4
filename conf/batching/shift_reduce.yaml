# Trees in lockstep, one transition at a time.
strategy: shift_reduce
