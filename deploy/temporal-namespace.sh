#!/bin/sh
# Creates $TEMPORAL_NAMESPACE with Perdure's search attributes. Running it again does no harm.
set -u

prepare() {
  temporal operator namespace describe -n "$TEMPORAL_NAMESPACE" >/dev/null 2>&1 ||
    temporal operator namespace create -n "$TEMPORAL_NAMESPACE" --retention 720h ||
    return
  for name in PerdureStatus PerdureAgent PerdureUser; do
    temporal operator search-attribute list -n "$TEMPORAL_NAMESPACE" | grep -q "$name" ||
      temporal operator search-attribute create -n "$TEMPORAL_NAMESPACE" --name "$name" --type Keyword ||
      return
  done
}

# The server listens before it serves, and takes some seconds to learn of a new namespace.
for _ in $(seq 60); do
  prepare && exit
  sleep 2
done
exit 1
