#!/bin/sh
# A registered run in plain curl. It needs a running engine.
set -eu

post() {
    curl --silent --show-error --fail-with-body \
        --unix-socket "${UNSTUCK_HOME:-$HOME/.local/state/unstuck}/unstuck.sock" \
        --data "$2" "http://unstuck/v1/$1"
    echo
}

# With our pid, the run is lost and its locks are freed if this script dies.
answer=$(post runs/register "{\"session\": \"import\", \"reminder\": \"nightly import\", \"pid\": $$}")
run=$(echo "$answer" | sed -n 's/.*"run":"\([^"]*\)".*/\1/p')
if [ -z "$run" ]; then
    echo "skipped: $answer"
    exit
fi

post locks/acquire "{\"lock\": \"import.db\", \"run\": \"$run\"}"
post "runs/$run/beat" '{"note": "half way"}'
post "runs/$run/end" '{"failed": false}'
