# An op that adds a batch to a queue.
include: [_engine]

departures:
  - It runs on any device, eagerly or in a TensorFlow graph, but not under XLA.
  - One process holds every host's queues, so `device_ordinal` counts all of `num_tensor_cores`.
effects:
  doc: Deduplicates the batch on the host and adds it to one core's first-in, first-out queue.
  eager_only: enqueue outside the compiled function, and pass it the result of xla_recv_tpu_embedding_deduplication_data; or on TensorFlow, set jit_compile=False
  in_graphs: true

attrs:
  mode_override:
    type: str
    choices: [unspecified, inference, train, training]
    doc: The batch's mode; `unspecified` is the config's. An inference batch takes no gradients. `training` warns, since a TPU takes only `train`.
  device_ordinal: {type: int, min: -1, doc: The core whose queue takes the batch; -1 is the current core.}

queries:
  current_core: {returns: int, state: true, doc: "The core that the caller has entered, or 0."}
  queue_room: {takes: [int], returns: int, state: true, doc: How many more batches a core's queue takes.}
  core_count: {takes: [object], returns: int, doc: The config's `num_tensor_cores`.}
  config_mode: {takes: [object], returns: str, doc: "The config's `mode`, in lower case."}
  vocabulary_sizes: {takes: [object], returns: "list[int]", doc: Each table's `vocabulary_size`.}
let:
  ordinal: current_core() if device_ordinal == -1 else device_ordinal
  mode: config_mode(setup) if mode_override == 'unspecified' else mode_override
  vocabularies: vocabulary_sizes(setup)
  tables: len(vocabularies)

errors:
  core-in-range:
    require: ordinal < core_count(setup)
    raise: OutOfRangeError
    message: "device_ordinal picks core {ordinal}, which is not in [0, {core_count(setup)})"
  mode-known:
    require: mode != 'unspecified'
    raise: InvalidArgumentError
    message: neither mode_override nor the config gives a mode
  queue-has-room:
    doc: A queue holds 10,000 batches, unless the engine was configured inside `opspec.tpu_embedding.queue_limit`.
    require: queue_room(ordinal) > 0
    raise: FailedPreconditionError
    message: "the queue of core {ordinal} is full; receive the batches that you enqueue, or raise opspec.tpu_embedding.queue_limit"

kernel:
  on_host: true
