"""The benchmark's count as a Weir function. quix_count.py has the same in Quix Streams."""

import weir


@weir.handler
def count(event: weir.Event) -> None:
    state = event.state("state")
    total = state.get(0) + 1
    state.set(total)
    event.emit(total)


weir.serve(count)
