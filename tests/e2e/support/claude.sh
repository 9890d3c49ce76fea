#!/usr/bin/env bash
# Stands in for Claude Code: it keeps a process file and a transcript, and has a prompt that takes Enter and Escape.
# Its model never answers, so a turn lasts until it is interrupted or the test ends it. With -p, it has one turn.
printf '%s\n' "$*" >>"$HOME/claude-calls"
session=s-$$ entry=cli prompt='' typed=''
while (($#)); do
    case $1 in
        --session-id | --resume) session=$2 && shift ;;
        --output-format) streams=yes && shift ;;
        -p) entry=sdk-cli ;;
        -*) ;;
        *) prompt=$1 ;;
    esac
    shift
done
record=$HOME/.claude/sessions/$$.json
transcript=$HOME/.claude/projects/work/$session.jsonl
mkdir -p "${record%/*}" "${transcript%/*}"
read -ra stat <"/proc/$$/stat"

set_status() {
    printf '{"pid":%d,"sessionId":"%s","cwd":"%s","procStart":"%s","startedAt":%d,"kind":"interactive",' \
        $$ "$session" "$PWD" "${stat[21]}" "$(date +%s%3N)" >"$record.new"
    printf '"entrypoint":"%s","status":"%s"}' "$entry" "$1" >>"$record.new"
    mv "$record.new" "$record"
}

add_message() {
    printf '{"type":"user","cwd":"%s","timestamp":"%s","message":{"content":"%s"}}\n' \
        "$PWD" "$(date -u +%FT%T.%3NZ)" "$1" >>"$transcript"
}

trap 'rm -f "$record"' EXIT
trap exit TERM INT
if [[ $prompt ]]; then add_message "$prompt" && set_status busy; else set_status idle; fi
if [[ $entry != cli ]]; then
    [[ ${streams:-} ]] && printf '{"type":"system","subtype":"init","session_id":"%s","model":"opus"}\n' "$session"
    mkfifo "$HOME/model-$$"
    read -r <>"$HOME/model-$$"
    exit
fi
while printf '\e[H\e[2J───\n\n───\e[2;1H❯ %s' "$typed" && IFS= read -rsn1 key; do
    case $key in
        $'\e') add_message '[Request interrupted by user]' && set_status idle ;;
        '') add_message "$typed" && set_status busy && typed='' ;;
        *) typed+=$key ;;
    esac
done
