#!/usr/bin/env bash
# rank.sh PERF EVENTS FOLDER PROGRAM...
sr_perf=$1 sr_events=${2// /,} sr_folder=$3
shift 3

# perf needs the C locale for its numbers, and puts folders of its own on the PATH. The program gets neither.
sr_restore=(env -u LC_ALL "PATH=$PATH" ${LC_ALL+"LC_ALL=$LC_ALL"})
LC_ALL=C exec "$sr_perf" stat -x ';' -e "$sr_events" -o "$sr_folder/rank-$SCALERUN_RANK.$SCALERUN_NODE.csv" -- "${sr_restore[@]}" "$@"
