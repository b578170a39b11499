"""The exceptions that are no record's fault, and so stall the task and never reach `onError`."""


class Retry(Exception):
    """Raise this when something outside is down. The event leaves no effect, and comes again."""


class StepMismatch(Exception):
    """The handler needs something that its step in the StreamApp does not give it."""
