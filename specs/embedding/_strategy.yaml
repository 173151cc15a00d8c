attrs:
  partition_strategy:
    type: str
    default: mod
    choices: [mod, div]
    when: shards > 1
    doc: With `mod`, id `i` is row `i // shards` of shard `i % shards`. With `div`, each shard holds consecutive ids.
