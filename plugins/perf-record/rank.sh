#!/usr/bin/env bash
# rank.sh PERF OPTIONS FOLDER PROGRAM...
sr_perf=$1 sr_folder=$3
read -ra sr_options <<<"$2"
shift 3

# perf puts folders of its own on the PATH, which the program must not get.
# shellcheck disable=SC2016
exec "$sr_perf" record -q "${sr_options[@]}" -o "$sr_folder/rank-$SCALERUN_RANK.$SCALERUN_NODE.data" -- "$BASH" -c 'PATH=$0; exec "$@"' "$PATH" "$@"
