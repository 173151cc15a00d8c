# An op that takes a batch off the current core's queue.
queries:
  current_core: {returns: int, state: true, doc: "The core that the caller has entered, or 0."}
  queued_batches: {returns: int, state: true, doc: The length of the current core's queue.}

errors:
  batch-queued:
    doc: Receiving never waits.
    require: queued_batches() > 0
    raise: FailedPreconditionError
    message: "the queue of core {current_core()} is empty; enqueue a batch first"
